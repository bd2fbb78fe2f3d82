"""Warns of splits that are far from their sizes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import apache_beam as beam
import numpy as np

from featmill.splitting.balance import far_from_size, imbalance_warning, largest_keys
from featmill.splitting.base import Rule
from featmill.staging.additions import Addition
from featmill.staging.job import Job
from featmill.staging.parts import AssignedPart
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.stage import Stage


@dataclass(frozen=True)
class _Suspect:
    """A part of a build whose splits, with these `rows`, are far from their sizes."""

    part: AssignedPart
    rows: dict[str, int]


@dataclass(frozen=True)
class _Keys:
    largest: Counter[str]
    rows: dict[str, int]


class CheckBalance(Stage):
    """For a rule that keeps keys together. It reads the keys again only if there is something to explain."""

    def expand(self, parts: beam.PCollection[AssignedPart]) -> beam.PCollection[Addition]:
        return (
            parts
            | "Parts" >> Gather()
            | "Compare" >> beam.FlatMap(_suspects, self.job)
            | beam.Reshuffle()
            | "Largest keys" >> beam.Map(_largest_keys, self.job)
            | "Keys" >> Gather()
            | "Warn" >> beam.FlatMap(_warn, self.job)
        )


def _suspects(parts: list[AssignedPart], job: Job) -> Iterator[_Suspect]:
    splits = job.plan.splits
    divided = [part for part in parts if splits.divides(part.given_split)]
    if divided:
        rows = dict(zip(splits.names, np.sum([part.counts for part in divided], axis=0).tolist(), strict=True))
        if far_from_size(_rule(job), rows):
            yield from (_Suspect(part, rows) for part in divided)


def _largest_keys(suspect: _Suspect, job: Job) -> _Keys:
    return _Keys(largest_keys(_rule(job).kept_together, suspect.part.load_keys(job)), suspect.rows)


def _warn(of_parts: list[_Keys], job: Job) -> Iterator[Addition]:
    largest: Counter[str] = Counter()
    for keys in of_parts:
        largest.update(keys.largest)
    if largest:
        yield Addition(warnings=(imbalance_warning(_rule(job), of_parts[0].rows, largest),), topic="split")


def _rule(job: Job) -> Rule:
    if job.plan.splits.divider is None:
        raise TypeError("The spec has no split rule.")
    return job.plan.splits.divider
