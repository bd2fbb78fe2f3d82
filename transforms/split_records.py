"""Decides each row's split."""

from dataclasses import replace

import apache_beam as beam
import numpy as np

from featmill.splitting.by_number import split_by_number
from featmill.transforms.job import Job
from featmill.transforms.number_rows import Totals
from featmill.transforms.parts import LEFT_OUT, Part


class SplitRecords(beam.PTransform):
    """Gives the parts with their `assignment` and `counts`."""

    def __init__(self, job: Job, totals: beam.PCollection[Totals]) -> None:
        super().__init__()
        self.job = job
        self.totals = totals

    def expand(self, parts: beam.PCollection[Part]) -> beam.PCollection[Part]:
        return parts | "Assign" >> beam.Map(_assign, self.job, beam.pvalue.AsSingleton(self.totals))


def _assign(part: Part, job: Job, totals: Totals) -> Part:
    splits = job.plan.splits
    if splits.rule is None or not splits.divides(part.given_split):
        return assigned(part, job, np.full(part.rows, splits.names.index(part.given_split)))
    numbers = np.arange(part.rows) + part.first_in_given_split
    rows = totals.accepted[part.given_split]
    return assigned(part, job, split_by_number(splits.rule, numbers, rows, job.plan.spec.seed))


def assigned(part: Part, job: Job, assignment: np.ndarray) -> Part:
    counts = np.bincount(assignment[assignment != LEFT_OUT], minlength=len(job.plan.splits.names))
    path = job.stage("splits", [assignment.astype(np.int16).tobytes()])
    return replace(part, assignment=path, counts=tuple(counts.tolist()))
