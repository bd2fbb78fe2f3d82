"""Each rule of windows on a few rows, with results that were worked out by hand."""

import math
import statistics
from fractions import Fraction

import pytest

from featmill.windows import evaluate
from featmill.windows.failures import WindowFailure
from tests.windows.running import run

LEAST, GREATEST = -(2**63), 2**63 - 1


def results(column, times, values=None, known=None, time="int", value="int", **window):
    """One column's results, which must be the same when every time has a range of its own."""
    given = zip(times, values or range(len(times)), known or times, strict=True)
    rows = [dict(zip(("t", "x", "known"), row, strict=True)) for row in given]
    window = {"order_by": "t", "columns": {"c": column}} | window | ({"known_at": "known"} if known else {})
    kinds = {"t": time, "known": time, "x": value}
    found = run(window, kinds, rows)["c"]
    assert repr(run(window, kinds, rows, range_rows=1)["c"]) == repr(found)
    return found


@pytest.mark.parametrize(
    ("ties", "past", "future"),
    [
        ("exclude", [[], [0], [0], [0, 1, 2]], [[1, 2, 3], [3], [3], []]),
        ("input_order", [[], [0], [0, 1], [0, 1, 2]], [[1, 2, 3], [2, 3], [3], []]),
        ("include", [[0], [0, 1, 2], [0, 1, 2], [0, 1, 2, 3]], [[1, 2, 3], [3], [3], []]),
    ],
)
def test_ties(ties, past, future):
    assert results({"list": "x", "last": 9}, [1, 2, 2, 3], ties=ties) == past
    assert results({"list": "x", "next": 9}, [1, 2, 2, 3], ties=ties) == future


def test_within_includes_its_far_end_and_the_future_ends_with_the_last_event():
    assert results({"count": True, "within": 10}, [0, 10, 11, 21]) == [0, 1, 1, 1]
    assert results({"count": True, "next": "all", "within": 10}, [0, 10, 11, 21]) == [1, 1, 1, None]


def test_a_row_is_not_its_own_event_though_it_was_known_earlier():
    times, known = [10, 20, 30], [1, 2, 3]
    assert results({"list": "x", "last": 2}, times, known=known) == [[1, 2], [0, 2], [0, 1]]
    assert results({"min": "x"}, times, known=known) == [1, 0, 0]
    assert results({"sum": "x"}, times, known=known, ties="include") == [3, 2, 1]


def test_one_nanosecond_decides_in_the_year_9999():
    start = Fraction(253_402_300_000)
    times = [start, start + Fraction(1, 10**9), start + 1, start + 1 + Fraction(1, 10**9), -62_135_596_800]
    assert results({"count": True, "within": "1s"}, times, time="timestamp") == [0, 1, 2, 2, 0]
    assert results({"age": True}, times, time="timestamp")[1] == 1e-9


def test_times_at_the_ends_of_int64_do_not_wrap_around():
    times = [LEAST, LEAST + 1, GREATEST - 1, GREATEST]
    assert results({"count": True, "within": 5}, times) == [0, 1, 0, 1]
    assert results({"count": True, "next": "all", "within": 5}, times) == [1, 0, None, None]
    assert results({"count": True}, times, delay=5) == [0, 0, 2, 2]
    assert results({"list": "x", "last": 2}, times, every=1) == [[None, None], [None, 0], [None, None], [None, 2]]
    with pytest.raises(WindowFailure, match=r"w\.c: the age doesn't fit in 64 bits: row 3"):
        results({"age": True}, times)


@pytest.mark.parametrize("huge", [1e300, -1e17, math.inf])
def test_a_value_that_has_left_the_window_leaves_no_trace(huge):
    values = [huge, 0.1, 0.2, 0.3, 0.0]
    assert results({"sum": "x", "last": 2}, range(5), values, value="float")[3:] == [0.1 + 0.2, 0.2 + 0.3]
    assert results({"std": "x", "within": 2}, range(5), values, value="float")[3] == 0.05


