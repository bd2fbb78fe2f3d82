"""The build's own check of the sixth promise: it passes every right result, and fails on a fault that is put in."""

from random import Random

import numpy as np
import pyarrow as pa
import pytest

from featmill.windows import no_future
from featmill.windows.entries import entries
from featmill.windows.evaluate import evaluate
from featmill.windows.failures import WindowFailure
from featmill.windows.no_future import require_no_future
from featmill.windows.timeline import Timeline
from tests.windows.running import entries_of, ranges_of, resolved
from tests.windows.test_properties import random_case


def checked(window, table, range_rows=None):
    ranges = ranges_of(window, [table], range_rows) if range_rows else [(table, None)]
    return sum(require_no_future(window, one, evaluate(window, one, carry), carry) for one, carry in ranges)


@pytest.mark.parametrize("seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 300))])
def test_right_results_pass_however_keys_are_cut(seed, monkeypatch):
    monkeypatch.setattr(no_future, "_ROWS", 2000 if seed % 2 else 5)
    window, table = entries_of(*random_case(Random(seed)))
    try:
        rows = len(evaluate(window, table))
    except WindowFailure:
        return
    has_past = not all(column.looks_ahead for column in window.columns)
    for range_rows in (None, 15):
        assert bool(checked(window, table, range_rows)) == bool(rows and has_past)


def purchases(count, keys, **options):
    """One row in fifty shares its time with the one before."""
    random = np.random.default_rng(0)
    columns = options.pop("columns", {"last": {"newest": "amount"}})
    window = resolved({"per": ["user"], "order_by": "time", "columns": columns, **options}, KINDS)
    is_new = random.random(count) > 0.02
    users, times = random.integers(0, keys, count + 1)[np.cumsum(is_new)], pa.array(np.cumsum(is_new))
    amounts = {"amount": pa.array(random.random(count))}
    return window, entries(window, [pa.array(users)], np.arange(count), times, times, amounts, {})


KINDS = {"user": "int", "time": "int", "amount": "float"}


def let_in_ties(timeline, column, edge):
    """A row's own event stays out, so only a row that has a tie can show it."""
    return np.where(timeline._at_time(0, "right") - edge > 1, timeline._at_time(0, "right"), edge)


def let_in_the_next_event(timeline, column, edge):
    return np.minimum(edge + 1, timeline._key_starts[timeline.row_keys + 1])


def forget_the_delay(timeline, column, edge):
    return timeline._at_time(timeline.window.delay, "left")


def put_in(monkeypatch, fault):
    right = Timeline._near_edge
    monkeypatch.setattr(Timeline, "_near_edge", lambda self, column: fault(self, column, right(self, column)))


@pytest.mark.parametrize(("count", "keys", "range_rows"), [(200, 3, None), (30_000, 900, None), (30_000, 1, 10_000)])
@pytest.mark.parametrize(
    ("fault", "options"),
    [
        (let_in_ties, {}),
        (let_in_ties, {"ties": "input_order", "columns": {"all": {"sum": "amount"}}}),
        (let_in_the_next_event, {"ties": "include", "columns": {"few": {"list": "amount", "last": 3}}}),
        (let_in_the_next_event, {"columns": {"recent": {"count": True, "within": "500"}}}),
        (forget_the_delay, {"delay": "300"}),
    ],
)
def test_a_fault_in_the_arithmetic_is_found(monkeypatch, fault, options, count, keys, range_rows):
    window, table = purchases(count, keys, **options)
    assert checked(window, table, range_rows) >= 6
    put_in(monkeypatch, fault)
    with pytest.raises(WindowFailure, match=r"w\.\w+ is .*, but from only the events up to the row's time it is"):
        checked(window, table, range_rows)


def test_the_work_does_not_grow_with_a_key(monkeypatch):
    window, table = purchases(100_000, 1)
    results, sizes = evaluate(window, table), []
    monkeypatch.setattr(no_future, "evaluate", lambda *given: sizes.append(len(given[1])) or evaluate(*given))
    require_no_future(window, table, results)
    assert 0 < max(sizes) < 2_100
