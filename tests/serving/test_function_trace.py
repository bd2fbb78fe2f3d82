"""What tracing a `preprocessing_fn` tells before any work: ops that can't be served, and a change since a fit."""

import textwrap

import pytest
import tensorflow as tf

from featmill import SpecError
from featmill.serving.function_trace import trace
from featmill.serving.portability import has_text_ops, unportable_ops
from featmill.serving.user_function import UserFunction
from featmill.steps.hash import Hash
from featmill.storage.files import FILES
from featmill.values.kinds import Kind
from tests.building import build, column, write

HEAD = "import tensorflow as tf\nimport tensorflow_transform as tft\n"
IN_PYTHON = "tf.ensure_shape(tf.numpy_function(abs, [x], tf.float32), [None])"


def function_file(folder, body, head=""):
    text = f"{HEAD}{head}\ndef f(inputs):\n    x = inputs['x']\n{textwrap.indent(body, '    ')}\n"
    return f"{write(folder / 'user.py', text)}:f"


def traced(folder, body, head=""):
    return trace(UserFunction.read(function_file(folder, body, head), FILES), {"x": Kind("float"), "s": Kind("string")})


def spec_with(folder, **sections):
    return {
        "input": {"files": write(folder / "a.csv", "x,s\n-1,a\n3,b\n")},
        "features": {"x": {"type": "float"}, "s": {"type": "string"}},
        "split": {"sizes": {"train": 1.0}},
        "output": {"shuffle": False, "serving": True},
    } | sections


@pytest.mark.parametrize(
    ("result", "op"),
    [
        ("tf.py_function(abs, [x], tf.float32)", "EagerPyFunc"),
        ("tf.numpy_function(abs, [x], tf.float32, stateful=False)", "PyFuncStateless"),
        (f"tf.cond(x[0] > 1e9, lambda: tf.function(lambda x: {IN_PYTHON}, autograph=False)(x), lambda: x)", "PyFunc"),
        (f"tf.switch_case(tf.size(x), [lambda: x, lambda: {IN_PYTHON}])", "PyFunc"),
        (f"x - tft.mean({IN_PYTHON})", "PyFunc"),
        ("tf.map_fn(lambda value: tf.numpy_function(abs, [value], tf.float32), x)", "PyFunc"),
    ],
)
def test_python_is_found_at_any_depth(tmp_path, result, op):
    (found,) = traced(tmp_path, f"return {{'y': {result}}}").unportable
    assert found.complaint.startswith(f"the op {op} ")


def test_a_function_must_return_a_dict(tmp_path):
    with pytest.raises(SpecError, match="must return a dict"):
        traced(tmp_path, "return x")


def test_the_order_of_its_lines_is_no_change(tmp_path):
    body = "return {{name: tft.compute_and_apply_vocabulary(inputs['s'] + name) for name in {}}}"
    assert traced(tmp_path, body.format("'ab'")).digest == traced(tmp_path, body.format("'ba'")).digest


def test_the_build_names_the_op_the_line_and_the_fix(tmp_path):
    spec = spec_with(tmp_path, preprocessing_fn=function_file(tmp_path, f"return {{'y': {IN_PYTHON}}}"))
    with pytest.raises(SpecError, match=r"user.py, line 6: .*op PyFunc \(tf.numpy_function\).*`output.serving: false`"):
        build(spec, tmp_path / "out")
    assert column(build(spec | {"output": {"shuffle": False}}, tmp_path / "out"), "y") == [1, 3]


def test_python_in_a_step_is_refused_too(tmp_path, monkeypatch):
    right = Hash.serve

    def in_python(step, values, context):
        return right(step, tf.ensure_shape(tf.py_function(lambda same: same, [values], tf.string), [None]), context)

    monkeypatch.setattr(Hash, "serve", in_python)
    with pytest.raises(SpecError, match="In the serving graph, the op EagerPyFunc"):
        build(spec_with(tmp_path, features={"s": {"type": "string", "steps": [{"hash": 9}]}}), tmp_path / "out")


def test_ops_of_other_libraries():
    import tensorflow_text

    graph = tf.function(lambda: tensorflow_text.case_fold_utf8(["A"])).get_concrete_function().graph.as_graph_def()
    assert has_text_ops(graph)
    assert not list(unportable_ops(graph))
    graph.node.add(name="custom", op="ZeroOut")
    assert "the op ZeroOut is neither" in next(unportable_ops(graph)).complaint


HELPER = """
import json, pathlib, tensorflow as tf, tensorflow_transform as tft
settings = json.loads(pathlib.Path(__file__).with_name("settings.json").read_text())
def scaled(x):
    return tf.cond(tf.size(x) > 0, lambda: x * 2, lambda: x) - tft.scale_to_z_score(x + settings["shift"])
def ids(s):
    with tf.init_scope():
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], ["c", "d"]), "")
    return tft.compute_and_apply_vocabulary(table.lookup(s), top_k=5)
"""
USING_HELPER = "return {'y': helper.scaled(x), 's': helper.ids(inputs['s'])}"


def test_the_digest_follows_what_the_function_does(tmp_path):
    def digest(name, helper=HELPER, shift=1):
        write(tmp_path / name / "helper.py", helper)
        write(tmp_path / name / "settings.json", f'{{"shift": {shift}}}')
        return traced(tmp_path / name, USING_HELPER, "import helper").digest

    first = digest("first")
    assert digest("moved", f"# A comment.\n{HELPER}") == first
    renamed = USING_HELPER.replace("{'y'", "{'z'")
    assert traced(tmp_path / "first", renamed, "import helper").digest != first
    assert digest("setting", shift=2) != first
    changes = [("x * 2", "x * 3"), ("x * 2, lambda: x", "x, lambda: x * 2"), ('"d"', '"e"'), ("top_k=5", "top_k=6")]
    for number, change in enumerate(changes):
        assert digest(str(number), HELPER.replace(*change)) != first, change


def test_old_fits_are_not_used_with_a_changed_module(tmp_path):
    write(tmp_path / "helper.py", HELPER)
    write(tmp_path / "settings.json", '{"shift": 1}')
    spec = spec_with(tmp_path, preprocessing_fn=function_file(tmp_path, USING_HELPER, "import helper"))
    build(spec, tmp_path / "[old]")
    fitted = {"dataset": str(tmp_path / "[old]")}
    later = spec | {"fitted": fitted, "output": {"shuffle": False}}
    assert column(build(later, tmp_path / "same"), "y") == [-2 + 1, 6 - 1]
    with pytest.raises(SpecError, match="--extend can't add tokens"):
        build(later | {"fitted": fitted | {"extend": True}}, tmp_path / "extended")
    write(tmp_path / "helper.py", HELPER.replace("x * 2", "x * 20"))
    with pytest.raises(SpecError, match="What the preprocessing_fn does has changed"):
        build(later, tmp_path / "changed")
