"""One pass: every part's entries go to their ranges, are answered there, and the answers return to their parts."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from featmill.errors import show
from featmill.readers.base import RawBatch
from featmill.rounds.base import POSITION, ExchangedRound, Range
from featmill.rounds.passes import Counts, Pass, counts_of
from featmill.rounds.typed_batch import PART_BITS
from featmill.staging.blocks import Group
from featmill.staging.job import Job
from featmill.staging.parcels import ParcelOrder, empty_parcel, opened, parcel
from featmill.staging.raw_parts import IndexedPart, RawPart, indexed
from featmill.staging.stager import StagedTable, read_value
from featmill.staging.watched_files import watching
from featmill.staging.worker_processes import heavy
from featmill.transforms.exchange.exchange_rows import ExchangeRows, SortedTables
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.stage import Stage

# Takes the job, a batch with what the pass has added, its given split, its order and its counts.
Finish = Callable[[Job, RawBatch, str, tuple[int, ...], Counts], Iterator[Any]]
# Gives a pass from the job, so that only its name has to travel.
FindPass = Callable[[Job], Pass]

_INPUT, _TABLE = "input", "table"
_PART_MASK = (1 << PART_BITS) - 1


@dataclass(frozen=True)
class _Sent:
    """The staged entries of one part for one round. `sample` is staged with an empty table of their schema."""

    round: str
    side: str
    part: int
    entries: StagedTable
    sample: str
    ledger: str


@dataclass(frozen=True)
class _Layout:
    """What every range of a round must know. It is staged, and its path is the name of the round's ranges.

    Attributes:
        ledger: the path of the list of all the pass's parts.
        empty: a table with no entries, for each side that there is.
    """

    round: str
    ledger: str
    borders: Any
    empty: dict[str, pa.Table]


@dataclass(frozen=True)
class _Waiting:
    """A staged range, and the path of first its outline and then its surroundings."""

    layout: str
    index: int
    sides: str
    note: str


@dataclass(frozen=True)
class _Answered:
    answers: StagedTable
    counts: Counts


class Regrouped(NamedTuple):
    """`results` are those of `finish`. `counts` are the figures that came with answers."""

    results: beam.PCollection[Any]
    counts: beam.PCollection[Counts]


class Regroup(Stage):
    """Takes the raw parts of the input and of all tables, and calls `finish` for each batch that the pass gives."""

    def __init__(self, job: Job, find: FindPass, finish: Finish) -> None:
        super().__init__(job)
        self.find = find
        self.finish = finish

    def expand(self, parts: beam.PCollection[RawPart]) -> Regrouped:
        job, find = self.job, self.find
        listed = (
            parts
            | "Parts" >> Gather()
            | "Index" >> beam.FlatMap(_index, job, find).with_outputs("ledger", main="parts")
        )
        ranges = (
            listed.parts
            | "Spread parts" >> beam.Reshuffle()
            | "Send" >> beam.FlatMap(_send, job, find)
            | "Samples" >> Gather()
            | "Borders" >> beam.FlatMap(_borders, job, find)
            | "Spread entries" >> beam.Reshuffle()
            | "Cut" >> beam.FlatMap(_cut, job, find)
            | "Cuts" >> Gather()
            | "By round" >> beam.FlatMap(_by_round)
            | "To ranges" >> ExchangeRows(job)
            | "Answer" >> beam.FlatMap(_answer_or_outline, job, find).with_outputs("waiting", main="answered")
        )
        late = (
            ranges.waiting
            | "Outlines" >> Gather()
            | "Survey" >> beam.FlatMap(_survey, job, find)
            | "Spread ranges" >> beam.Reshuffle()
            | "Answer surveyed" >> beam.FlatMap(_answer_surveyed, job, find)
        )
        returning = (
            (listed.ledger, ranges.answered, late)
            | beam.Flatten()
            | "Answers" >> Gather()
            | "Address" >> beam.FlatMap(_address, job).with_outputs("counts", main="answers")
        )
        results = (
            returning.answers | "To parts" >> ExchangeRows(job) | "Add" >> beam.FlatMap(_add, job, find, self.finish)
        )
        return Regrouped(results, returning.counts)


def _round(job: Job, find: FindPass, name: str) -> ExchangedRound[Any]:
    return next(one for one in find(job).exchanged if one.name == name)


def _shared(job: Job, path: str) -> Any:
    """Returns a staged value that many calls in one process need."""
    return job.cache.get(path, partial(read_value, path))


def _index(parts: list[RawPart], job: Job, find: FindPass) -> Iterator[Any]:
    of_other_passes = job.plan.rounds.tables.keys() - {one.name for one in find(job).exchanged}
    listed = list(indexed(job, (part for part in parts if part.origin not in of_other_passes)))
    ledger = job.stager.write_value("rounds", listed)
    yield beam.pvalue.TaggedOutput("ledger", ledger)
    yield from ((ledger, part) for part in listed)


@heavy
def _send(listed: tuple[str, IndexedPart], job: Job, find: FindPass) -> Iterator[_Sent]:
    ledger, part = listed
    origin, side = part.part.origin, _TABLE if part.is_of_table else _INPUT
    with watching(job) as files:
        batch = part.typed(job, part.with_true_records(), files)
        for one in find(job).exchanged:
            if one.name == origin if part.is_of_table else job.plan.rounds.runs_on(one, origin):
                entries = one.send_table(batch) if part.is_of_table else one.send(batch)
                sample = one.sample(entries, job.tuning.bucket_bytes), entries.schema.empty_table()
                staged = job.stager.write_table("rounds", entries), job.stager.write_value("rounds", sample)
                yield _Sent(one.name, side, part.index, *staged, ledger)


def _borders(all_sent: list[_Sent], job: Job, find: FindPass) -> Iterator[tuple[str, _Sent]]:
    by_round = defaultdict(list)
    for sent in sorted(all_sent, key=lambda sent: sent.part):
        by_round[sent.round].append(sent)
    for name, its_sent in by_round.items():
        samples, empty = zip(*(read_value(sent.sample) for sent in its_sent), strict=True)
        borders = _round(job, find, name).borders(list(samples), job.tuning.bucket_bytes)
        sides = dict(zip((sent.side for sent in its_sent), empty, strict=True))
        layout = job.stager.write_value("rounds", _Layout(name, its_sent[0].ledger, borders, sides))
        yield from ((layout, sent) for sent in its_sent)


@heavy
def _cut(to_cut: tuple[str, _Sent], job: Job, find: FindPass) -> Iterator[tuple[str, int, StagedTable]]:
    """Yields the layout's path, the last range that the entries reach, and the entries in the order of their ranges."""
    layout, sent = to_cut
    pieces = list(_round(job, find, sent.round).cut(sent.entries.load(), _shared(job, layout).borders))
    if pieces:
        ranges = np.repeat([index for index, _ in pieces], [len(entries) for _, entries in pieces])
        entries = pa.concat_tables([entries for _, entries in pieces])
        yield layout, int(ranges.max()), job.stager.write_table("rounds", parcel(sent.side, sent.part, ranges, entries))


