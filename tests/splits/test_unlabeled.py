"""Rows that a rule sends to an `unlabeled` split by their own values need no labels."""

import pytest

from tests.building import build, records, rejects, write
from tests.plain import run

FEATURES = {"x": {"type": "int"}, "y": {"type": "float", "steps": ["log1p", "minmax"]}}
UNLABELED = {"labels": ["y"], "unlabeled": ["test"]}


def test_by_column(tmp_path):
    rows = "x,y,fold\n1,0,train\n2,,test\n3,-1,test\n4,?,test\n5,9,train\n6,,train\n"
    spec = {"input": {"files": write(tmp_path / "a.csv", rows)}, "features": FEATURES, **UNLABELED}
    spec |= {"split": {"by_column": "fold"}, "rejects": {"max_fraction": 0.2}, "output": {"shuffle": False}}
    data = build(spec, tmp_path / "out")
    assert records(data) == [{"x": [1], "y": [0]}, {"x": [5], "y": [1]}]
    assert records(data, "test") == [{"x": [2]}, {"x": [3]}, {"x": [4]}]
    assert [(reject["record"], reject["reason"]) for reject in rejects(data)] == [(6, "missing")]


@pytest.mark.parametrize("condition", [{"present": True}, {"min": 0}], ids=str)
def test_a_filter_on_the_label_spares_them(condition):
    features = {"x": {"type": "int"}, "y": {"type": "float"}}
    split = {"order_by": "x", "cutoffs": {"test": 3}}
    result = run(features, {"x": [1, 2, 3], "y": [1, None, None]}, split=split, filter={"y": condition}, **UNLABELED)
    assert (result.train["x"], result.filtered, result.rejects) == ([1, 3], 1, [])
