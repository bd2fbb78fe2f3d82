"""Random windows over random rows: against a loop, however they are cut, and with their future changed."""

import math
from fractions import Fraction
from random import Random

import numpy as np
import pytest

from featmill.values.fractions import time_ordinals
from featmill.values.kinds import Kind
from featmill.windows import placement
from featmill.windows.failures import WindowFailure
from tests.windows import brute_force
from tests.windows.running import run

VALUES = {
    "price": ("float", [0.1, 0.2, -0.3, 19.99, 1e9 + 0.1, 1e9 + 0.2, 0.0, -0.0]),
    "wild": ("float", [1e300, -1e300, 1.0, 2.0**-53, 2.0**-200, 5e-324, -7.5, 2.0**53, math.inf, -math.inf, 3.0]),
    "units": ("int", [0, 1, -3, 2**55 + 1, -(2**55), 7]),
    "flag": ("bool", [True, False]),
    "shop": ("string", ["a", "b", "", "é", "c", "d", "e"]),
    "vector": (Kind("int", (None,)), [[], [1, None], [2]]),
}
TO_ADD = ["price", "wild", "units", "flag"]
SOURCES = dict.fromkeys(["sum", "mean", "std", "min", "max"], TO_ADD) | {"distinct": [*TO_ADD, "shop"]}
KEYS = {
    "user": ("int", [1, 1, 1, -(2**63), 5]),
    "site": ("string", ["x", "x", ""]),
    "level": ("float", [0.0, -0.0, 1.5]),
}
# The type, the first time, the distance between two times, and the unit of durations.
CLOCKS = [
    ("int", -20, 1, ""),
    ("int", 2**62 + 1, 1, ""),
    ("float", -3.0, 0.25, ""),
    ("float", -0.7, 0.1, ""),
    ("timestamp", 1_700_000_000, 1, "s"),
    ("timestamp", -3, Fraction(1, 4), "s"),
    ("timestamp", 250_000_000_000, Fraction(300_000_001, 10**9), "s"),
]


def random_case(random):
    """Returns a window, the columns' kinds, the rows, and perhaps another table."""
    time_type, origin, tick, unit = random.choice(CLOCKS)
    has_slots = random.random() < 0.3 and Fraction(tick).denominator < 10
    ticks = 150 if has_slots else random.choice([6, 25, 100])

    def duration(count):
        return f"{float(count * tick):.9f}{unit}"

    def maybe(value):
        return None if random.random() < 0.1 else value

    def random_rows(count):
        columns = (VALUES | KEYS).items()
        rows = [{name: maybe(random.choice(choices)) for name, (_, choices) in columns} for _ in range(count)]
        for name in ("time", "known"):
            places = random.sample(range(0, ticks, 3), count) if has_slots else random.choices(range(ticks), k=count)
            for row, place in zip(rows, places, strict=True):
                row[name] = maybe(origin + tick * (place + (random.choice([0, 0, 1, 2]) if has_slots else 0)))
        return rows

    def random_column():
        aggregate = random.choice(brute_force.AGGREGATES)
        column = {aggregate: aggregate in ("count", "age") or random.choice(SOURCES.get(aggregate, list(VALUES)))}
        side, count = random.choice(["last", "next"]), random.choice(["all", "all", "all", 1, 2, 5])
        column[side] = count
        if random.random() < 0.5 or (aggregate == "list" and count == "all"):
            column["within"] = duration(random.choice([1, 2, 7, 20]) * (3 if has_slots else 1))
        if random.random() < 0.25:
            column["min_count"] = random.randint(1, 6 if count == "all" else count)
        return column | ({"where": "units > 0"} if random.random() < 0.25 else {})

    window = {"order_by": "time", "per": random.sample(list(KEYS), random.choice([0, 1, 1, 2]))}
    table = random_rows(random.randint(0, 40)) if random.random() < 0.25 else None
    window["ties"] = random.choice(["exclude", "include", "input_order"][: 3 if table is None else 2])
    options = {"known_at": random.choice(["known", "known", "time"]), "delay": duration(3), "where": "price < 1"}
    window |= {key: value for key, value in options.items() if random.random() < 0.35}
    window |= ({"every": duration(3)} if has_slots else {}) | ({} if table is None else {"files": "table.csv"})
    if has_slots and random.random() < 0.9:  # Moves the slots of the rows onto the grid, so that few collide.
        origin -= origin % (3 * tick)
        table = table and random_rows(len(table))
    window["columns"] = {f"c{number}": random_column() for number in range(8)}
    kinds = {name: kind for name, (kind, _) in (VALUES | KEYS).items()} | {"time": time_type, "known": time_type}
    return window, kinds, random_rows(random.choice([0, 1, 20, 30, 40, 40])), table


