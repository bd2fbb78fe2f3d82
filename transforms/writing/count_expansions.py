"""Counts the records of each part, for a spec that makes several of a row."""

from dataclasses import replace

import apache_beam as beam

from featmill.plan.execution import count_records
from featmill.staging.job import Job
from featmill.staging.parts import Part
from featmill.transforms.fitting.fit_parts import Fitted, load_fits


class CountExpansions(beam.PTransform):
    """Gives the parts with their `record_counts`. A record's place in the shuffle depends on how many there are."""

    def __init__(self, job: Job, fitted: beam.PCollection[Fitted]) -> None:
        super().__init__()
        self.job = job
        self.fitted = fitted

    def expand(self, parts: beam.PCollection[Part]) -> beam.PCollection[Part]:
        return parts | "Count" >> beam.Map(_count, self.job, beam.pvalue.AsList(self.fitted))


def _count(part: Part, job: Job, fitted: list[Fitted]) -> Part:
    counts, assignment = count_records(job.plan, part.load(job), load_fits(job, fitted)), part.load_assignment()
    return replace(
        part, record_counts=tuple(int(counts[assignment == split].sum()) for split in range(len(part.counts)))
    )
