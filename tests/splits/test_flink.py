"""Every rule in one Flink job: a whole build with `stratify_by` and `sample`, and beside it the split of each rule."""

import json
from pathlib import Path

import apache_beam as beam
import pytest

from featmill import Spec
from featmill.pipelines.build_dataset import prepare_job
from featmill.pipelines.runners.flink import runner as flink
from featmill.staging.job import Tuning
from featmill.transforms.reading.number_rows import NumberRows
from featmill.transforms.reading.plan_work import PlanWork
from featmill.transforms.reading.validate_units import ValidateUnits
from featmill.transforms.splitting.split_parts import SplitParts
from tests.building import build, shard_hashes
from tests.runners.flink import build_on_flink
from tests.splits.events import RULES, events_spec, save_splits, splits_of, write_events

TYPES = {"row": "int", "user": "int", "kind": "string", "time": "timestamp", "fold": "string"}
TUNING = {"unit_bytes": 6000, "bucket_bytes": 4800}


@pytest.mark.services
def test_flink_splits_as_the_direct_runner_does(tmp_path, monkeypatch):
    write_events(tmp_path)
    features = {name: {"type": type} for name, type in TYPES.items()}  # So that all rules can share the staged rows.
    specs = {name: events_spec(tmp_path, features=features, split=split) for name, split in RULES.items()}
    whole = specs.pop("stratify_by") | {"sample": {"by": "kind", "rates": {"a": 0.5}, "weight": "weight"}}
    tuning = Tuning(**TUNING, by_reference=False)
    jobs = {name: prepare_job(Spec.load(spec), tmp_path / name, False, tuning) for name, spec in specs.items()}
    build_pipeline = flink.build_pipeline

    def with_every_rule(*arguments):
        pipeline = build_pipeline(*arguments)
        reading = next(job for job in jobs.values() if job.plan.spec.split.order_by)  # It stages parts of a second.
        rows = pipeline | "Start" >> beam.Impulse() | PlanWork(reading) | ValidateUnits(reading) | NumberRows(reading)
        for name, job in jobs.items():
            parts = (rows.parts | name >> SplitParts(job, rows.totals)).parts
            _ = parts | f"Save {name}" >> beam.Map(save_splits, job)
        return pipeline

    monkeypatch.setattr(flink, "build_pipeline", with_every_rule)
    data, direct = build_on_flink(whole, tmp_path / "flink", **TUNING), build(whole, tmp_path / "direct", **TUNING)
    assert shard_hashes(data) == shard_hashes(direct)
    assert data.manifest["warnings"] == direct.manifest["warnings"] != []
    for name, job in jobs.items():
        saved = sorted(Path(job.output).glob("*.json"))
        assert len(saved) > 1
        found = [split for path in saved for split in json.loads(path.read_text())]
        assert found == splits_of(build(specs[name], tmp_path / f"direct {name}")).tolist(), name
