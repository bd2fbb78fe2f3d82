import math
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from featmill import SpecError
from tests.plain import one, run

TYPES = {
    "types": {"i": "int", "j": "int", "f": "float", "s": "string", "t": "timestamp", "u": "timestamp", "a b": "int"}
}
I, J, F, S = [7, -7, 0, 3], [2, 2, 5, -4], [0.5, -2.25, 9.0, 3.0], ["x", "y", "x", "z"]  # noqa: E741


def computed(expression, columns, **options):
    return run({"x": {"compute": expression, **options}}, columns, input=TYPES)


@pytest.mark.parametrize(
    "expression",
    [
        "i + j * 2 - -1",
        "i / j",
        "i // j + i % j",
        "f // 2 + f % 2",
        "f > 0.2 * i",
        "0 <= i < 5 and not j == 5 or s == 'y'",
        "abs(f) + min(i, j, 1) + max(f, 1)",
        "floor(f) + sqrt(i * i) + 2 ** j",
        "i / (j - 2) if j != 2 else -1",
        "j != 2 and i // (j - 2) < 0",
        "'low' if i < 0 else s",
        "(i > 0) + (j > 0)",
    ],
)
def test_an_expression_gives_what_python_gives(expression):
    functions = {"floor": math.floor, "sqrt": math.sqrt}
    expected = [
        eval(expression, functions | dict(zip("ijfs", row, strict=True))) for row in zip(I, J, F, S, strict=True)
    ]
    assert computed(expression, {"i": I, "j": J, "f": F, "s": S}).train["x"] == expected


def test_a_missing_operand_gives_a_missing_value_and_a_failure_a_reject():
    result = computed("col('a b') / j", {"a b": [1, None, 1], "j": [2, 0, 0]}, optional=True)
    assert (result.train["x"], result.reasons()) == ([0.5, None], {3: "division by zero"})
    assert list(computed("i * j", {"i": [2**62, 2**62], "j": [1, 2]}).reasons()) == [2]
    assert list(computed("i + j", {"i": [2**63 - 2] * 2, "j": [1, 2]}).reasons()) == [2]
    assert list(computed("f", {"f": [2.0, 2.5]}, type="int").reasons()) == [2]


def test_times_subtract_to_seconds_and_compare_with_text():
    columns = {"t": ["2020-01-02T00:00:00Z"], "u": ["2020-01-01T23:00:00Z"]}
    assert computed("t - u", columns).train["x"] == [3600]
    assert computed("u < '2020-01-02' <= t", columns).train["x"] == [True]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("__import__('os').system('true')", "can't stand in an expression"),
        ("[i for i in j]", "can't stand in an expression"),
        ("sqr(i)", "Did you mean 'sqrt'"),
        ("i = 1", "can't parse"),
        ("s + 1", "can't take string and int"),
        ("i if j else 0", "not true or false"),
        ("-" * 100 + "i", "at most 64 deep"),
        ("(" * 1000 + "i" + ")" * 1000, "can't parse"),
        ("i+" * 3000 + "i", "at most 4,000 characters"),
    ],
)
def test_a_bad_expression_is_refused(expression, message):
    with pytest.raises(SpecError, match=f"features.x.compute: .*{message}"):
        computed(expression, {"i": [1]})


def test_constants():
    features = {"tag": {"value": "v1"}, "weight": {"value": 2, "type": "float"}}
    assert run(features, {"i": [1, 2]}).train == {"tag": ["v1", "v1"], "weight": [2.0, 2.0]}


def test_a_filtered_row_is_not_rejected_for_its_other_cells():
    columns = {"i": [1, -1, None, "bad", 2], "x": [1, "bad", 3, 4, "bad"]}
    result = run({"x": {"type": "int"}}, columns, filter={"i": {"min": 0}}, input=TYPES)
    assert (result.train["x"], result.filtered) == ([1], 2)
    assert [(reject["record"], reject["feature"]) for reject in result.rejects] == [(4, "i"), (5, "x")]


@pytest.mark.parametrize(("present", "kept"), [(True, [1, 3]), (False, [2])])
def test_presence_does_not_depend_on_the_type(present, kept):
    columns = {"i": [1, None, "text"], "x": [1, 2, 3]}
    assert run({"x": {"type": "int"}}, columns, filter={"i": {"present": present}}, input=TYPES).train["x"] == kept


def test_a_derived_column_stands_where_a_column_can():
    derive = {
        "band": {"from": "f", "type": "float", "steps": [{"bucketize": {"boundaries": [1, 5]}}]},
        "twice": {"compute": "band * 2"},
    }
    features = {"band": {"steps": ["one_hot"]}, "more": {"compute": "twice + 1"}}
    result = run(features, {"f": [0, 3, None, 9]}, derive=derive, filter={"twice": {"min": 1}})
    assert (result.train, result.filtered) == ({"band": [[0, 1, 0], [0, 0, 1]], "more": [3, 5]}, 2)


@pytest.mark.parametrize(
    ("derive", "message"),
    [
        ({"a": {"compute": "b"}, "b": {"compute": "a"}}, "made from itself"),
        ({"a": {"from": "x", "type": "int", "steps": ["zscore"]}}, "`zscore` belongs in a feature"),
    ],
)
def test_a_bad_derived_column_is_refused(derive, message):
    with pytest.raises(SpecError, match=message):
        run({"x": {"type": "int"}}, {"x": [1]}, derive=derive)


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Australia/Lord_Howe"])
def test_date_parts_are_those_of_pythons_datetime(zone):
    clocks_go_forward = 1_583_650_800
    seconds = [
        *np.random.default_rng(0).integers(-(10**9), 5 * 10**9, 300).tolist(),
        clocks_go_forward - 1,
        clocks_go_forward,
    ]
    cells = [datetime.fromtimestamp(second, ZoneInfo("UTC")).isoformat() for second in seconds]
    times = [datetime.fromtimestamp(second, ZoneInfo(zone)) for second in seconds]
    for part in ("hour", "weekday", "day", "month", "year"):
        expected = [time.weekday() if part == "weekday" else getattr(time, part) for time in times]
        assert one("timestamp", [{"date_part": {"part": part, "timezone": zone}}], cells).train["x"] == expected
