"""From a store to a store, a build gives the records that it gives on a disk."""

import apache_beam as beam
import pytest

from featmill import Spec, SpecError
from featmill.pipelines.build_dataset import RunJob
from featmill.pipelines.run import run_job
from featmill.pipelines.runners import base
from featmill.pipelines.runners.config import choose_runner
from featmill.spec.overrides import with_fitted
from featmill.staging.job import Tuning
from featmill.transforms.reading.order_rows import job_for_rows
from tests.building import AS_GIVEN, SHARED, build, command, needs_shared, shard_hashes
from tests.in_pipelines.test_given_rows import ROWS, SPEC
from tests.runners.flink import build_on_flink, contents, require_jar
from tests.storage.buckets import Disk

pytestmark = pytest.mark.services
FUNCTION = """
import tensorflow_transform as tft

def scale(inputs):
    return {"x": tft.scale_to_0_1(inputs["x"])}
"""


@needs_shared
@pytest.mark.parametrize("run", [build, pytest.param(build_on_flink, marks=pytest.mark.slow)])
def test_taxi_from_gcs_to_gcs(gcs, run, tmp_path):
    spec = Spec.load(SHARED / "specs/taxi.yaml").to_dict()
    local = build(spec, tmp_path)
    gcs.put("taxi/data.csv", (SHARED / "data/chicago_taxi/data.csv").read_bytes())
    spec["input"]["files"] = f"{gcs.root}/taxi/*.csv"

    data = run(spec, f"{gcs.root}/taxi {run.__name__}", workers=2, unit_bytes=500_000)

    assert data.manifest["rows"]["accepted"] == 15_002
    assert contents(data) | {"warnings": []} == contents(local) | {"warnings": []}  # Those name the input.
    stored = gcs.below(f"taxi {run.__name__}")
    assert all(stored[name] == Disk(tmp_path).get(name) for name in shard_hashes(local))
    assert not [name for name in stored if name.startswith(".featmill-")]


@pytest.mark.slow
def test_a_preprocessing_fn_on_a_store_that_tensorflow_cannot_open(bucket):
    bucket.put("function/in.csv", b"x\n2\n4\n10\n")
    bucket.put("function/scale.py", FUNCTION.encode())
    folder = f"{bucket.root}/function"
    spec = AS_GIVEN | {"input": {"files": f"{folder}/in.csv"}, "features": {"x": {"type": "float"}}}
    spec |= {"preprocessing_fn": f"{folder}/scale.py:scale", "output": {"shuffle": False, "serving": True}}

    data = build(spec, f"{folder}/out")
    later = build(with_fitted(Spec.load(spec), data.path, False), f"{folder}/later")

    for built in (data, later):
        assert next(iter(built.numpy(batch_size=3, shuffle=False)))["x"].tolist() == [0, 0.25, 1]
    assert data.serving_fn()({"x": [6.0]})["x"].numpy().tolist() == [0.5]
    with pytest.raises(SpecError, match=r"can't work in .* on a cluster"):
        build(spec, f"{folder}/never", by_reference=False)


@pytest.mark.slow
def test_a_pipelines_own_rows_from_flink_to_s3(s3, tmp_path, monkeypatch):
    def from_rows(job, first):
        return beam.Create(ROWS) | RunJob(job)

    require_jar()
    monkeypatch.setattr(base, "RunJob", from_rows)
    built = []
    for name, output in {"direct": tmp_path, "flink": f"{s3.root}/from flink"}.items():
        job = job_for_rows(Spec.load(SPEC), output, False, Tuning(8000, by_reference=False))
        built.append(run_job(job, choose_runner(name, 2)))
    assert shard_hashes(built[1]) == shard_hashes(built[0])
    assert command("verify", built[1].path).exit_code == 0
