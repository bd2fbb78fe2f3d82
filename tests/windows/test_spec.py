"""The `windows` section: its mistakes, and the kinds of its results."""

import re

import pytest

from featmill.errors import SpecError
from featmill.spec.model import Spec
from featmill.values.kinds import Kind
from tests.windows.running import resolved

KINDS = {"t": "timestamp", "n": "int", "x": "float", "s": "string", "b": "bool", "v": Kind("float", (3,))}


def window(column=None, **options):
    return {"order_by": "t", "columns": {"c": {"count": True} if column is None else column}} | options


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (window({}), "columns.c: say what to work out"),
        (window({"sum": "x", "mean": "x"}), "c.mean: `sum` and `mean` are two results"),
        (window({"avg": "x"}), "c.avg: unknown key 'avg'"),
        (window({"count": "x"}), "c.count: this takes only true"),
        (window({"sum": True}), "c.sum: this takes the name of a column"),
        (window({"sum": "x", "last": 1, "next": 1}), "c.next: a column looks at the past"),
        (
            window({"sum": "x", "last": "1h"}),
            "c.last: '1h' is not a count above 0, or all. For a duration, use `within`",
        ),
        (window({"sum": "x", "last": 0}), "c.last: '0' is not a count"),
        (window({"sum": "x", "last": True}), "c.last: 'true' is not a count"),
        (window({"sum": "x", "last": [1]}), "is not a count"),
        (window({"sum": "x", "next": 10**7}), "c.next: this is at most 1,000,000"),
        (window({"list": "x"}), "c.list: a list of all events has no bound"),
        (window({"list": "x", "last": 10_001}), "c.last: a list holds at most 10,000"),
        (window({"sum": "x", "last": 2, "min_count": 3}), "c.min_count: `last: 2` never has 3 values"),
        (window({"sum": "x", "known_ahead": True}), "c.known_ahead: `known_ahead` is for a column with `next`"),
        (window({"sum": "x", "within": "1 month"}), "c.within: '1 month' is not a duration"),
        (window({"sum": "x", "within": "0s"}), "c.within: this must be more than 0"),
        (window({"sum": "x", "within": "1e30d"}), "c.within: '1e30d' is too long"),
        (window({"sum": "x", "where": "x = 1"}), "c.where: can't parse"),
        (window(delay="-1h"), "w.delay: '-1h' is negative"),
        (window(delay=5, every="1h"), "w.delay: `delay: 5` has no unit, but 1h has"),
        (window({"list": "x", "within": "90m"}, every="1h"), "w.every: the list 'c' has a fixed length"),
        (window(columns=["a"]), "w.columns: give each column a name"),
        (window(missing=["NA"]), "w.missing: `missing` is for reading this window's `files`"),
        (window(per={"a": "b"}), "w.per: a mapping names the columns of `files`"),
        (window(files="a.csv", ties="input_order"), "w.ties: the rows of `files` have no place"),
        (window({"sum": "x", "within": "1h"}, order_by="n"), "c.within: 1h is a length of time, but 'n' is int"),
        (window({"sum": "x", "within": 7}), "c.within: 't' is a timestamp, so 7 needs a unit"),
        (window(order_by="s"), "w.order_by: a time is one timestamp or number, but 's' is string"),
        (window(known_at="n"), "w.known_at: the row's time 't' is timestamp, but the events' time 'n' is int"),
        (window(order_by="n", every=0.5), "w.every: 'n' is int, so a slot's length must be a whole number"),
        (window(delay="1e-10s"), "w.delay: 1e-10s is too fine"),
        (window({"sum": "s"}), "c.sum: `sum` takes single values of int, float, bool, but 's' is string"),
        (window({"max": "v"}), "but 'v' is float[3]"),
    ],
)
def test_a_mistake_says_where_it_is_and_what_to_change(given, message):
    with pytest.raises(SpecError, match=re.escape(message)):
        resolved(given, KINDS)


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        (window({"age": True}), "float"),
        (window({"age": True}, order_by="n"), "int"),
        (window({"age": True}, order_by="n", known_at="x"), "float"),
        (window({"sum": "b"}), "int"),
        (window({"mean": "n"}), "float"),
        (window({"max": "t"}), "timestamp"),
        (window({"list": "s", "last": 4}), "string[null]"),
        (window({"list": "v", "next": 4}, every="1h"), "float[4, 3]"),
        (window({"list": "x", "within": "1d"}, every="1h", ties="include"), "float[25]"),
    ],
)
def test_the_kind_of_a_result(given, kind):
    assert str(resolved(given, KINDS).columns[0].kind) == kind


def test_another_table_has_reader_options_that_survive_being_written():
    given = window(files="a.txt", file_columns=["t", "k"], quote=None, missing="NA", per={"key": "k"}, delay="1.50h")
    spec = Spec(windows={"w": given}, features={"x": {"type": "int"}})
    again = Spec.load(spec.to_dict()).windows["w"]
    assert (again.reader.columns, again.reader.quote, again.reader.missing) == (["t", "k"], None, ["NA"])
    assert (again.keys, again.delay) == ({"key": "k"}, "1.50h")
