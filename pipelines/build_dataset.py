"""The whole build as one PTransform."""

import os
from dataclasses import replace
from typing import Any

import apache_beam as beam

from featmill.dataset.manifest import Manifest
from featmill.pipelines.runners.direct import shuffles_in_memory
from featmill.plan.preflight import preflight
from featmill.spec.model import Spec, SpecLike
from featmill.spec.options import absolute
from featmill.transforms.encode_features import EncodeFeatures
from featmill.transforms.fit_features import FitFeatures
from featmill.transforms.job import FILES, Job, Tuning
from featmill.transforms.number_records import NumberRecords
from featmill.transforms.number_rows import NumberRows
from featmill.transforms.output_folder import earlier_files
from featmill.transforms.plan_work import PlanWork
from featmill.transforms.publish import Publish
from featmill.transforms.shuffle_records import ShuffleRecords
from featmill.transforms.split_records import SplitRecords
from featmill.transforms.validate_records import ValidateRecords
from featmill.transforms.write_buckets import WriteBuckets
from featmill.transforms.write_metadata import WriteMetadata


class BuildDataset(beam.PTransform):
    """Builds the data set that a spec describes. Its result holds one element, the manifest, once that is published.

    Args:
        spec: a path, a dict or a `featmill.Spec`.
        output: a folder that is new or empty, or with `overwrite` one that holds a data set.
    """

    def __init__(self, spec: SpecLike, output: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        super().__init__()
        self._spec = spec
        self._output = output
        self._overwrite = overwrite

    def expand(self, start: Any) -> beam.PCollection[Manifest]:
        return start | RunJob(prepare_job(Spec.load(self._spec), self._output, self._overwrite))


def prepare_job(spec: Spec, output: str | os.PathLike[str], overwrite: bool, tuning: Tuning | None = None) -> Job:
    """Finds the mistakes that can be found before any work starts. Writes nothing."""
    folder = absolute(os.fspath(output), ".").rstrip("/")
    plan, _ = preflight(spec, FILES)
    earlier_files(folder, overwrite)
    return Job.of(plan, folder, overwrite, tuning or Tuning())


class RunJob(beam.PTransform):
    """The stages of a build, wired. The graph's size depends on neither the files nor the features."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def expand(self, start: Any) -> beam.PCollection[Manifest]:
        job = self.job
        if job.tuning.by_reference is None:
            job = replace(job, tuning=replace(job.tuning, by_reference=shuffles_in_memory(start.pipeline)))

        rows = start | beam.Impulse() | PlanWork(job) | ValidateRecords(job) | NumberRows(job)
        records = rows["parts"] | SplitRecords(job, rows["totals"]) | NumberRecords(job)
        parts, sizes = records["parts"], records["sizes"]
        fitted = parts | FitFeatures(job, rows["totals"])
        encoded = parts | EncodeFeatures(job, fitted, sizes)
        shuffled = encoded["runs"] | ShuffleRecords(job, sizes)
        additions = [
            rows["additions"],
            fitted | WriteMetadata(job, encoded["kinds"]),
            shuffled["buckets"] | WriteBuckets(job, sizes, encoded["kinds"], shuffled["sharding"]),
        ]
        return additions | beam.Flatten() | Publish(job)
