"""The functions and lists of `compute`. Each result is held against Python, and the graph's against the records'."""

import json
import math

import numpy as np
import pytest

from featmill import Spec, SpecError
from featmill.columns.rows import Problems
from featmill.plan.changes import Comparison
from featmill.plan.plan import Plan
from featmill.plan.preflight import preflight
from tests.contract.harness import Case, agree, valid_rows
from tests.plain import run
from tests.reading.tables import FILES

TYPES = {"i": "int", "f": "float", "g": "float", "s": "string", "t": "timestamp"}
LISTS = {
    "x": ("float", [None]),
    "y": ("float", [None]),
    "n": ("int", [None]),
    "pair": ("int", [2]),
    "words": ("string", [None]),
    "boxes": ("int", [None, 4]),
    "rows": ("int", [None, None]),
    "more": ("int", [None, None]),
}
SECTIONS = {
    "input": {"types": TYPES},
    "derive": {f"{name}_": {"from": name, "type": type, "shape": shape} for name, (type, shape) in LISTS.items()}
    | {"digits": {"compute": "log(f) / log(10)"}, "doubled": {"compute": "x * 2"}},
}


def both_forms(expression, *steps, **columns):
    """Each row's result or the reason for its reject, once the graph is seen to agree with the records."""
    given = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    plan = Case({"compute": expression, "optional": True, "steps": list(steps)}, None, SECTIONS).plan()
    agree(plan, given, traced=True)
    rows = valid_rows(plan, given)
    results = dict(zip(rows.numbers, plan.features[0].value(rows, {}, Problems(len(rows))).to_pylist(), strict=True))
    return [results.get(row, "rejected") for row in range(len(given))]


