"""The join of a small table, which every worker reads once and holds."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import DataError
from featmill.joins.asking import FULL_TIME, Asked
from featmill.joins.base import JoinRound
from featmill.joins.index import KEY_INDEX, Index
from featmill.joins.table import JoinedTable, place
from featmill.readers.base import FileTally
from featmill.readers.limits import MAX_EXPANDED_BYTES, mebibytes
from featmill.rounds.base import Added, LocalRound
from featmill.rounds.table_facts import table_facts
from featmill.rounds.typed_batch import TypedBatch
from featmill.storage.base import Files
from featmill.values.arrays import leaves, offsets_of, with_leaves
from featmill.values.convert import Conventions


@dataclass(frozen=True)
class Loaded:
    """A whole table, how it spells each column, and what the manifest says of its files."""

    index: Index
    spelling: dict[str, Conventions]
    facts: list[dict[str, Any]]


class SmallJoin(JoinRound, LocalRound):
    def __init__(self, joined: JoinedTable, index: int, label: str) -> None:
        super().__init__(joined, index, label)
        self._lock = threading.Lock()
        self._loaded: Loaded | None = None

    def apply(self, batch: TypedBatch) -> Iterator[Added]:
        loaded, asked = self.loaded(batch.rows.files), Asked.of(batch, self.joined.key)
        (matches,) = loaded.index.matches(asked.keys)
        return asked.with_matches(matches[KEY_INDEX].to_numpy(), self.joined.with_no_match(matches), loaded.spelling)

    def embedded(self, files: Files) -> tuple[pa.Table, pa.Table]:
        """Returns the keys and the columns for the serving graph, with times as seconds.

        The columns have two more rows: the value for an unknown key, and that for a missing one.
        """
        index = self.loaded(files).index
        keys = index.firsts[0].take(index.firsts[1])
        for at, part in enumerate(self.joined.key):
            if part.whole_seconds:
                seconds = pc.utf8_slice_codeunits(keys.column(at), 0, -len(",0")).cast(pa.int64())
                keys = keys.set_column(at, keys.column_names[at], seconds)
        columns = {}
        for name, values in self.joined.with_no_match(index.values).items():
            if leaves(values).type == FULL_TIME:
                values = with_leaves(values, leaves(values).flatten()[0])
            columns[name] = pa.concat_arrays([values, pa.nulls(1, values.type)])
        return keys, pa.table(columns)

    def loaded(self, files: Files) -> Loaded:
        """Returns the table, which is read on first use. Raises `DataError` for a bad row or a repeated key."""
        with self._lock:
            self._loaded = self._loaded or self._load(files)
            return self._loaded

    def _load(self, files: Files) -> Loaded:
        tallies, with_rows, size = list[FileTally](), [], 0
        for batch in self._read(files):
            if (size := size + batch.cells.nbytes) > MAX_EXPANDED_BYTES:
                found = f"the joined columns are over {mebibytes(MAX_EXPANDED_BYTES)}, the most that a worker holds"
                raise DataError(f"{batch.tallies[0].file.path}: {found}. Only a build can join a table of this size.")
            tallies += batch.tallies
            if len(batch):
                with_rows.append((self.joined.entries(batch), batch.places.select(["path", "record"])))
                if len(with_rows) == 1:
                    spelling = self._spelling(batch)
        facts = table_facts(self.name, tallies)
        entries, places = zip(*with_rows, strict=True)
        starts = offsets_of(np.array(list(map(len, places))))

        def place_of(row: int) -> str:
            at = int(np.searchsorted(starts, row, side="right")) - 1
            return place(places[at], row - starts[at])

        return Loaded(Index.of(self.joined, pa.concat_tables(entries), place_of), spelling, facts)
