"""The join of a large table, whose entries meet the input's keys in ranges of their hashes.

A batch asks for each of its keys once, so a key that fills the input adds only one entry a batch to its range.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from featmill.errors import BadData
from featmill.joins.asking import Asked
from featmill.joins.base import JoinRound
from featmill.joins.index import KEY_INDEX, MAX_MATCHES, Index, keys_of, too_many
from featmill.joins.keys import key_hashes
from featmill.joins.table import JoinedTable
from featmill.rounds.base import POSITION, Added, Answers, ExchangedRound, Range
from featmill.rounds.hashed import HASH, hash_ranges, range_count
from featmill.rounds.typed_batch import TypedBatch
from featmill.values.arrays import whole
from featmill.values.convert import Conventions

_KEY = "key"
# The answers that a range holds at a time.
_ANSWER_BYTES = 64 << 20
# A guess at the length of a key that is a list, by which batches are kept small.
_ITEMS_IN_LIST = 16
# A batch of the table reports the keys that it has this often. Any other is a small part of the table at most.
_FREQUENT = 1000

# The bytes of a batch's entries, the hashes of its frequent keys, and how often it has each.
_Sample = tuple[int, np.ndarray, np.ndarray]


class Borders(NamedTuple):
    """The number of ranges, and the hashes of the table's keys that have too many rows to send."""

    ranges: int
    overfull: np.ndarray


class LargeJoin(JoinRound, ExchangedRound[Borders]):
    def __init__(self, joined: JoinedTable, index: int, label: str, match_bytes: int) -> None:
        super().__init__(joined, index, label)
        self.table = self.files
        self.answer_bytes = match_bytes * (_ITEMS_IN_LIST if joined.has_list_key else 1)
        self._spelled: dict[str, Conventions] | None = None

    def send(self, batch: TypedBatch) -> pa.Table:
        asked = Asked.of(batch, self.joined.key)
        where = {POSITION: batch.positions[asked.first_rows()], KEY_INDEX: np.arange(len(asked.keys), dtype=np.int32)}
        return pa.table({HASH: key_hashes(asked.keys), _KEY: asked.keys} | where)

    def send_table(self, batch: TypedBatch) -> pa.Table:
        entries = self.joined.entries(batch.raw).append_column(POSITION, pa.array(batch.positions))
        keys = keys_of(self.joined, entries)
        if not self.joined.join.many:  # Finds a key that repeats here before it can fill a range.
            Index.of(self.joined, entries, batch.rows.place)
        return entries.filter(keys.is_valid()).append_column(HASH, pa.array(key_hashes(keys.drop_null())))

    def sample(self, entries: pa.Table, range_bytes: int) -> _Sample:
        may_repeat = self.joined.join.many and _is_of_table(entries)
        hashes, counts = np.unique(entries[HASH].to_numpy()[: None if may_repeat else 0], return_counts=True)
        return entries.nbytes, hashes[counts >= _FREQUENT], counts[counts >= _FREQUENT]

    def borders(self, samples: list[_Sample], range_bytes: int) -> Borders:
        sizes, hashes, counts = zip(*samples, strict=True)
        frequent, which = np.unique(np.concatenate(hashes), return_inverse=True)
        totals = np.bincount(which, np.concatenate(counts), len(frequent))
        return Borders(range_count(sum(sizes), range_bytes), frequent[totals > MAX_MATCHES])

    def cut(self, entries: pa.Table, borders: Borders) -> Iterator[tuple[int, pa.Table]]:
        """Of an overfull key it sends only the first entry, which is enough for the error if a row asks for it."""
        if len(borders.overfull) and _is_of_table(entries):
            hashes = entries[HASH].to_numpy()
            is_sent = ~np.isin(hashes, borders.overfull)
            is_sent[np.unique(hashes, return_index=True)[1]] = True
            entries = entries.filter(is_sent)
        return hash_ranges(entries, borders.ranges)

    def answer(self, entries: Range[Borders]) -> Iterator[Answers]:
        assert entries.of_table is not None
        asks, of_table = entries.of_input, entries.of_table.sort_by(POSITION)

        def place(row: int) -> str:
            return entries.place(of_table[POSITION][row].as_py())

        overfull = entries.borders.overfull
        if len(overfull) and len(asked := np.intersect1d(overfull, asks[HASH])):
            raise BadData(too_many(self.joined, of_table, place, int(np.isin(of_table[HASH], asked).argmax())))
        for matches in Index.of(self.joined, of_table, place).matches(whole(asks[_KEY]), _ANSWER_BYTES):
            askers = asks.select([POSITION, KEY_INDEX]).take(matches[KEY_INDEX])
            columns = {name: matches[name] for name in self.joined.value_names}
            yield Answers(pa.table(columns | {name: askers[name] for name in askers.column_names}))

    def add(self, batch: TypedBatch, answers: pa.Table | None) -> Iterator[Added]:
        asked = Asked.of(batch, self.joined.key)
        if answers is None:
            (answers,) = Index.of(self.joined, self.joined.no_entries(), str).matches(asked.keys)
        if self._spelled is None:
            self._spelled = self._spelling(next(filter(len, self._read(batch.rows.files, batch_bytes=1))))
        return asked.with_matches(answers[KEY_INDEX].to_numpy(), self.joined.with_no_match(answers), self._spelled)


def _is_of_table(entries: pa.Table) -> bool:
    return KEY_INDEX not in entries.column_names
