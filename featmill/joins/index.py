"""Finds the matches of keys among entries in memory: all of a small table's, or one range of a large one's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import BadData
from featmill.joins.keys import whole_key
from featmill.joins.table import JoinedTable
from featmill.readers.batch_cuts import taken_bytes
from featmill.values.arrays import flags, make_lists, numbers, offsets_of, whole
from featmill.values.extents import bounded_slices

# With `many`, the most matches that a row may get. Each batch that has the key is sent all of them.
MAX_MATCHES = 100_000
KEY_INDEX = "index of the key"
Place = Callable[[int], str]


@dataclass(frozen=True, eq=False)
class Index:
    """Each distinct key with its values, which with `many` are lists.

    Attributes:
        firsts: the key's columns, and for each key its first row in those.
        overfull: for each key with over `MAX_MATCHES`, by its row here, the error for a batch that asks for it.
    """

    keys: pa.Array
    values: pa.Table
    firsts: tuple[pa.Table, np.ndarray]
    overfull: dict[int, str]

    @classmethod
    def of(cls, table: JoinedTable, entries: pa.Table, place: Place) -> Self:
        """Takes entries in the table's order, and where each is. Raises `DataError` for a key that must not repeat."""
        keys = keys_of(table, entries)
        has_key = np.flatnonzero(flags(keys.is_valid()))
        encoded, values = keys.drop_null().dictionary_encode(), entries.select(table.value_names)
        codes, parts = numbers(encoded.indices), entries.select(table.key_names)
        if not table.join.many:
            for repeat in np.flatnonzero(codes != np.arange(len(codes)))[:1]:
                raise _repeated(table, entries, place, has_key[repeat], has_key[codes[repeat]])
            return cls(encoded.dictionary, values.take(has_key).combine_chunks(), (parts, has_key), {})
        rows, lengths = has_key[np.argsort(codes, kind="stable")], np.bincount(codes)
        lists = pa.table({name: make_lists(whole(values[name].take(rows)), lengths) for name in values.column_names})
        firsts = rows[offsets_of(lengths)[:-1]]
        overfull = np.flatnonzero(lengths > MAX_MATCHES).tolist()
        errors = {key: too_many(table, entries, place, firsts[key]) for key in overfull}
        return cls(encoded.dictionary, lists, (parts, firsts), errors)

    def matches(self, keys: pa.Array, limit: float = np.inf) -> Iterator[pa.Table]:
        """Yields the values of those keys that have any, with their `KEY_INDEX`, about `limit` bytes at a time."""
        found = pc.index_in(keys, self.keys)
        indices, rows = np.flatnonzero(flags(found.is_valid())), found.drop_null()
        for row in np.intersect1d(list(self.overfull), rows)[:1] if self.overfull else ():
            raise BadData(self.overfull[row])
        sizes = 0.0 if limit == np.inf else taken_bytes(map(whole, self.values.columns), rows)
        for some in bounded_slices(sizes, len(rows), limit):
            yield self.values.take(rows[some]).append_column(KEY_INDEX, pa.array(indices[some]))


def keys_of(table: JoinedTable, entries: pa.Table) -> pa.Array:
    """Returns each entry's whole key, null where it has none."""
    return whole_key([whole(entries[name]) for name in table.key_names])


def too_many(table: JoinedTable, entries: pa.Table, place: Place, row: int) -> str:
    """Returns the message for the key of this entry."""
    found = f"{place(row)}: over {MAX_MATCHES:,} rows have this row's key ({_shown(table, entries, row)})"
    advice = "Add a column to `key`, list the key in the join's `missing_in` if it is a placeholder, or use a window."
    return f"{found}, which is the most that `many` gives to a row. {advice}"


def _repeated(table: JoinedTable, entries: pa.Table, place: Place, row: int, earlier: int) -> BadData:
    found = f"{place(row)} repeats the key of {place(earlier)} ({_shown(table, entries, row)})"
    advice = "Remove one, add a column to `key`, compare keys as text by `input.types`, or set `many: true`."
    return BadData(f"{found}. A joined table has one row for each key. {advice}")


def _shown(table: JoinedTable, entries: pa.Table, row: int) -> str:
    parts = zip(table.key, table.key_names, strict=True)
    return ", ".join(f"{part.own} = {part.reading.shown(entries[name][row])}" for part, name in parts)
