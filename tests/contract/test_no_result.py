"""The graph can't reject a row, so it gives -1 for an integer that has no value."""

from types import SimpleNamespace

import pytest
import tensorflow as tf

from featmill import Spec
from featmill.plan.plan import Plan
from featmill.values.tensors import Tensors


@pytest.mark.parametrize(
    ("expression", "expected"), [("12 // n", [4, -1]), ("13 % n", [1, -1]), ("(n + 1) / 2", [2, -1])]
)
def test_a_division_with_no_whole_result(expression, expected):
    plan = Plan.of(Spec(input={"types": {"n": "int"}}, features={"x": {"compute": expression, "type": "int"}}))
    column = Tensors.single(tf.constant([3, 0], tf.int64), tf.constant([True, True]))
    graph = SimpleNamespace(column=lambda _: column, batch_size=lambda: 2)
    assert plan.features[0].source.serve(graph).leaves.numpy().tolist() == expected
