"""Prism is what a bare `beam.Pipeline()` starts. `make test-prism` builds it and runs these."""

import os
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability import portable_runner

import featmill
from featmill import Spec
from featmill.pipelines import BuildDataset
from featmill.pipelines.build_dataset import RunJob, prepare_job
from featmill.staging.job import Tuning
from tests.building import build
from tests.faults.harm import leftovers
from tests.in_pipelines import test_stages as stages
from tests.in_pipelines.running import plain_pipeline
from tests.runners.every_stage import SPECS, TUNING, counted, spec_of, write_inputs

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
PRISM = CACHE / f"featmill/prism-{version('apache-beam')}/prism"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PRISM.exists(), reason="scripts/build_prism has not been run")]


@contextmanager
def on_prism():
    """A pipeline that names no runner. Given no `prism_location`, Beam would download Prism."""
    pipeline = beam.Pipeline(options=PipelineOptions([], prism_location=str(PRISM)))
    with pipeline:
        yield pipeline
    assert isinstance(pipeline.result, portable_runner.PipelineResult), "Beam fell back to another engine"


@pytest.mark.parametrize("name", SPECS)
def test_the_same_records_and_counts(tmp_path, name):
    write_inputs(tmp_path)
    spec = Spec.load(spec_of(name, tmp_path))
    with on_prism() as pipeline:
        _ = pipeline | RunJob(prepare_job(spec, tmp_path / "out", False, Tuning(**TUNING)))
    assert counted(featmill.open(tmp_path / "out")) == counted(build(spec, tmp_path / "here", **TUNING))
    assert not leftovers(tmp_path / "out")


def test_the_chained_stages_and_a_build_from_rows(tmp_path):
    features = stages.FEATURES | stages.DRAWN
    for name, running in {"prism": on_prism, "here": plain_pipeline}.items():
        with running() as pipeline:
            rows = pipeline | beam.Create(stages.ROWS)
            stages.chain(rows, features, stages.RULES["stratify_by"][0], tmp_path / name / "chained")
            stages.built(rows, features, "stratify_by", tmp_path / name / "built")
    for output in ("chained", "built"):
        there, here = (featmill.open(tmp_path / name / output) for name in ("prism", "here"))
        assert there.manifest["splits"] == here.manifest["splits"]


def test_a_fault_in_the_data_fails_the_job_with_its_message(bad_rows, tmp_path):
    with pytest.raises(RuntimeError, match="zwölf"), on_prism() as pipeline:
        _ = pipeline | BuildDataset(bad_rows, tmp_path / "out")
    assert not (tmp_path / "out/manifest.json").exists()