def test_a_sum_is_rounded_once():
    values = [1.0, 2.0**-53, 2.0**-300, 1e308, 1e308, -1e308, -1e308, 0.0]
    sums = results({"sum": "x"}, range(8), values, value="float")
    assert sums == [0.0, 1.0, 1.0, 1 + 2.0**-52, 1e308, math.inf, 1e308, 1 + 2.0**-52]
    assert results({"mean": "x", "last": 2}, range(8), values, value="float")[5] == 1e308


def test_std_is_accurate_for_a_large_mean_and_zero_for_equal_values():
    values = [2**62 + 1, 2**62 + 2, 2**62 + 6, 0]
    assert results({"std": "x"}, range(4), values)[3] == pytest.approx(statistics.pstdev([1, 2, 6]), rel=1e-15)
    assert results({"std": "x"}, range(4), [1e15 / 3] * 4, value="float") == [None, 0, 0, 0]


def test_an_integer_sum_may_pass_the_ends_of_int64_only_on_its_way():
    assert results({"sum": "x", "last": 1}, range(4), [GREATEST, GREATEST, LEAST, 0]) == [0, GREATEST, GREATEST, LEAST]
    for values in ([GREATEST, 1, 0], [LEAST, -1, 0], [LEAST, LEAST, 0]):
        with pytest.raises(WindowFailure, match=r"w\.c: the sum doesn't fit in 64 bits: row 3\. Read its column as"):
            results({"sum": "x"}, range(3), values)


def test_nan_is_a_missing_value():
    assert results({"mean": "x"}, range(3), [math.nan, 2.0, 0.0], value="float") == [None, None, 2.0]


def test_an_empty_slot_is_a_missing_value():
    days = [0, 1, 3, 4]
    assert results({"list": "x", "last": 2}, days, every=1) == [[None, None], [None, 0], [1, None], [None, 2]]
    assert results({"oldest": "x", "last": 2}, days, every=1) == [None, None, 1, None]
    assert results({"list": "x", "within": 1}, days, every=1, ties="include") == [[None, 0], [0, 1], [None, 2], [2, 3]]
    assert results({"list": "x", "next": 2, "min_count": 1}, days, every=1) == [[1, None], [None, 2], [3, None], None]


def test_times_off_the_grid_go_by_their_slot_and_never_show_the_future():
    assert results({"list": "x", "last": 1}, [9, 10, 29], every=10) == [[None], [0], [1]]
    window = {"files": "x", "order_by": "t", "every": 10, "ties": "include", "columns": {"c": {"list": "x", "last": 2}}}
    found = run(window, {"t": "int", "x": "int"}, [{"t": 14}, {"t": 15}], [{"t": 5, "x": 1}, {"t": 15, "x": 2}])
    assert found["c"] == [[1, None], [1, 2]]


def test_decimal_floats_fall_in_the_slots_that_they_spell():
    times = [tenths / 10 for tenths in range(30)]
    assert results({"newest": "x", "last": 1}, times, time="float", every=0.1) == [None, *range(29)]


def test_two_events_in_one_slot_are_both_named():
    with pytest.raises(WindowFailure) as failure:
        results({"count": True}, [30, 12, 0, 19], every=10)
    assert failure.value.orders == (1, 3)
    assert "one slot of `every`: a.csv, line 3 and a.csv, line 5. Remove one" in str(
        failure.value.naming(["a.csv, line 3", "a.csv, line 5"])
    )


def test_a_list_that_only_within_bounds_is_refused_past_its_limit():
    window = {"order_by": "t", "columns": {"c": {"list": "t", "within": 5000}}}
    rows = [{"t": 0}] * 600 + [{"t": 1}] * 400 + [{"t": 2}]
    assert len(run(window, {"t": "int"}, rows, range_rows=300)["c"][-1]) == 1000
    for range_rows in (None, 300):
        with pytest.raises(WindowFailure, match=r"a list has over 1,000 values: row 1,002\. Shorten `within`, or add"):
            run(window, {"t": "int"}, [*rows, {"t": 3}], range_rows=range_rows)


def test_lists_that_would_not_fit_in_memory_are_refused(monkeypatch):
    monkeypatch.setattr(evaluate, "MAX_LIST_BYTES", 10_000)
    with pytest.raises(WindowFailure, match="the lists of 9 rows that are worked out together take over"):
        results({"list": "x", "last": 5}, range(9), ["x" * 1000] * 9, value="string")
