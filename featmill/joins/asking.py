"""The input's side of a join: the keys that a batch asks for, and how their matches become its columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.columns.rows import Column, Problems
from featmill.columns.sources import InputColumn, Source
from featmill.errors import show
from featmill.joins.keys import Cells, KeyReading, whole_key
from featmill.readers.base import RawBatch
from featmill.readers.batch_cuts import cut_batch, taken_bytes
from featmill.rounds.base import Added
from featmill.rounds.typed_batch import TypedBatch, with_cells
from featmill.values.arrays import (
    flags,
    is_list,
    leaf_rows,
    leaves,
    list_lengths,
    make_lists,
    null_where,
    rows_with,
    whole,
    with_leaves,
)
from featmill.values.convert import Conventions, convert
from featmill.values.fractions import as_timestamps
from featmill.values.kinds import Kind
from featmill.values.text_values import Bad, marking
from featmill.values.typed import usual_form

# What a join adds to one batch at most. A batch that would get more is divided.
_ADDED_BYTES = 64 << 20
# How a table's times travel, since none of Arrow's timestamps holds both all years and nanoseconds.
FULL_TIME = pa.struct([("seconds", pa.int64()), ("nanoseconds", pa.int64())])


@dataclass(frozen=True)
class KeyPart:
    """One column of a key.

    Attributes:
        name, own: what the spec calls it, and what the table does.
        source: the input's values, which may be lists.
        nanoseconds: the parts of a second that belong to a derived time.
        is_only_key: no feature or filter reads the column, so the join must reject a row whose key is unreadable.
        whole_seconds: a time with a part of a second is unreadable, since the serving graph could not tell it.
    """

    name: str
    own: str
    source: Source
    reading: KeyReading
    nanoseconds: Source | None = None
    is_only_key: bool = False
    whole_seconds: bool = False

    def columns(self) -> list[Column]:
        """Returns the columns to read. Where words are keys too, the text comes first, and so is what is looked at."""
        as_text = [Column(self.name, Kind("string", self.source.kind.shape))] if self.reading.is_inferred else []
        return [*as_text, *(self.nanoseconds or self.source).columns()]

    def read(self, batch: TypedBatch) -> tuple[pa.Array, Bad]:
        """Returns each row's key or list of keys, and the rows that the join must reject."""
        cells, conventions = self._cells(batch)
        lists, bad = None, {}
        if self.source.kind.shape:
            lists = usual_form(whole(cells))
            if not is_list(lists):  # JSON text, whose numbers have a point.
                converted = convert(lists, Kind("string", (None,)), conventions)
                lists, bad = converted.values, converted.bad
                conventions = replace(conventions, decimal=".", grouped=False)
            cells = lists.flatten()
        keys, of_items = self.reading.read(cells, conventions)
        if not self.is_only_key:
            bad, of_items = {}, {}
        of_items = of_items | self.fractions(keys)
        if lists is None:
            return keys, of_items
        keys = make_lists(keys, list_lengths(lists), lists)
        return keys, bad | {reason: rows_with(keys, mask) for reason, mask in of_items.items()}

    def fractions(self, keys: pa.Array) -> Bad:
        """Returns the keys that `whole_seconds` forbids."""
        if not self.whole_seconds:
            return {}
        reason = "a time with a part of a second, which `serving: embed` can't compare"
        return marking(reason, flags(pc.invert(pc.ends_with(keys, ",0"))))

    def _cells(self, batch: TypedBatch) -> tuple[Cells, Conventions]:
        if isinstance(self.source, InputColumn):
            return batch.cells(self.columns()[0]), batch.raw.conventions.of(self.source.name)
        values = batch.evaluate(self.source, self.name, Problems(len(batch)))
        if self.nanoseconds:
            values = as_timestamps(values, batch.evaluate(self.nanoseconds, self.name, Problems(len(batch))))
        elif self.source.kind.type == "timestamp":
            values = with_leaves(values, leaves(values).cast(pa.timestamp("s")))
        return values, Conventions()


@dataclass(frozen=True)
class Asked:
    """The keys of one batch.

    Attributes:
        keys: each key once, so that a frequent one costs no more than a rare one.
        indices: for each row, its key's index in `keys`, or a list of them. Null where the key is missing or bad.
        bad: the rows that the join must reject, by the reason.
    """

    batch: RawBatch
    keys: pa.Array
    indices: pa.Array
    bad: Bad

    @classmethod
    def of(cls, batch: TypedBatch, parts: Sequence[KeyPart]) -> Self:
        values: dict[str, pa.Array] = {}
        bad: Bad = {}
        for part in parts:
            values[part.name], unreadable = part.read(batch)
            advice = "`input.types` can give the key another type"
            bad |= {f"the join's key {show(part.name)} is {why}; {advice}": mask for why, mask in unreadable.items()}
        if not (lists := [keys for keys in values.values() if is_list(keys)]):
            encoded = whole_key(list(values.values())).dictionary_encode()
            return cls(batch.raw, encoded.dictionary, encoded.indices, bad)

        is_missing = np.logical_or.reduce([flags(keys.is_null()) for keys in lists])
        differs = np.logical_or.reduce([list_lengths(keys) != list_lengths(lists[0]) for keys in lists])
        bad |= marking("the lists in the join's key differ in length", differs & ~is_missing)
        outline = null_where(lists[0], is_missing | differs)
        items = [
            leaves(null_where(keys, is_missing | differs)) if is_list(keys) else keys.take(leaf_rows(outline))
            for keys in values.values()
        ]
        encoded = whole_key(items).dictionary_encode()
        return cls(batch.raw, encoded.dictionary, with_leaves(outline, encoded.indices), bad)

    def first_rows(self) -> np.ndarray:
        """Returns, for each of `keys`, the first row that has it."""
        items = pc.index_in(pa.array(np.arange(len(self.keys), dtype=np.int32)), leaves(self.indices))
        return leaf_rows(self.indices)[items.to_numpy()]

    def with_matches(
        self, matched: np.ndarray, values: Mapping[str, pa.Array], conventions: Mapping[str, Conventions]
    ) -> Iterator[Added]:
        """Yields the batch with the table's columns, and counts its keys, missing ones included, and their matches.

        Args:
            matched: the indices of those `keys` that have a match.
            values: each column's value for each of those, and last the one for any other key.
        """
        of_keys = np.full(len(self.keys), len(matched), np.int32)
        of_keys[matched] = np.arange(len(matched))
        of_items = pa.array(of_keys).take(leaves(self.indices))
        counts = {"keys": len(of_items), "matched": pc.less(of_items, len(matched)).true_count}
        sizes = taken_bytes(values.values(), of_items)
        if is_list(self.indices):
            sizes = np.bincount(leaf_rows(self.indices), np.broadcast_to(sizes, len(of_items)), len(self.indices))
            of_items = of_items.fill_null(len(matched))
        rows = with_leaves(self.indices, of_items)
        for place, part in cut_batch(self.batch, sizes, _ADDED_BYTES):
            cells = {name: _cells(column, rows[place]) for name, column in values.items()}
            yield Added(with_cells(part, cells, conventions), {} if place.start else counts)


def _cells(column: pa.Array, rows: pa.Array) -> pa.Array:
    """Returns the column's values at each of `rows`, or at each list of them."""
    cells = with_leaves(rows, column.take(leaves(rows)))
    if (times := leaves(cells)).type == FULL_TIME:
        return with_leaves(cells, as_timestamps(*times.flatten()))
    return cells
