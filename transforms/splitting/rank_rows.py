"""Ranks the rows of all parts within their groups. `featmill.splitting.ranks` has the method."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import apache_beam as beam
import pyarrow as pa

from featmill.rounds.passes import Counts
from featmill.splitting.base import RankedRule
from featmill.splitting.ranks import Census, Ranking, Ranks, Tally
from featmill.staging.blocks import Group
from featmill.staging.job import Job
from featmill.staging.parts import NumberedPart
from featmill.staging.stager import read_value
from featmill.staging.worker_processes import heavy
from featmill.transforms.exchange.stage import Stage
from featmill.transforms.regrouping.regroup import Regroup, Work, open_answers

_RANKS = "ranks"


@dataclass(frozen=True)
class _Tallied:
    """A part and its staged `Tally`."""

    part: NumberedPart
    path: str

    def load(self) -> Tally:
        return read_value(self.path)


class RankedRows(NamedTuple):
    """`answers` has for each part an element that `open_ranks` takes. `census` has one, which counts the groups."""

    answers: beam.PCollection[Group]
    census: beam.PCollection[Census]


class RankRows(Stage):
    """Regroups the rows' sort keys, and sends each row's rank back to its part."""

    def expand(self, parts: beam.PCollection[NumberedPart]) -> RankedRows:
        answers, counts = parts | "Tally" >> beam.FlatMap(_tally, self.job) | Regroup(self.job, _RankWork())
        return RankedRows(answers, counts | "Census" >> beam.Map(_census))


def ranked_rule(job: Job) -> RankedRule:
    rule = job.plan.splits.divider
    if not isinstance(rule, RankedRule):
        raise TypeError(f"{type(rule).__name__} ranks no rows.")
    return rule


def open_ranks(answered: Group, job: Job) -> tuple[NumberedPart, Ranks]:
    tallied, answers = open_answers(answered, job)
    return tallied.part, tallied.load().ranks(answers[_RANKS])


class _RankWork(Work):
    def in_order(self, job: Job, parts: list[_Tallied]) -> tuple[list[_Tallied], list[_Tallied]]:
        return sorted(parts, key=lambda tallied: tallied.part.index), []

    def entries(self, job: Job, part: _Tallied, index: int) -> Iterator[tuple[str, pa.Table]]:
        yield _RANKS, part.load().entries(index)

    def regrouping(self, job: Job, name: str) -> Ranking:
        return Ranking()


@heavy
def _tally(part: NumberedPart, job: Job) -> Iterator[_Tallied]:
    tally = Tally.of(*ranked_rule(job).sort_keys(part.load_keys(job)))
    yield _Tallied(part, job.stager.write_value(_RANKS, tally))


def _census(counts: Counts) -> Census:
    return Census.of({figure: groups for (_, figure), groups in counts.items()})
