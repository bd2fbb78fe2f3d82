"""Large keys: ranges stay small, and give what pandas gives for the whole."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from featmill.errors import DataError
from featmill.windows import survey
from featmill.windows.entries import entries
from featmill.windows.evaluate import evaluate
from featmill.windows.resolved import merged
from tests.windows.running import ranges_of, resolved

COUNT = 60_000
KINDS = {"t": "int", "x": "float"}
OTHER_EVENTS = {"per": ["x"], "known_at": "x", "delay": 1, "every": 1, "where": "x > 0", "files": "a.csv"}


def ranges(columns, times, values, range_rows, keys=None, kinds=KINDS):
    window = resolved({"order_by": "t", "columns": columns}, kinds)
    times, key = pa.array(times), [] if keys is None else [pa.array(keys)]
    table = entries(window, key, np.arange(len(times)) << 24, times, times, {"x": pa.array(values)}, {})
    return window, ranges_of(window, [table.slice(start, 7000) for start in range(0, len(table), 7000)], range_rows)


def test_one_key_with_a_burst_gives_small_ranges_and_the_results_of_pandas():
    random = np.random.default_rng(0)
    times = np.concatenate([np.arange(COUNT // 2), COUNT + 100 * np.arange(COUNT // 2)])
    values = random.integers(0, 500, COUNT) / 8
    names = ["sum", "mean", "std", "min", "max"]
    columns = {name: {name: "x", "within": 1_000_000} for name in names} | {"count": {"count": True}}
    window, found = ranges(columns, times, values, range_rows=20_000)

    assert max(len(table) for table, _ in found) < 30_000
    assert sum(len(table) for table, _ in found) <= 2 * COUNT
    assert max(len(carry.events) + len(carry.totals) for _, carry in found) < 50
    results = pa.concat_tables(evaluate(window, *one) for one in found).sort_by("order").to_pandas()
    rolling = pd.Series(values, pd.to_datetime(times, unit="s")).rolling("1000000s", closed="left")
    for name in names:
        expected = rolling.std(ddof=0) if name == "std" else rolling.agg(name)
        np.testing.assert_allclose(results[f"w.{name}"][1:], expected[1:], rtol=1e-9)
    assert results["w.count"].tolist() == list(range(COUNT))


def test_small_keys_are_not_cut_and_need_no_survey():
    keys = np.arange(COUNT) % 997
    _, found = ranges({"c": {"sum": "x", "within": 5000}}, np.arange(COUNT), np.ones(COUNT), 5000, keys)
    assert len(found) > 5
    assert sum(len(table) for table, _ in found) == COUNT
    assert all(carry is None for _, carry in found)


def test_long_lists_of_long_texts_get_smaller_ranges():
    texts, kinds = ["x" * 1000] * 10_000, KINDS | {"x": "string"}
    _, found = ranges({"c": {"list": "x", "last": 100}}, np.arange(10_000), texts, 1_000_000, kinds=kinds)
    assert max(len(table) for table, _ in found) * 100 * 1000 < 250e6


def test_distinct_carries_each_value_once_and_refuses_too_many(monkeypatch):
    columns, times = {"c": {"distinct": "x", "within": 30_000}}, np.arange(COUNT)
    monkeypatch.setattr(survey, "MAX_DISTINCT", 1000)
    _, found = ranges(columns, times, times % 1000 * 1.0, 10_000)
    assert max(len(carry.events) for _, carry in found) < 1050
    with pytest.raises(DataError, match=r"w\.c: a row has over 1,000 distinct values of 'x' in sight"):
        ranges(columns, times, times * 1.0, 10_000)


def test_windows_that_differ_only_in_ties_share_their_events():
    def window(column, **options):
        return resolved({"order_by": "t", "columns": {column: {"count": True}}} | options, KINDS)

    one, other = window("a"), window("b", ties="include")
    assert one.events == other.events
    assert len({window("a", **{key: value}).events for key, value in OTHER_EVENTS.items()} | {one.events}) == 7
    both, times = merged([one, other]), pa.array([1, 1, 2])
    found = evaluate(both, entries(both, [], np.arange(3), times, times, {}, {}))
    assert found.drop_columns("order").to_pydict() == {"w.a": [0, 0, 2], "w.b": [2, 2, 3]}
