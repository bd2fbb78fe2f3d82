"""Counts each split, and tells each part where its records come in it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
import numpy as np

from featmill.errors import DataError, counted, show
from featmill.staging.job import Job
from featmill.staging.parts import Part, SplitSizes
from featmill.transforms.exchange.gather import Gather


class SizeSplits(beam.PTransform):
    """Gives `parts` with their `first_records`, and the `sizes` of the splits. A split with no rows is an error."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def expand(self, parts: beam.PCollection[Part]) -> Any:
        results = parts | Gather() | "Count" >> beam.FlatMap(_count, self.job).with_outputs("sizes", main="parts")
        return {"parts": results.parts | beam.Reshuffle(), "sizes": results.sizes}


def _count(parts: list[Part], job: Job) -> Iterator[Any]:
    names = job.plan.splits.names
    ordered, rows, records = [], np.zeros(len(names), np.int64), np.zeros(len(names), np.int64)
    for part in sorted(parts, key=lambda part: part.index):
        ordered.append(replace(part, first_records=tuple(records.tolist())))
        rows += part.counts
        records += part.record_counts or part.counts
    counts = job.plan.splits.require_rows(dict(zip(names, rows.tolist(), strict=True)))
    sizes = SplitSizes(counts, {name: int(records[names.index(name)]) for name in counts})
    for name in counts:
        if not sizes.records[name]:
            found = f"The split {show(name)} gets no records: its {counted(sizes.rows[name], 'row')} make none"
            raise DataError(f"{found}. Keep more of their tokens, or give the split more rows.")
    yield beam.pvalue.TaggedOutput("sizes", sizes)
    yield from ordered
