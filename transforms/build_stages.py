"""The stages of a build that follow validation, wired."""

from dataclasses import replace

import apache_beam as beam

from featmill.manifest.contents import Manifest
from featmill.staging.job import Job
from featmill.staging.parts import Outcome, Part
from featmill.transforms.fitting.fit_parts import FitParts
from featmill.transforms.reading.number_rows import NumberRows, row_counts
from featmill.transforms.splitting.check_balance import CheckBalance
from featmill.transforms.splitting.keep_splits import KeepSplits
from featmill.transforms.splitting.sample_train import SampleTrain
from featmill.transforms.splitting.size_splits import SizeSplits
from featmill.transforms.splitting.split_parts import SplitParts
from featmill.transforms.writing.compress_shards import CompressShards
from featmill.transforms.writing.count_expansions import CountExpansions
from featmill.transforms.writing.describe_dataset import DescribeDataset
from featmill.transforms.writing.encode_and_export import EncodeAndExport
from featmill.transforms.writing.export_serving import FinishExport
from featmill.transforms.writing.publish import Publish
from featmill.transforms.writing.shuffle_records import ShuffleRecords
from featmill.transforms.writing.write_metadata import WriteMetadata

_RUNNERS_THAT_SHUFFLE_IN_MEMORY = ("Direct", "FnApi", "Prism")


def settled(job: Job, pipeline: beam.Pipeline) -> Job:
    """The job with the choices made that depend on the runner."""
    if job.tuning.by_reference is not None:
        return job
    in_memory = any(name in type(pipeline.runner).__name__ for name in _RUNNERS_THAT_SHUFFLE_IN_MEMORY)
    return replace(job, tuning=replace(job.tuning, by_reference=in_memory))


class BuildStages(beam.PTransform):
    """Splits, fits, encodes, shuffles, writes and publishes. The graph grows with neither files nor features."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def expand(self, outcomes: beam.PCollection[Outcome]) -> beam.PCollection[Manifest]:
        job = self.job
        rows = outcomes | NumberRows(job)
        split = SplitParts(job, rows["totals"])
        parts = rows["parts"] | split
        additions = [rows["additions"], split.additions]
        rule = job.plan.splits.divider
        if job.plan.spec.fitted and rule and len(rule.names) > 1:
            parts, kept = parts | KeepSplits(job)
            additions.append(kept)
        records = parts | SizeSplits(job)
        if rule and rule.kept_together:
            additions.append(records["parts"] | CheckBalance(job))

        parts = fitted_on = records["parts"]
        fitted = parts | FitParts(job, rows["totals"])
        if job.plan.splits.sample:
            sampled = parts | SampleTrain(job)
            parts = sampled["parts"]
            additions.append(sampled["additions"])
        if job.plan.expanding:
            parts = parts | CountExpansions(job, fitted)
        if parts is not records["parts"]:
            records = parts | "Renumber" >> SizeSplits(job)
        parts, sizes = records["parts"], records["sizes"]
        sampled_out = beam.pvalue.AsIter(parts | "Sampled out" >> beam.Map(_sampled_out))

        encoded = parts | EncodeAndExport(job, fitted, sizes, fitted_on)
        shuffled = encoded["runs"] | ShuffleRecords(job, sizes)
        written = shuffled["buckets"] | CompressShards(job, sizes, encoded["kinds"], shuffled["sharding"])
        if "order" in encoded:
            additions.append(encoded["order"] | FinishExport(job, written))
        additions += [
            rows["totals"] | "Row counts" >> beam.Map(row_counts, sampled_out),
            fitted | WriteMetadata(job, encoded["kinds"]),
            written,
        ]
        return additions | beam.Flatten() | DescribeDataset(job, encoded["observed"], parts) | Publish(job)


def _sampled_out(part: Part) -> int:
    return part.rows - sum(part.counts)
