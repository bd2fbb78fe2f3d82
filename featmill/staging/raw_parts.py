"""A raw part is a staged batch that has not been validated yet, because it waits for a round's answers."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import pyarrow.compute as pc

from featmill.readers.base import FileTally, RawBatch
from featmill.rounds.passes import Counts
from featmill.rounds.typed_batch import TypedBatch
from featmill.staging.job import Job
from featmill.staging.stager import read_value
from featmill.storage.base import Files
from featmill.storage.files import FILES


@dataclass(frozen=True)
class RawPart:
    """
    Attributes:
        order: sorts the parts as their rows are in the input, or in their table.
        origin: the split that its files were given for, or the name of the round whose table they are.
        counts: the figures of the rounds that it has been through.
    """

    order: tuple[int, ...]
    origin: str
    path: str
    rows: int
    tallies: tuple[FileTally, ...]
    counts: Counts

    @classmethod
    def of(cls, job: Job, batch: RawBatch, origin: str, order: tuple[int, ...], counts: Counts) -> Self:
        path = job.stager.write_value("raw", replace(batch, tallies=()))
        return cls(order, origin, path, len(batch), batch.tallies, counts)

    def load(self) -> RawBatch:
        return replace(read_value(self.path), tallies=self.tallies)


@dataclass(frozen=True)
class IndexedPart:
    """A raw part among all others.

    Attributes:
        first_number: the rows of all earlier parts.
        record_offset: the rows of its file that lie before its piece.
    """

    part: RawPart
    is_of_table: bool
    index: int
    first_number: int
    record_offset: int

    def typed(self, job: Job, batch: RawBatch, files: Files = FILES) -> TypedBatch:
        given_split = "" if self.is_of_table else self.part.origin
        return TypedBatch(batch, files, given_split, job.plan.spec.seed, self.index, self.first_number)

    def with_true_records(self) -> RawBatch:
        """Returns its batch for a message: with records that count from the start of the file, not of the piece."""
        batch = self.part.load()
        records = pc.add(batch.places["record"], self.record_offset)
        places = batch.places.set_column(batch.places.column_names.index("record"), "record", records)
        return replace(batch, places=places)


def indexed(job: Job, parts: Iterable[RawPart]) -> Iterator[IndexedPart]:
    """Yields the input's parts in order, and then those of each table."""
    tables = job.plan.rounds.tables

    def table_of(part: RawPart) -> str:
        return part.origin if part.origin in tables else ""

    read: Counter[tuple[str, int]] = Counter()
    unit, offset, number = None, 0, 0
    for index, part in enumerate(sorted(parts, key=lambda part: (table_of(part), part.order, part.path))):
        table = table_of(part)
        if (table, part.order[:2]) != unit:
            unit, offset = (table, part.order[:2]), read[table, part.order[0]]
        yield IndexedPart(part, bool(table), index, number, offset)
        number += part.rows
        for tally in part.tallies:
            read[table, tally.file.index] += tally.rows
