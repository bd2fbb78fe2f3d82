"""Counts each split, and tells each part where its records come in it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np

from featmill.errors import BadData, counted, show
from featmill.plan.execution import count_records
from featmill.staging.job import Job
from featmill.staging.parts import AssignedPart, PlacedPart, SplitSizes
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.stage import Stage
from featmill.transforms.fitting.fit_parts import Fitted, load_fits

# A part, and how many records it makes in each split.
_Counted = tuple[AssignedPart, tuple[int, ...]]


class SizedSplits(NamedTuple):
    """`sizes` has one element."""

    parts: beam.PCollection[PlacedPart]
    sizes: beam.PCollection[SplitSizes]


class SizeSplits(Stage):
    """Fails if a split has no rows. Counts one record for each row, unless it has the fits to count expansions with."""

    def __init__(self, job: Job, fitted: beam.PCollection[Fitted] | None = None) -> None:
        super().__init__(job)
        self.fitted = fitted

    def expand(self, parts: beam.PCollection[AssignedPart]) -> SizedSplits:
        if self.fitted is not None and self.job.plan.expanding:
            counted = parts | "Count records" >> beam.Map(_count_expansions, self.job, beam.pvalue.AsList(self.fitted))
        else:
            counted = parts | "Count records" >> beam.Map(_count_rows)
        results = counted | Gather() | "Place" >> beam.FlatMap(_place, self.job).with_outputs("sizes", main="parts")
        return SizedSplits(results.parts | beam.Reshuffle(), results.sizes)


def _count_rows(part: AssignedPart) -> _Counted:
    return part, part.counts


def _count_expansions(part: AssignedPart, job: Job, fitted: list[Fitted]) -> _Counted:
    records, assignment = count_records(job.plan, part.load(job), load_fits(job, fitted)), part.load_assignment()
    return part, tuple(int(records[assignment == split].sum()) for split in range(len(part.counts)))


def _place(parts: list[_Counted], job: Job) -> Iterator[Any]:
    names = job.plan.splits.names
    ordered, rows, records = [], np.zeros(len(names), np.int64), np.zeros(len(names), np.int64)
    for part, record_counts in sorted(parts, key=lambda pair: pair[0].index):
        ordered.append(part.placed(tuple(records.tolist())))
        rows += part.counts
        records += record_counts
    counts = job.plan.splits.require_rows(dict(zip(names, rows.tolist(), strict=True)))
    sizes = SplitSizes(counts, {name: int(records[names.index(name)]) for name in counts})
    for name in counts:
        if not sizes.records[name]:
            found = f"The split {show(name)} gets no records: its {counted(sizes.rows[name], 'row')} make none"
            raise BadData(f"{found}. Keep more of their tokens, or give the split more rows.")
    yield beam.pvalue.TaggedOutput("sizes", sizes)
    yield from ordered
