"""Takes a few batches through all their rounds in one process, with nothing staged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from featmill.readers.base import RawBatch
from featmill.rounds.base import POSITION, ExchangedRound, Range
from featmill.rounds.passes import Pass, Rounds
from featmill.rounds.typed_batch import PART_BITS, TypedBatch
from featmill.storage.base import Files
from featmill.values.arrays import offsets_of

_PART_MASK = (1 << PART_BITS) - 1
_RANGE_BYTES = 1 << 30


@dataclass(frozen=True)
class InMemory:
    """`tables` has the batches of each of the rounds' tables, by the round's name."""

    rounds: Rounds
    given_split: str
    tables: Mapping[str, Sequence[RawBatch]]
    files: Files
    seed: int

    def apply(self, batches: Sequence[RawBatch]) -> list[RawBatch]:
        """Returns the same rows in the same order, with what all the rounds add."""
        for each in (Pass(local=self.rounds.first), *self.rounds.passes):
            due = [one for one in each.exchanged if self.rounds.runs_on(one, self.given_split)]
            answers, added = {one.name: self._answers(one, batches) for one in due}, []
            for index, (batch, typed) in enumerate(zip(batches, self._numbering(batches), strict=True)):
                own = {name: of_part for name, found in answers.items() if len(of_part := _of_part(found, index))}
                added += [part for part, _ in self.rounds.apply([*each.exchanged, *each.local], batch, typed, own)]
            batches = added
        return list(batches)

    def _numbering(self, batches: Sequence[RawBatch], of_table: Sequence[RawBatch] = ()) -> list[partial[TypedBatch]]:
        """Returns for each batch a function that types it, and gives its rows their positions."""
        firsts = offsets_of(np.array([len(batch) for batch in (*batches, *of_table)])).tolist()
        splits = [self.given_split] * len(batches) + [""] * len(of_table)
        return [
            partial(TypedBatch, files=self.files, given_split=split, seed=self.seed, part=at, first_number=firsts[at])
            for at, split in enumerate(splits)
        ]

    def _answers(self, one: ExchangedRound[Any], batches: Sequence[RawBatch]) -> pa.Table:
        """Answers all entries as one range, which gives what any borders would."""
        table = self.tables.get(one.name, ())
        parts = [typed(batch) for typed, batch in zip(self._numbering(batches, table), (*batches, *table), strict=True)]
        sent, of_table = list(map(one.send, parts[: len(batches)])), list(map(one.send_table, parts[len(batches) :]))

        def place(position: int) -> str:
            part = parts[position & _PART_MASK]
            return part.rows.place(int(part.rows_at(np.array([position]))[0]))

        borders = one.borders([one.sample(entries, _RANGE_BYTES) for entries in (*sent, *of_table)], _RANGE_BYTES)
        entries = Range(0, borders, pa.concat_tables(sent), pa.concat_tables(of_table) if table else None, place)
        answers = [found.rows for found in one.answer(entries)]
        return pa.concat_tables(answers) if answers else pa.table({POSITION: np.zeros(0, np.int64)})


def _of_part(answers: pa.Table, index: int) -> pa.Table:
    return answers.filter(answers[POSITION].to_numpy() & _PART_MASK == index)