def assert_same(found, expected, column):
    if "age" in column or "mean" in column or "std" in column:
        close = {"rel": 1e-15, "abs": 1e-323, "nan_ok": True}
        assert found == [value if value is None else pytest.approx(float(value), **close) for value in expected], column
    else:
        np.testing.assert_equal([_plain(value) for value in found], [_plain(value) for value in expected], str(column))


def _plain(value):
    return value + 0.0 if isinstance(value, float) else value


def as_number(time, time_type):
    if time is None or time_type == "float":
        return time
    whole, nanos = divmod(int(time * 10**9), 10**9)
    return time_ordinals(np.array([whole]), np.array([nanos]))[0] if time_type == "timestamp" else whole


def check(seed):
    random = Random(seed)
    window, kinds, rows, table = random_case(random)
    cuts = {"range_rows": random.choice([2, 5, 9, 15]), "random": random}
    try:
        expected = brute_force.window_columns(window, rows, table)
    except brute_force.TwoInOneSlot:
        for options in ({}, cuts):
            with pytest.raises(WindowFailure, match="one slot"):
                run(window, kinds, rows, table, **options)
        return
    found = run(window, kinds, rows, table)
    for name, column in window["columns"].items():
        assert_same(found[name], expected[name], column)
    for name, reaches in brute_force.reaches(window, rows, table).items():
        assert found[f"{name} reach"] == [as_number(reach, kinds["time"]) for reach in reaches]
    assert repr(run(window, kinds, rows, table, **cuts)) == repr(found)  # To the last bit.


@pytest.mark.parametrize("seed", range(45))
def test_results_are_those_of_a_loop_however_keys_are_cut(seed):
    check(seed)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(45, 645, 100))
def test_many_more_windows(first):
    for seed in range(first, first + 100):
        check(seed)


@pytest.mark.parametrize("seed", range(2000, 2010))
def test_keys_that_share_a_hash_stay_apart(seed, monkeypatch):
    monkeypatch.setattr(placement, "mix", lambda numbers: numbers & np.uint64(0))
    check(seed)


@pytest.mark.parametrize("seed", range(3000, 3040))
def test_no_column_of_the_past_depends_on_a_later_event(seed):
    random = Random(seed)
    window, kinds, rows, table = random_case(random)
    window["columns"] = {
        name: {key.replace("next", "last"): value for key, value in column.items()}
        for name, column in window["columns"].items()
    }
    known_at, delay = window.get("known_at", "time"), brute_force.length(window.get("delay", 0))
    try:
        before = run(window, kinds, rows, table)
    except WindowFailure:
        return
    for row in random.sample(rows, min(len(rows), 3)):
        if row["time"] is None:
            continue

        def is_later(event, row=row):
            return event is not row and event[known_at] is not None and event[known_at] + delay > row["time"]

        events = rows if table is None else table
        others = {name: random.choice(choices) for name, (_, choices) in VALUES.items() if name != "price"}
        changed = [event | others if is_later(event) else event for event in events]
        for events_now in (changed, [event for event in events if not is_later(event)]):
            rows_now, table_now = (events_now, None) if table is None else (rows, events_now)
            after = run(window, kinds, rows_now, table_now)
            was, now = ([one is row for one in of].index(True) for of in (rows, rows_now))
            assert repr([values[now] for values in after.values()]) == repr([values[was] for values in before.values()])
