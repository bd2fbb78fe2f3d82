"""A `preprocessing_fn` that is a function, in a spec given from Python."""

import pytest

from featmill import Spec, SpecError
from featmill.serving.user_function import UserFunction
from featmill.storage.files import FILES
from tests.building import build, records, write


def scaling(factor):
    def scaled(inputs):
        import tensorflow_transform as tft

        return {"y": tft.scale_to_0_1(inputs["x"]) * factor}

    return scaled


def test_a_closure_builds_serves_and_is_fitted_to(tmp_path):
    spec = {
        "input": {"files": {"train": str(write(tmp_path / "in.csv", "x\n0\n1\n4\n"))}},
        "features": {"x": {"type": "float"}},
        "output": {"serving": True},
    }
    data = build(spec | {"preprocessing_fn": scaling(8.0)}, tmp_path / "out")
    assert sorted(record["y"][0] for record in records(data)) == [0, 2, 8]
    assert data.serving_fn()({"x": [2.0]})["y"].numpy().tolist() == [4]

    stored = Spec.load(tmp_path / "out" / "spec.yaml").preprocessing_fn
    assert stored == "<python>:scaled"
    with pytest.raises(SpecError, match="'scaled' was given from Python, and is not saved"):
        UserFunction.read(stored, FILES)

    write(tmp_path / "in.csv", "x\n3\n")
    fitted = spec | {"fitted": {"dataset": str(tmp_path / "out")}, "output": {"serving": False}}
    assert records(build(fitted | {"preprocessing_fn": scaling(8.0)}, tmp_path / "new")) == [{"y": [6]}]
    with pytest.raises(SpecError, match="What the preprocessing_fn does has changed"):
        build(fitted | {"preprocessing_fn": scaling(9.0)}, tmp_path / "other")