@pytest.mark.parametrize(
    "expression",
    [
        "log(g) + exp(f) * pi",
        "sin(f * 1e6) + cos(i) * tan(f)",
        "asin(f / 9) - acos(f / 9) + atan2(f, i) + radians(i)",
        "round(f) * 100 + ceil(f) + round(i)",
        "round(g, 2) + round(i * 37, -1)",
    ],
)
def test_a_function_gives_what_python_gives(expression):
    random = np.random.default_rng(0)
    columns = {
        "f": [0.5, 1.5, -2.5, 9.0, -9.0, 0.0, *random.uniform(-9, 9, 200)],
        "g": random.lognormal(0, 5, 206).tolist(),
        "i": random.integers(-400, 400, 206).tolist(),
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    assert both_forms(expression, **columns) == pytest.approx([eval(expression, vars(math) | row) for row in rows])


def test_the_last_bit_moves_no_value_across_an_edge():
    powers = [10.0**power for power in range(1, 23)]
    for function in ("floor", "ceil"):
        assert both_forms(f"{function}(log(f) / log(10))", f=powers) == list(range(1, 23))
    assert both_forms("floor(digits)", f=powers) == list(range(1, 23))
    wholes = list(range(1, 200))
    assert both_forms("exp(log(i))", {"bucketize": {"boundaries": wholes}}, i=wholes) == wholes
    assert both_forms("round(exp(log(i + 0.5)))", i=wholes) == [round(whole + 0.5) for whole in wholes]
    assert both_forms("acos(sin(i) ** 2 + cos(i) ** 2)", i=wholes) == [0] * len(wholes)
    assert both_forms("sin(i * pi) > 0", i=wholes) == [math.sin(whole * math.pi) > 0 for whole in wholes]


@pytest.mark.parametrize(
    ("expression", "reason"),
    [("log(f - 2)", "the log of 0 or less"), ("asin(f)", "`asin` outside -1 to 1"), ("exp(f * 999)", "`exp` has no")],
)
def test_a_value_outside_a_functions_domain_is_rejected(expression, reason):
    result = run({"x": {"compute": expression, "optional": True}}, {"f": [2, None]}, input={"types": TYPES})
    assert (result.train["x"], list(result.reasons())) == ([None], [1])
    assert result.reasons()[1].startswith(reason)


def test_coalesce_takes_the_first_value_and_ignores_the_rest():
    assert both_forms("coalesce(f, 1 / i, -1)", f=[2.0, None, None, None], i=[0, 4, None, 0]) == [
        2,
        0.25,
        -1,
        "rejected",
    ]
    assert both_forms("coalesce(s, 'none')", s=["", None]) == ["", "none"]


def test_in():
    assert both_forms("i in [-1, 9007199254740993]", i=[-1, 2**53, 2**53 + 1, None]) == [True, False, True, None]
    assert both_forms("f not in (0, 1.5)", f=[-0.0, 1.5, 2.0]) == [False, False, True]
    assert both_forms("t in ['1970-01-02']", t=[86_400, 0]) == [True, False]
    assert both_forms("i in n", i=[1, 1, 1, None, 1], n=[[2, 1], [2], [], [1], None]) == [
        True,
        False,
        False,
        None,
        None,
    ]


def test_text_is_counted_in_characters_and_searched_as_it_is():
    texts = ["", "a.c", "abc", "x\na.c\0", "日本é", "😀"]
    assert both_forms("len(s)", s=[*texts, None]) == [*map(len, texts), None]
    for sought in ("", "a.c", "本", "\n", "\\E("):
        assert both_forms(f"contains(s, {sought!r})", s=texts) == [sought in text for text in texts]
    assert both_forms("starts_with(s, 'a.')", s=texts) == [text.startswith("a.") for text in texts]
    assert both_forms("concat(s, '/', i)", s=["é", None, "a"], i=[-7, 1, None]) == ["é/-7", None, None]


def test_lists_go_together_item_by_item():
    x, y = [[1.0, 2.0], [], None, [1.0], [3.0]], [[10.0, 20.0], [], [1.0], [1.0, 2.0], [4.0]]
    assert both_forms("x * y + i", x=x, y=y, i=[1, 2, 3, 4, 5]) == [[11, 41], [], None, "rejected", [17]]
    assert both_forms("pair - n", pair=[[5, 6], None, [1, 1]], n=[[1, 2], [], [1]]) == [[4, 4], None, "rejected"]
    assert both_forms("coalesce(pair, 0) * 2", pair=[[5, None], None]) == [[10, 0], None]
    assert both_forms("concat(words, s)", words=[["a", "b"], []], s=["!", "?"]) == [["a!", "b!"], []]
    rows, more = [[[1], [2, 3]], [[1], [2, 3]], [[]]], [[[1], [1, 1]], [[1, 1], [1]], [[]]]
    assert both_forms("rows + more", rows=rows, more=more) == [[[2], [3, 4]], "rejected", [[]]]


def test_only_the_branch_that_an_item_takes_can_reject_its_row():
    assert both_forms("1 / x if x != 0 else 9", x=[[0.0, 4.0]]) == [[9, 0.25]]
    assert both_forms("x * (1 / i) if x > 0 else 0", x=[[-1.0], [-1.0, 1.0]], i=[0, 0]) == [[0], "rejected"]
    assert both_forms("log(x)", x=[[1.0], [1.0, 0.0]]) == [[0], "rejected"]


def test_items_are_picked_as_numpy_picks_them():
    boxes = [[[1, 2, 5, 9], [0, 0, 3, 4]], [], None]
    assert both_forms("boxes[:, 2] - boxes[:, 0]", boxes=boxes) == [[4, 3], [], None]
    assert both_forms("boxes[-1]", boxes=boxes) == [[0, 0, 3, 4], None, None]
    assert both_forms("boxes[1, -1]", boxes=boxes) == [4, None, None]
    assert both_forms("words[1]", words=[["a", "b"], ["a"], None, ["a", None]]) == ["b", None, None, None]
    assert both_forms("rows[:, 1]", {"fill": -1}, rows=[[[1], [2, 3]]]) == [[-1, 3]]


def test_a_list_is_reduced_over_the_values_that_are_present():
    x = [[1.0, None, 4.0], [None], [], None]
    expected = {"len": [3, 1, 0], "sum": [5, 0, 0], "mean": [2.5, None, None], "max": [4, None, None]}
    for function, results in expected.items():
        assert both_forms(f"{function}(x)", x=x) == [*results, None]
    assert both_forms("sum(doubled)", x=x) == [10, 0, 0, None]
    assert both_forms("min(rows) + sum(rows > 1)", rows=[[[3], [2, 1]]]) == [3]
    assert both_forms("sum(n)", n=[[2**62, 2**62], [2**62, 1]]) == ["rejected", 2**62 + 1]


def test_both_forms_add_a_list_up_in_one_order():
    x = (np.random.default_rng(0).normal(size=(40, 500)) * 1e15).tolist()
    assert both_forms("sum(x) % 1000", x=x) == [np.cumsum(row)[-1] % 1000 for row in x]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("boxes + x", r"one is int\[null, 4\] and another float\[null\]"),
        ("pair[2]", "has no item 2"),
        ("x[i]", "takes a whole number"),
        ("x[1:]", "takes a whole number"),
        ("f[0]", "too few dimensions"),
        ("sum(f)", "`sum` takes one list, but is given float"),
        ("sum(words)", "can't take string"),
        ("len(i)", "one string or list"),
        ("concat(s, f)", "strings and integers"),
        ("contains(s, s)", "in quotes"),
        ("i in [f]", "Compare columns with =="),
        ("i in ['a']", "can't take int and string"),
        ("'a' in s", "use contains"),
        ("round(f, i)", "number of digits"),
    ],
)
def test_a_mistake_says_what_is_allowed(expression, message):
    with pytest.raises(SpecError, match=f"features.x.compute: .*{message}"):
        Case({"compute": expression}, None, SECTIONS).plan()


@pytest.mark.parametrize(("row", "columns"), [({"r": 1}, ["r"]), ({"r": 1, "pi": 3}, ["pi", "r"])])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_column_named_pi_wins(tmp_path, suffix, row, columns):
    path = tmp_path / f"rows.{suffix}"
    path.write_text(f"{','.join(row)}\n{','.join(map(str, row.values()))}\n" if suffix == "csv" else json.dumps(row))
    plan, _ = preflight(Spec.load({"input": {"files": str(path)}, "features": {"x": {"compute": "pi * r"}}}), FILES)
    assert [column.name for column in plan.features[0].columns()] == columns


def test_pi_stays_what_it_was_in_the_build_that_was_fitted():
    features = {"x": {"compute": "pi * 2"}}
    constant, column = (Plan.of(Spec(features=features, input={"types": types})) for types in ({}, {"pi": "float"}))
    assert "`pi` is a column in one build" in next(Comparison(column, constant).changes()).what
