"""Ranks the rows of all parts within their groups. `featmill.splitting.ranks` has the method."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np

from featmill.splitting.base import RankedRule
from featmill.splitting.ranks import Census, Outline, Range, Ranks, Surroundings, Tally, range_borders, survey
from featmill.staging.blocks import Block, Group, Key, pack, unpack
from featmill.staging.job import Job
from featmill.staging.parts import NumberedPart
from featmill.staging.stager import read_value
from featmill.staging.worker_processes import heavy
from featmill.transforms.exchange.exchange import Exchange
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.stage import Stage

# Sorting and answering take about 150 bytes a row, so a range takes a few times the memory of a bucket of records.
_BUCKET_BYTES_FOR_EACH_ROW = 32


@dataclass(frozen=True)
class _Tallied:
    """A part and its staged `Tally`. It travels with each of its blocks, which saves a join on the way back."""

    part: NumberedPart
    path: str

    def load(self) -> Tally:
        return read_value(self.path)


@dataclass(frozen=True)
class _Sorted:
    """A staged `Range`, with the part and the length of each block that it was made of."""

    index: int
    path: str
    outline: Outline


class RankedRows(NamedTuple):
    """`answers` has for each part an element that `open_ranks` takes. `census` has one, which counts the groups."""

    answers: beam.PCollection[Group]
    census: beam.PCollection[Census]


class RankRows(Stage):
    """Sorts the rows' keys by range, and sends each row's rank back to its part."""

    def expand(self, parts: beam.PCollection[NumberedPart]) -> RankedRows:
        job = self.job
        tallied = parts | "Tally" >> beam.FlatMap(_tally, job).with_outputs("samples", main="parts")
        borders = tallied.samples | "Samples" >> Gather() | "Borders" >> beam.Map(range_borders, _range_rows(job))
        surveyed = (
            tallied.parts
            | "To ranges" >> Exchange(job, _send, beam.pvalue.AsSingleton(borders))
            | "Sort" >> beam.Map(_sort, job)
            | "Outlines" >> Gather()
            | "Survey" >> beam.FlatMap(_survey).with_outputs("census", main="ranges")
        )
        answers = surveyed.ranges | "Spread ranges" >> beam.Reshuffle() | "To parts" >> Exchange(job, _answer)
        return RankedRows(answers, surveyed.census)


def ranked_rule(job: Job) -> RankedRule:
    rule = job.plan.splits.divider
    if not isinstance(rule, RankedRule):
        raise TypeError(f"{type(rule).__name__} ranks no rows.")
    return rule


def open_ranks(answered: Group) -> tuple[NumberedPart, Ranks]:
    blocks = sorted(map(unpack, answered[1]), key=lambda block: block[0])
    tallied = blocks[0][1]
    return tallied.part, tallied.load().ranks(answers for _, _, answers in blocks)


def _range_rows(job: Job) -> int:
    return max(1, job.tuning.bucket_bytes // _BUCKET_BYTES_FOR_EACH_ROW)


def _tally(part: NumberedPart, job: Job) -> Iterator[Any]:
    rows = part.load_keys(job)
    tally = Tally.of(*ranked_rule(job).sort_keys(rows))
    yield _Tallied(part, job.stager.write_value("ranks", tally))
    yield beam.pvalue.TaggedOutput("samples", tally.sample(rows.tickets(), _range_rows(job)))


@heavy
def _send(tallied: _Tallied, job: Job, borders: np.ndarray) -> Iterator[tuple[Key, Block]]:
    shares = tallied.load().cut(borders)
    yield from pack(job, ((("range", index, 0), (tallied, keys, counts)) for index, keys, counts in shares))


def _sort(received: Group, job: Job) -> _Sorted:
    (_, index, _), blocks = received
    in_order = sorted(map(unpack, blocks), key=lambda block: block[0].part.index)
    senders, keys, counts = map(list, zip(*in_order, strict=True))
    merged = Range.of(keys, counts)
    path = job.stager.write_value("ranks", (merged, senders, list(map(len, keys))))
    return _Sorted(index, path, merged.outline())


def _survey(unordered: list[_Sorted]) -> Iterator[Any]:
    ranges = sorted(unordered, key=lambda staged: staged.index)
    surroundings, census = survey([staged.outline for staged in ranges])
    yield beam.pvalue.TaggedOutput("census", census)
    yield from zip(ranges, surroundings, strict=True)


@heavy
def _answer(surveyed: tuple[_Sorted, Surroundings], job: Job) -> Iterator[tuple[Key, Block]]:
    staged, around = surveyed
    merged, senders, lengths = read_value(staged.path)
    shares = zip(senders, np.split(merged.answers(around), np.cumsum(lengths)[:-1]), strict=True)
    yield from pack(
        job, ((("part", sender.part.index, 0), (staged.index, sender, answers)) for sender, answers in shares)
    )
