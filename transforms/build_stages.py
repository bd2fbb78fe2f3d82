"""The stages of a build that follow validation, wired."""

import apache_beam as beam

from featmill.manifest.contents import Manifest
from featmill.staging.parts import AssignedPart, Outcome
from featmill.transforms.exchange.stage import Stage
from featmill.transforms.fitting.fit_parts import FitParts
from featmill.transforms.reading.number_rows import NumberedRows, NumberRows, row_counts
from featmill.transforms.splitting.check_balance import CheckBalance
from featmill.transforms.splitting.keep_splits import KeepSplits
from featmill.transforms.splitting.sample_train import SampleTrain
from featmill.transforms.splitting.size_splits import SizedSplits, SizeSplits
from featmill.transforms.splitting.split_parts import AssignedParts, SplitParts
from featmill.transforms.writing.compress_shards import CompressShards
from featmill.transforms.writing.describe_dataset import DescribeDataset
from featmill.transforms.writing.encode_parts import Encoded, EncodeParts
from featmill.transforms.writing.export_serving import BeginExport, BegunExport, FinishExport, exports
from featmill.transforms.writing.publish import Publish
from featmill.transforms.writing.shuffle_records import Shuffled, ShuffleRecords
from featmill.transforms.writing.write_metadata import WriteMetadata


class BuildStages(Stage):
    """Splits, fits, encodes, shuffles, writes and publishes. The graph grows with neither files nor features."""

    def expand(self, outcomes: beam.PCollection[Outcome]) -> beam.PCollection[Manifest]:
        job, plan, rule = self.job, self.job.plan, self.job.plan.splits.divider
        rows: NumberedRows = outcomes | NumberRows(job)
        split: AssignedParts = rows.parts | SplitParts(job, rows.totals)
        additions = [rows.additions, split.additions]
        if plan.spec.fitted and rule and len(rule.names) > 1:
            split = split.parts | KeepSplits(job)
            additions.append(split.additions)
        sized: SizedSplits = split.parts | SizeSplits(job)
        if rule and rule.kept_together:
            additions.append(sized.parts | CheckBalance(job))

        # Fits see train as it is before `sample` thins it.
        fitted, function = sized.parts | FitParts(job, rows.totals), None
        if plan.spec.preprocessing_fn:
            from featmill.transforms.fitting.preprocess import AnalyzeFunction, ApplyFunction  # Imports tf.Transform.

            function = sized.parts | AnalyzeFunction(job, fitted)
        if plan.splits.sample:
            sampled: AssignedParts = sized.parts | SampleTrain(job)
            additions.append(sampled.additions)
            sized = sampled.parts | "Renumber" >> SizeSplits(job, fitted)
        elif plan.expanding:
            sized = sized.parts | "Renumber" >> SizeSplits(job, fitted)
        parts, sizes = sized
        sampled_out = beam.pvalue.AsIter(parts | "Sampled out" >> beam.Map(_sampled_out))

        export: BegunExport | None = parts | BeginExport(job, fitted, function) if exports(plan) else None
        fits = export.fitted if export else fitted
        encoding = EncodeParts(job, fits, sizes) if function is None else ApplyFunction(job, fits, sizes, function)
        encoded: Encoded = parts | encoding
        shuffled: Shuffled = encoded.runs | ShuffleRecords(job, sizes)
        written = shuffled.buckets | CompressShards(job, sizes, encoded.kinds, shuffled.sharding)
        if export:
            additions.append(export.order | FinishExport(job, written))
        additions += [
            rows.totals | "Row counts" >> beam.Map(row_counts, sampled_out),
            fitted | WriteMetadata(job, encoded.kinds),
            written,
        ]
        return additions | beam.Flatten() | DescribeDataset(job, encoded.observed, parts) | Publish(job)


def _sampled_out(part: AssignedPart) -> int:
    return part.rows - sum(part.counts)
