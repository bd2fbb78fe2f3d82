"""Numbers the rows of a PCollection by a hash of their values, so that rounds break ties alike in every run."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from featmill.columns.rows import Column
from featmill.plan.content_order import row_hashes
from featmill.plan.plan import Plan
from featmill.readers.given_rows import SPLIT
from featmill.rounds.base import POSITION, Added, Answers, Range
from featmill.rounds.hashed import HASH, HashedRound
from featmill.rounds.typed_batch import TypedBatch, with_numbers
from featmill.values.arrays import whole

_NUMBER = "number"


class GivenOrder(HashedRound):
    """Rows with one hash are equal in all that the build reads, so their order among themselves can't show."""

    name = "order"
    where = ("input",)
    may_cut = False

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def columns(self) -> list[Column]:
        given = self._plan.rounds.gives
        return [column for column in self._plan.columns_read(SPLIT) if column.name not in given]

    def send(self, batch: TypedBatch) -> pa.Table:
        values = {"broken": whole(batch.raw.places["broken"])}
        for column in self.columns():
            if column.is_media:
                values[column.key] = whole(batch.raw.cells[column.name])
                continue
            is_bad = np.logical_or.reduce([np.zeros(len(batch), bool), *(fault.mask for fault in batch.read(column))])
            values |= {column.key: batch.rows.arrays[column.key], f"bad {column.key}": pa.array(is_bad)}
        return pa.table({HASH: row_hashes(values, list(values), len(batch), 0), POSITION: batch.positions})

    def needs_survey(self, borders: int) -> bool:
        return borders > 1

    def outline(self, entries: Range[int]) -> tuple[int, int]:
        return entries.index, len(entries.of_input)

    def survey(self, outlines: Iterable[tuple[int, int]], borders: int) -> Iterator[tuple[int, int]]:
        earlier = 0
        for index, rows in outlines:
            yield index, earlier
            earlier += rows

    def answer(self, entries: Range[int]) -> Iterator[Answers]:
        positions = entries.of_input[POSITION].take(np.argsort(entries.of_input[HASH].to_numpy()))
        yield Answers(pa.table({POSITION: positions, _NUMBER: np.arange(len(positions)) + (entries.surroundings or 0)}))

    def add(self, batch: TypedBatch, answers: pa.Table | None) -> Iterator[Added]:
        numbers = np.zeros(len(batch), np.int64)
        if answers is not None:
            numbers[batch.rows_at(answers[POSITION].to_numpy())] = answers[_NUMBER].to_numpy()
        yield Added(with_numbers(batch.raw, numbers))
