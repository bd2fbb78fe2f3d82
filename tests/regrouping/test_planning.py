"""The order of a spec's rounds, and the mistakes that show before a build starts."""

import re

import pytest

from featmill import Spec, SpecError
from featmill.pipelines.build_dataset import prepare_job
from featmill.plan.plan import Plan
from tests.building import write

TYPES = {"user": "int", "shop": "string", "time": "timestamp", "price": "float"}


def window(per="user", order_by="time", **column):
    return {"per": [per], "order_by": order_by, "columns": {"c": column or {"count": True}}}


def passes(windows, used, **sections):
    features = {"price": {"type": "float"}} | {name: {} for name in used}
    spec = {"input": {"files": "rows.csv", "types": TYPES}, "windows": windows, "features": features, **sections}
    return [[sorted(one.gives) for one in each.exchanged] for each in Plan.of(Spec.load(spec)).rounds.passes]


def test_a_window_that_nothing_uses_is_not_worked_out():
    assert passes({}, []) == passes({"a": window()}, []) == []


def test_windows_that_need_nothing_of_each_other_share_a_pass_and_those_of_one_key_a_round():
    windows = {"a": window(), "b": window("shop"), "c": window(sum="price")}
    (only,) = passes(windows, ["a.c", "b.c", "c.c"])
    assert sorted(only) == [["a.c", "c.c"], ["b.c"]]


def test_a_window_runs_after_those_that_it_reads_in_any_order_of_the_spec():
    windows = {"last": window("middle.c"), "middle": window(max="twice"), "first": window()}
    found = passes(windows, ["last.c"], derive={"twice": {"compute": "first.c * 2"}})
    assert found == [[["first.c"]], [["middle.c"]], [["last.c"]]]


@pytest.mark.parametrize(
    ("windows", "sections", "message"),
    [
        ({"a": window(sum="a.c")}, {}, "windows.a: the window 'a' is made from itself: it needs 'a.c'"),
        ({"a": window("b.c"), "b": window(sum="a.c")}, {}, "made from itself: it needs 'b.c', which needs 'a.c'"),
        (
            {"a": window(sum="twice")},
            {"derive": {"twice": {"compute": "a.c * 2"}}},
            "made from itself: it needs 'twice', which needs 'a.c'. Break this circle.",
        ),
        (
            {"a": window(order_by="price", count=True, within="1h")},
            {},
            "windows.a.columns.c.within: 1h is a length of time, but 'price' is float",
        ),
        ({"a": window(sum="prize")}, {}, "Did you mean 'price'?"),
        ({"a": window("users")}, {}, "windows.a.per"),
        ({"a": window()}, {"filter": {"a.d": {"min": 1}}}, "the window 'a' has no column 'd'"),
        ({"a": window() | {"files": "no such.csv"}}, {}, "windows.a: no file matches"),
    ],
)
def test_a_mistake_says_where_it_is_and_what_to_change(tmp_path, windows, sections, message):
    rows = write(tmp_path / "rows.csv", "user,time,price\n1,2024-01-01,2.5\n")
    spec = {"input": {"files": rows}, "windows": windows, "features": {"a.c": {}}, **sections}
    with pytest.raises(SpecError, match=re.escape(message)):
        prepare_job(Spec.load(spec), tmp_path / "out", False)