def _by_round(cuts: list[tuple[str, int, StagedTable]]) -> Iterator[SortedTables]:
    for layout in {layout for layout, _, _ in cuts}:
        its_cuts = [cut for cut in cuts if cut[0] == layout]
        yield SortedTables(
            layout, [table for _, _, table in its_cuts], ParcelOrder(max(cut[1] for cut in its_cuts) + 1)
        )


def _range(job: Job, layout: _Layout, index: int, received: dict[str, pa.Table]) -> Range[Any]:
    sides = layout.empty | received
    return Range(index, layout.borders, sides[_INPUT], sides.get(_TABLE), partial(_place, job, layout.ledger))


def _place(job: Job, ledger: str, position: int) -> str:
    part: IndexedPart = _shared(job, ledger)[position & _PART_MASK]
    batch = part.typed(job, part.with_true_records())
    row = int(batch.rows_at(np.array([position]))[0])
    is_given = not part.part.tallies  # The rows of a PCollection have no file, and their records mean nothing.
    return f"the row {show(str(batch.raw.places['raw'][row].as_py()))}" if is_given else batch.rows.place(row)


@heavy
def _answer_or_outline(received: Group, job: Job, find: FindPass) -> Iterator[Any]:
    (path, index, _), blocks = received
    layout, sides = _shared(job, path), opened(blocks)
    one, entries = _round(job, find, layout.round), _range(job, layout, index, sides)
    if one.needs_survey(layout.borders):
        staged = (job.stager.write_value("rounds", value) for value in (sides, one.outline(entries)))
        yield beam.pvalue.TaggedOutput("waiting", _Waiting(path, index, *staged))
    else:
        yield from _answer(job, one, entries)


def _survey(waiting: list[_Waiting], job: Job, find: FindPass) -> Iterator[_Waiting]:
    for path in {one.layout for one in waiting}:
        layout = _shared(job, path)
        ranges = {one.index: one for one in waiting if one.layout == path}
        outlines = (read_value(ranges[index].note) for index in sorted(ranges))
        for index, surroundings in _round(job, find, layout.round).survey(outlines, layout.borders):
            if index in ranges:
                yield replace(ranges[index], note=job.stager.write_value("rounds", surroundings))


@heavy
def _answer_surveyed(waiting: _Waiting, job: Job, find: FindPass) -> Iterator[_Answered]:
    layout = _shared(job, waiting.layout)
    entries = _range(job, layout, waiting.index, read_value(waiting.sides))
    yield from _answer(job, _round(job, find, layout.round), replace(entries, surroundings=read_value(waiting.note)))


def _answer(job: Job, one: ExchangedRound[Any], entries: Range[Any]) -> Iterator[_Answered]:
    for answers, counts in one.answer(entries):
        addressed = parcel(one.name, entries.index, answers[POSITION].to_numpy() & _PART_MASK, answers)
        yield _Answered(job.stager.write_table("rounds", addressed), counts_of(one, counts))


def _address(gathered: list[str | _Answered], job: Job) -> Iterator[Any]:
    """Takes the ledger's path and all answers. A part that gets no answer must come through all the same."""
    ledger = next(one for one in gathered if isinstance(one, str))
    answered = [one for one in gathered if isinstance(one, _Answered)]
    parts = sum(not part.is_of_table for part in _shared(job, ledger))
    tables = [job.stager.write_table("rounds", empty_parcel(parts)), *(one.answers for one in answered)]
    yield SortedTables(ledger, tables, ParcelOrder(parts))
    yield beam.pvalue.TaggedOutput("counts", sum((one.counts for one in answered), Counts()))


@heavy
def _add(received: Group, job: Job, find: FindPass, finish: Finish) -> Iterator[Any]:
    (ledger, index, _), blocks = received
    listed: IndexedPart = _shared(job, ledger)[index]
    part, in_pass = listed.part, find(job)
    with watching(job) as files:
        typed = partial(listed.typed, job, files=files)
        batches = job.plan.rounds.apply([*in_pass.exchanged, *in_pass.local], part.load(), typed, opened(blocks))
        for at, (batch, counts) in enumerate(batches):
            yield from finish(job, batch, part.origin, (*part.order, at), counts if at else counts + part.counts)
