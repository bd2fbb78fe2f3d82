"""Decides each row's split."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np

from featmill.splitting.base import LocalRule, RankedRule
from featmill.splitting.by_number import ByNumber
from featmill.splitting.keys import show_key
from featmill.splitting.ranks import Census
from featmill.staging.additions import Addition
from featmill.staging.blocks import Group
from featmill.staging.job import Job
from featmill.staging.parts import AssignedPart, NumberedPart
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.stage import Stage
from featmill.transforms.reading.number_rows import Totals
from featmill.transforms.splitting.rank_rows import RankedRows, RankRows, open_ranks, ranked_rule


@dataclass(frozen=True)
class _ShortGroups:
    """How many groups that miss a split have their first row in one part, and the key and size of one."""

    part: int
    groups: int
    example: str
    rows: int


class AssignedParts(NamedTuple):
    """The `additions` are what the manifest says of the splitting, and its warnings."""

    parts: beam.PCollection[AssignedPart]
    additions: beam.PCollection[Addition]


class SplitParts(Stage):
    """Gives each row its split, by the spec's rule or by the split that its file was given for."""

    def __init__(self, job: Job, totals: beam.PCollection[Totals]) -> None:
        super().__init__(job)
        self.totals = totals

    def expand(self, parts: beam.PCollection[NumberedPart]) -> AssignedParts:
        job, totals = self.job, beam.pvalue.AsSingleton(self.totals)
        if not isinstance(job.plan.splits.divider, RankedRule):
            warnings = parts.pipeline | "No warnings" >> beam.Create([]).with_output_types(Addition)
            return AssignedParts(parts | "Assign" >> beam.Map(_assign, job, totals), warnings)
        given, divided = parts | "Divided or not" >> beam.Partition(_is_divided, 2, job)
        ranked: RankedRows = divided | RankRows(job)
        placed = ranked.answers | "Place" >> beam.FlatMap(
            _place, job, beam.pvalue.AsSingleton(ranked.census)
        ).with_outputs("short", main="parts")
        warnings = placed.short | Gather() | "Warn" >> beam.Map(_warn, job)
        as_given = given | "Assign" >> beam.Map(_assign, job, totals)
        return AssignedParts((as_given, placed.parts) | beam.Flatten(), warnings)


def _is_divided(part: NumberedPart, _: int, job: Job) -> int:
    return int(job.plan.splits.divides(part.given_split))


def _assign(part: NumberedPart, job: Job, totals: Totals) -> AssignedPart:
    splits = job.plan.splits
    rule = splits.divider if splits.divides(part.given_split) else None
    if isinstance(rule, LocalRule):
        return part.assigned(job, rule.assign(part.load_keys(job)))
    if isinstance(rule, ByNumber):
        numbers = np.arange(part.rows) + part.first_in_given_split
        return part.assigned(job, rule.assign(numbers, totals.accepted[part.given_split]))
    return part.assigned(job, np.full(part.rows, splits.names.index(part.given_split)))


def _place(answered: Group, job: Job, census: Census) -> Iterator[Any]:
    rule = ranked_rule(job)
    part, ranks = open_ranks(answered, job)
    placed = rule.assign(ranks, job.cache.get("split rule", lambda: rule.prepare(census)))
    yield part.assigned(job, placed.assignment)
    firsts = np.flatnonzero(placed.short & (ranks.rank == 0))
    if len(firsts):
        rows = part.load_keys(job)
        example = show_key([key.values(rows) for key in rule.groups], firsts[0])
        yield beam.pvalue.TaggedOutput(
            "short", _ShortGroups(part.index, len(firsts), example, int(ranks.size[firsts[0]]))
        )


def _warn(short: list[_ShortGroups], job: Job) -> Addition:
    if not short:
        return Addition()
    first, groups = min(short, key=lambda found: found.part), sum(found.groups for found in short)
    return Addition(warnings=(ranked_rule(job).short_warning(groups, first.example, first.rows),), topic="split")
