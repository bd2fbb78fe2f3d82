"""Cells of every Arrow type, read as each of the spec's types and shapes."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from featmill.readers.inference import infer_kind
from featmill.values.convert import Conventions, convert, is_present
from featmill.values.kinds import Kind
from featmill.values.loose import loose_column
from featmill.values.times import expression_of

BAD = "<bad>"
NOON = int(datetime(2020, 3, 25, 12, tzinfo=UTC).timestamp())
MIDNIGHT = NOON - 12 * 3600


def read(cells, type, shape=(), **conventions):
    """The values, with BAD for each bad row."""
    converted = convert(pa.array(cells), Kind(type, shape), Conventions(**conventions))
    values = converted.values.to_pylist()
    for mask in converted.bad.values():
        for row in np.flatnonzero(mask):
            assert values[row] in (None, BAD)
            values[row] = BAD
    return values


@pytest.mark.parametrize(
    ("cells", "type", "expected"),
    [
        (["260.0", "1e+03", " 7 ", "NA", "0x1F", "1.5", "−3"], "int", [260, 1000, 7, None, BAD, BAD, -3]),
        (["17758512297797920768", "123456789012345678", None], "int", [BAD, 123456789012345678, None]),
        (["1 234", "1'234.5", "1,234", "12 34", "inf", "1e999"], "float", [1234, 1234.5, BAD, BAD, BAD, BAD]),
        (["yes", "TRUE", "1", "No", "0", "2", "n/a"], "bool", [True, True, True, False, False, BAD, None]),
        (pa.array([1, None, 2**63], pa.uint64()), "int", [1, None, BAD]),
        (pa.array([-1, None], pa.int8()), "int", [-1, None]),
        ([260.0, 0.5, float("nan"), float("inf"), 2.0**60], "int", [260, BAD, None, BAD, BAD]),
        ([0.5, float("nan"), float("inf")], "float", [0.5, None, BAD]),
        ([2**62 + 1], "float", [2.0**62]),
        ([Decimal("1.10"), Decimal("2.00")], "float", [1.1, 2.0]),
        ([Decimal("1.10"), Decimal("2.00")], "int", [BAD, 2]),
        ([1, 0, 2], "bool", [True, False, BAD]),
        ([True, None], "int", [BAD, None]),
        ([7, None], "string", ["7", None]),
        ([b"a", b"\xff\x00\x80", b""], "string", ["a", BAD, ""]),
        ([b"\xff\x00\x80"], "bytes", [b"\xff\x00\x80"]),
        ([b"12"], "int", [12]),
        (pa.array(["a", None], pa.large_string()), "string", ["a", None]),
        (pa.array(["1", None], pa.string_view()), "int", [1, None]),
        (pa.array(["1", "2", "1"]).dictionary_encode(), "int", [1, 2, 1]),
        (pa.nulls(2), "string", [None, None]),
        ([[1], None], "int", [BAD, None]),
        ([{"a": 1}], "string", [BAD]),
        ([timedelta(minutes=1)], "int", [60]),
        ([date(2020, 3, 25), None], "timestamp", [MIDNIGHT, None]),
        (pa.array([-1, NOON * 10**9 + 5], pa.timestamp("ns", "Asia/Tokyo")), "timestamp", [-1, NOON]),
        ([NOON, NOON * 1000], "timestamp", [NOON, BAD]),
        ([NOON + 0.9], "timestamp", [NOON]),
        ([20200325, 0], "timestamp", [BAD, BAD]),
        (["$1,200.50", "-$3", "$-3", "($7.50)", "$ (7.50)", "30 €"], "float", [1200.5, -3, -3, -7.5, -7.5, 30]),
        (["12.5%", "7 %", "0.7%", "(5%)", "(7.5)", "CHF 1'200"], "float", [0.125, 0.07, 0.007, -0.05, -7.5, 1200]),
        (["$5%", "(3", "(-3)", "$", "$5€", "5 KGS", "((3))"], "float", [BAD] * 7),
        (["$30.00", "200%", "7%", "(4)"], "int", [30, 2, BAD, -4]),
        (pa.array([0.7, None, 1e-30, 3e20], pa.float32()), "float", [0.7, None, 1e-30, 3e20]),
        (pa.array([0.1, None], pa.float16()), "float", [0.1, None]),
        (pa.array([0.1], pa.float16()), "string", ["0.1"]),
        (pa.array([2**24 - 1, 2**24], pa.float32()), "int", [2**24 - 1, BAD]),
        ([timedelta(days=20_000)], "timestamp", [BAD]),
        (pa.array([(1, 2, 3), None], pa.month_day_nano_interval()), "string", [BAD, None]),
        (pa.array([2, 0], pa.int8()).view(pa.bool8()), "bool", [True, False]),
        (pa.array([7]).view(pa.opaque(pa.int64(), "money", "postgres")), "int", [BAD]),
        (pa.array([NOON * 1000 + 500], pa.timestamp("ms", "Asia/Tokyo")), "string", ["2020-03-25 12:00:00.5Z"]),
    ],
)
def test_single_values(cells, type, expected):
    assert read(cells, type) == expected


def test_marks_between_thousands_are_read_only_once_the_decimal_mark_is_known():
    assert read(["1,234", "1,234.5", "12,34,567", "1,5"], "float", grouped=True) == [1234, 1234.5, 1234567, BAD]
    assert read(["1.234", "1.234,5", "1,5", "1.5"], "float", decimal=",", grouped=True) == [1234, 1234.5, 1.5, BAD]
    assert read(["1.234", "1,234"], "float", decimal=",") == [BAD, 1.234]


def test_a_missing_marker_marks_the_number_in_any_spelling_and_type():
    assert read(["-200", "-200,0", "2"], "float", decimal=",", missing=("-200",)) == [None, None, 2]
    assert read([-200, 2], "int", missing=("-200", "?")) == [None, 2]
    assert read(pa.array([-99.9, 2], pa.float32()), "float", missing=("-99.9",)) == [None, 2]
    assert read([0, NOON], "timestamp", missing=("0",)) == [None, NOON]
    assert is_present(pa.array([-200.0, 1, None]), Conventions(("-200",))).tolist() == [False, True, False]


def test_a_missing_marker_marks_the_time_in_any_spelling_and_type():
    ends = {"missing": ("9999-12-31", "1900-01-01", "-1")}
    assert read([date(9999, 12, 31), date(2020, 3, 25)], "timestamp", **ends) == [None, MIDNIGHT]
    assert read([datetime(1900, 1, 1)], "timestamp", **ends) == [None]
    assert read(["1900-01-01 00:00:00", "-1.0"], "timestamp", **ends) == [None, None]
    assert is_present(pa.array([date(1900, 1, 1), date(2020, 1, 1)]), Conventions(**ends)).tolist() == [False, True]
    assert read([float("inf"), 1.0], "float", missing=("inf",)) == [None, 1]


def test_a_float32_is_its_shortest_decimal():
    chance = np.random.default_rng(0)
    any_bits = chance.integers(0, 2**32, 5000, dtype=np.uint32).view(np.float32)
    edges = 2.0 ** np.arange(-149, 128)
    narrow = np.concatenate([any_bits[np.isfinite(any_bits)], chance.normal(size=20_000), edges], dtype=np.float32)
    assert read(narrow, "float") == [float(str(value)) for value in narrow]


def test_two_digits_are_a_year_only_where_the_century_is_clear():
    born = ["16-Mar-39", "02-Feb-75", "01.01.35"]
    seconds = [datetime(*day, tzinfo=UTC).timestamp() for day in [(1939, 3, 16), (1975, 2, 2), (2035, 1, 1)]]
    assert read(born, "timestamp") == [BAD, *seconds[1:]]
    assert read(born, "timestamp", century_from=1936) == seconds
    assert read(["390316"], "timestamp", time_format="%y%m%d", century_from=1930) == seconds[:1]
    (reason,) = convert(pa.array(born), Kind("timestamp"), Conventions()).bad
    assert "century_from" in reason


def test_true_numbers_among_text_are_not_read_by_the_decimal_comma():
    cells = loose_column([1.234, "1.234", Decimal("2.5"), "2,5"], 0, "float")
    assert read(cells, "float", decimal=",", grouped=True) == [1.234, 1234, 2.5, 2.5]


def test_the_usual_spellings_of_a_time():
    spellings = [
        *("2020-03-25T12:00:00Z", "2020-03-25 12:00", "2020-03-25 13:30:00.999+01:30", "2020/3/25 12:00:00 UTC"),
        *("25/03/2020 12:00", "3/25/2020 12:00:00 PM", "25.03.2020 12.00.00", "3/25/20 12:00", "20200325T120000Z"),
        *("25 Mar 2020 12:00", "25-MAR-20 12:00", "March 25, 2020 at 12:00\u202fp.m.", "25th March 2020, 12:00"),
        *("Wed, 25 Mar 2020 07:00:00 -0500", "Wed Mar 25 12:00:00 2020", "Wed Mar 25 12:00:00 +0000 2020"),
        *("25/Mar/2020:12:00:00 +0000", str(NOON), f"{NOON}.5"),
    ]
    assert read(spellings, "timestamp") == [NOON] * len(spellings)
    assert [read([one], "timestamp")[0] for one in spellings] == [NOON] * len(spellings)
    assert read(["3/25/2020 12:00 AM", "1969-12-31 23:59:59.5"], "timestamp") == [MIDNIGHT, -1]


def test_times_that_do_not_exist_or_are_in_doubt_are_bad():
    wrong = ["2021-02-29", "2020-13-01", "2020-03-25 24:30", "03/04/2020", "20-03-25", "2020-03-25 12:00 EST", "12:00"]
    assert read(wrong, "timestamp") == [BAD] * len(wrong)
    assert [read([one], "timestamp")[0] for one in wrong] == [BAD] * len(wrong)
    (reason,) = convert(pa.array(["03/04/2020"]), Kind("timestamp"), Conventions()).bad
    assert "time_format" in reason and "day_first" in reason


@pytest.mark.parametrize(
    "pattern", ["%d/%m/%Y %H:%M:%S", "%Y%m%d%H%M%S", "%B %d %y, %I:%M:%S.%f %p %z", "%Y-%j %H%M%S"]
)
def test_a_pattern_reads_what_strftime_writes(pattern):
    seconds = np.random.default_rng(0).integers(0, 3 * 10**9, 500).tolist()
    cells = [datetime.fromtimestamp(one, UTC).strftime(pattern) for one in seconds]
    assert read(cells, "timestamp", time_format=pattern, century_from=1970) == seconds


def test_named_time_formats():
    assert read(["03/04/1970", "04/13/1970"], "timestamp", time_format="day_first") == [92 * 86400, BAD]
    assert read(["03/04/1970"], "timestamp", time_format="month_first") == [62 * 86400]
    assert read([NOON * 1000 + 999], "timestamp", time_format="epoch_ms") == [NOON]
    assert read([str(NOON * 10**9 - 1)], "timestamp", time_format="epoch_ns") == [NOON - 1]
    assert read(["43915.5", "43915"], "timestamp", time_format="excel") == [NOON, MIDNIGHT]
    assert read([20200325, 20200231], "timestamp", time_format="%Y%m%d") == [MIDNIGHT, BAD]


@pytest.mark.parametrize("pattern", ["dd/mm/yyyy", "%d/%m", "%Y %Q", "%Y %y", "%Y %I"])
def test_patterns_that_tell_no_time_are_refused(pattern):
    with pytest.raises(ValueError, match="%"):
        expression_of(pattern)


def test_lists():
    assert read([["a"], [], None, ["b", "a"]], "string", (None,)) == [["a"], [], None, ["b", "a"]]
    assert read([["1", None], ["x", "2"], ["3"]], "int", (2,)) == [[1, None], BAD, BAD]
    assert read([[[1], []], [None], [[2, 3]]], "float", (None, None)) == [[[1], []], [[]], [[2, 3]]]
    assert read([[[1]], [None]], "float", (None, 1)) == [[[1]], BAD]
    assert read([1, None], "int", (None,)) == [BAD, None]
    assert read([[[1]], []], "int", (None,)) == [BAD, []]
    assert read(pa.array([[0, 0], [1, 2], None], pa.list_(pa.int8(), 2))[1:], "int", (2,)) == [[1, 2], None]
    assert read(["[1, 2]", "", "[1,", "3", '["\\ud800"]'], "int", (None,)) == [[1, 2], None, BAD, BAD, BAD]


def test_a_wrong_length_names_both_shapes():
    converted = convert(pa.array([[[1, 2]], [[1, 2, 3]]]), Kind("int", (None, 2)), Conventions())
    assert {reason: mask.tolist() for reason, mask in converted.bad.items()} == {
        "has the shape [null, 3], not [null, 2]": [False, True]
    }


def test_python_values_of_mixed_types_spoil_only_their_own_rows():
    assert read(loose_column([1, "2", True, [3], {"a": 1}, None, 2.0], 0), "int") == [1, 2, BAD, BAD, BAD, None, 2]
    assert read(loose_column([[1], 2, [], None], 1), "int", (None,)) == [[1], BAD, [], None]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "NA", "260.0"], "int"),
        (["1", "0.5"], "float"),
        (["007", "12"], "string"),
        (["$1,200.50", "$30"], "float"),
        (["$30", "€30"], "string"),
        (["100%"], "float"),
        (["16-Mar-39"], "timestamp"),
        (["17758512297797920768", "1"], "string"),
        (["yes", "No"], "bool"),
        (["f", "f"], "string"),
        (["2020-03-25", "01 Mar 2020"], "timestamp"),
        (["03/04/2020"], "string"),
        ([date(2020, 1, 1)], "timestamp"),
        ([b"\xff"], "bytes"),
        ([b"a"], "string"),
        ([[1.0, 2.0], None, [3.0, 4.0]], "float[2]"),
        ([[["a"]], [["b", "c"], []]], "string[null, null]"),
        ([{"a": 1}], "None"),
    ],
)
def test_inferred_kinds(cells, expected):
    assert str(infer_kind(pa.array(cells), Conventions())) == expected
