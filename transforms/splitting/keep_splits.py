"""Splits the rows of a build with `fitted`, so that none which the earlier build trained on is held out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow.compute as pc

from featmill.columns.rows import PATH
from featmill.plan.earlier import EarlierBuild
from featmill.plan.moved_rows import is_same_rule, require_same_rows, require_same_rule, require_train_kept
from featmill.readers.listing.units import list_files
from featmill.splitting.earlier_rows import (
    Placement,
    Round,
    find_old_files,
    manifest_section,
    place_files,
    rounds_of,
)
from featmill.splitting.plan import DIVIDED
from featmill.staging.additions import Addition
from featmill.staging.job import Job
from featmill.staging.parts import AssignedPart
from featmill.storage.files import FILES
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.stage import Stage
from featmill.transforms.splitting.split_parts import AssignedParts
from featmill.values.arrays import numbers

_UNSEEN_COPIES = (
    "None of the input's files is one that the earlier build divided, so its rows were split as new ones. If they "
    "repeat rows that it trained on, those may now be held out: split both builds by `group_by` or by `cutoffs`."
)


@dataclass(frozen=True)
class _Stretch:
    """Rows of one file that follow each other in a part, and how many of them the rule gave to each split."""

    path: str
    counts: tuple[int, ...]


@dataclass(frozen=True)
class _Placed:
    """Rows of a part that are the `rows` rows from `first` on of a file with this placement."""

    placement: Placement
    first: int
    rows: int


class KeepSplits(Stage):
    """Takes the parts as the rule divided them. Puts old rows back where they were, or fails if it can't."""

    def expand(self, parts: beam.PCollection[AssignedPart]) -> AssignedParts:
        reviewed = (
            parts
            | "Find files" >> beam.Map(_stretches, self.job)
            | Gather()
            | "Review" >> beam.FlatMap(_review, self.job).with_outputs("additions", main="parts")
        )
        placed = reviewed.parts | beam.Reshuffle() | "Place" >> beam.Map(_place, self.job)
        return AssignedParts(placed, reviewed.additions)


def _stretches(part: AssignedPart, job: Job) -> tuple[AssignedPart, list[_Stretch]]:
    if part.given_split != DIVIDED:
        return part, []
    paths = pc.dictionary_encode(part.load_keys(job).arrays[PATH])
    files, assignment = numbers(paths.indices), part.load_assignment()
    starts = np.flatnonzero(np.diff(files, prepend=-1))
    stretches = []
    for start, splits in zip(starts, np.split(assignment, starts[1:]), strict=True):
        counts = np.bincount(splits, minlength=len(job.plan.splits.names))
        stretches.append(_Stretch(paths[start].as_py(), tuple(counts.tolist())))
    return part, stretches


def _review(unordered: list[tuple[AssignedPart, list[_Stretch]]], job: Job) -> Iterator[Any]:
    found = sorted(unordered, key=lambda pair: pair[0].index)
    placements, addition = _decide(job, [stretch for _, stretches in found for stretch in stretches])
    yield beam.pvalue.TaggedOutput("additions", addition)
    seen: Counter[str] = Counter()
    for part, stretches in found:
        placed = []
        for stretch in stretches if placements else ():
            placed.append(_Placed(placements[stretch.path], seen[stretch.path], sum(stretch.counts)))
            seen[stretch.path] += sum(stretch.counts)
        yield part, placed


def _decide(job: Job, stretches: list[_Stretch]) -> tuple[dict[str, Placement], Addition]:
    """Each file's placement, or none where the rule's own choice stands; and what the manifest says of it."""
    plan, split, earlier = job.plan, job.plan.splits.rule, EarlierBuild.of(job.plan.spec, FILES)
    if split is None or earlier is None:
        raise TypeError("The spec has no `fitted`, or no rule.")
    old_rule = earlier.plan.splits.divider
    rounds = rounds_of(earlier.manifest, old_rule.names if old_rule else [DIVIDED])
    files = (
        [file for file in list_files(plan.spec, job.files) if file.split == DIVIDED] if plan.spec.input.files else []
    )
    rows: Counter[str] = Counter()
    for stretch in stretches:
        rows[stretch.path] += sum(stretch.counts)
    paths = find_old_files(rounds, files, rows, FILES)
    if paths:
        require_same_rule(plan, earlier.plan)
    warnings = (_UNSEEN_COPIES,) if split.moves_rows and not paths else ()
    if split.moves_rows and not split.stratify_by and files:
        if not is_same_rule(split, earlier.plan.splits.rule) or earlier.plan.spec.seed != plan.spec.seed:
            rounds = []
        rounds, placements = place_files(rounds, files, paths, rows, split)
        return placements, Addition(manifest=manifest_section(rounds), warnings=warnings, topic="split")
    if paths and split.stratify_by:
        require_same_rows(rounds, files, paths, rows)
    elif paths and split.goes_by_rank:
        _require_train_kept(job, rounds[-1], set(paths.values()), stretches)
    return {}, Addition(warnings=warnings, topic="split")


def _require_train_kept(job: Job, round: Round, old_paths: set[str], stretches: list[_Stretch]) -> None:
    old_rows: Counter[str] = Counter()
    new_rows: Counter[str] = Counter()
    for stretch in stretches:
        rows = old_rows if stretch.path in old_paths else new_rows
        rows.update(dict(zip(job.plan.splits.names, stretch.counts, strict=True)))
    require_train_kept(round.counts.get("train", 0), old_rows, new_rows)


def _place(reviewed: tuple[AssignedPart, list[_Placed]], job: Job) -> AssignedPart:
    part, placed = reviewed
    if not placed:
        return part
    seed = job.plan.spec.seed
    splits = [rows.placement.assign(np.arange(rows.rows) + rows.first, seed) for rows in placed]
    return part.assigned(job, np.concatenate(splits))
