"""A `preprocessing_fn` that is a function, in a spec given from Python."""

import pytest

import featmill
from featmill import Spec, SpecError
from featmill.pipelines import BuildDataset
from featmill.serving.user_function import UserFunction
from featmill.storage.files import FILES
from tests.building import build, column, records, write
from tests.in_pipelines.running import QUICK, plain_pipeline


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


def three_phases(inputs):
    import tensorflow as tf
    import tensorflow_transform as tft

    scaled = tft.scale_to_0_1(tft.scale_to_z_score(inputs["x"]))
    half = tf.where(scaled > 0.25, "most", "few")
    return {"centred": scaled - tft.mean(scaled), "half": tft.compute_and_apply_vocabulary(half)}


def test_each_phase_of_analysis_reads_train_again_on_beams_own_engine(tmp_path, monkeypatch):
    from featmill.transforms.fitting import preprocess

    made, record_batch = [], preprocess.record_batch
    monkeypatch.setattr(preprocess, "record_batch", lambda *given: made.append(1) or record_batch(*given))
    spec = {
        "input": {"files": {"train": write(tmp_path / "in.csv", "x\n0\n3\n5\n8\n")}},
        "features": {"x": {"type": "float"}},
        "preprocessing_fn": three_phases,
        "output": QUICK | {"shuffle": False},
    }
    with plain_pipeline() as pipeline:
        _ = pipeline | BuildDataset(spec, tmp_path / "out")
    data = featmill.open(tmp_path / "out")
    assert column(data, "centred") == pytest.approx([-1 / 2, -1 / 8, 1 / 8, 1 / 2], abs=1e-6)
    assert column(data, "half") == [1, 0, 0, 0]
    assert len(made) == 3, "a batch that the phases share is held in memory between them"
