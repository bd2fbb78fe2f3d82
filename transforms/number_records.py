"""Counts each split, and tells each part where its records come in it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
import numpy as np

from featmill.transforms.gather import Gather
from featmill.transforms.job import Job
from featmill.transforms.parts import Part


@dataclass(frozen=True)
class SplitSizes:
    rows: dict[str, int]
    records: dict[str, int]


class NumberRecords(beam.PTransform):
    """Gives `parts` with their `first_records`, and the `sizes` of the splits. A split with no rows is an error."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def expand(self, parts: beam.PCollection[Part]) -> Any:
        results = parts | Gather() | "Count" >> beam.FlatMap(_count, self.job).with_outputs("sizes", main="parts")
        return {"parts": results.parts | beam.Reshuffle(), "sizes": results.sizes}


def _count(parts: list[Part], job: Job) -> Iterator[Any]:
    splits = job.plan.splits
    ordered, so_far = [], np.zeros(len(splits.names), np.int64)
    for part in sorted(parts, key=lambda part: part.index):
        ordered.append(replace(part, first_records=tuple(so_far.tolist())))
        so_far += part.counts
    counts = dict(zip(splits.names, so_far.tolist(), strict=True))
    splits.require_rows(counts)
    yield beam.pvalue.TaggedOutput("sizes", SplitSizes(counts, counts))
    yield from ordered
