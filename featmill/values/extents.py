"""How much each row of a column holds, and where to cut rows so that no batch holds too much."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values.arrays import is_list, list_lengths, numbers, offsets_of

# A number for each row, or one that serves for all of them.
PerRow = np.ndarray | float

# Where no text is longer, every row counts as the longest, which saves an array for each column of short tokens.
_SHORT_TEXT_BYTES = 32
_VALUE_BYTES = 8
_TEXT_ARRAYS = (pa.StringArray, pa.BinaryArray, pa.LargeStringArray, pa.LargeBinaryArray)


@dataclass(frozen=True, eq=False)
class Extent:
    """
    Attributes:
        items: for each depth of list, the row's items at that depth. The last counts its single values.
        text: the bytes of the row's text, with a dictionary's entries counted as often as they are used.
    """

    items: tuple[PerRow, ...] = ()
    text: PerRow = 0.0

    @property
    def values(self) -> PerRow:
        return self.items[-1] if self.items else 1.0

    @property
    def bytes(self) -> PerRow:
        return _VALUE_BYTES * self.values + self.text


def measure(column: pa.Array | pa.ChunkedArray) -> Extent:
    """The extent of each row of a column of any Arrow type."""
    if isinstance(column, pa.ChunkedArray):
        return _measure_chunks(column)
    if isinstance(column, pa.ExtensionArray):
        return measure(column.storage)
    if isinstance(column, pa.DictionaryArray):
        return _measure_dictionary(column)
    if isinstance(column, _TEXT_ARRAYS):
        lengths = pc.binary_length(column)
        longest = pc.max(lengths).as_py() or 0
        return Extent(text=float(longest) if longest <= _SHORT_TEXT_BYTES else numbers(lengths).astype(float))
    if isinstance(column, pa.MapArray):
        return measure(pa.ListArray.from_arrays(column.offsets, column.values))
    if is_list(column) or isinstance(column, pa.ListViewArray | pa.LargeListViewArray):
        lengths, inner = list_lengths(column), measure(column.flatten())
        return Extent(tuple(_sums(count, lengths) for count in (1.0, *inner.items)), _sums(inner.text, lengths))
    if isinstance(column, pa.StructArray):
        return Extent(text=sum((measure(field).bytes for field in column.flatten()), 0.0))
    if pa.types.is_primitive(column.type):
        return Extent()
    return Extent(text=column.nbytes / max(len(column), 1))


def _sums(of_items: PerRow, lengths: np.ndarray) -> PerRow:
    """Adds up the items of each list."""
    if isinstance(of_items, np.ndarray):
        return np.diff(np.append(0, np.cumsum(of_items))[offsets_of(lengths)])
    return lengths * of_items if of_items else 0.0


def _measure_dictionary(column: pa.DictionaryArray) -> Extent:
    entries = measure(column.dictionary)

    def of_rows(of_entries: PerRow) -> PerRow:
        if not isinstance(of_entries, np.ndarray) or not len(of_entries):
            return float(np.max(of_entries, initial=0))
        return numbers(pa.array(of_entries).take(column.indices))

    return Extent(tuple(map(of_rows, entries.items)), of_rows(entries.text))


def _measure_chunks(column: pa.ChunkedArray) -> Extent:
    """Joining the chunks would copy them."""
    extents = [measure(chunk) for chunk in column.chunks] or [Extent()]

    def joined(*of_chunks: PerRow) -> PerRow:
        if not any(isinstance(amount, np.ndarray) for amount in of_chunks):
            return max(map(float, of_chunks))
        pairs = zip(of_chunks, column.chunks, strict=True)
        return np.concatenate([np.broadcast_to(amount, len(chunk)) for amount, chunk in pairs])

    items = map(joined, *(extent.items for extent in extents))
    return Extent(tuple(items), joined(*(extent.text for extent in extents)))


def bounded_slices(sizes: PerRow, rows: int, limit: float) -> list[slice]:
    """Runs of rows of about equal size, each at most `limit` and one more row. There is one even for no rows."""
    sizes = np.broadcast_to(sizes, rows)
    total = float(sizes.sum())
    if total <= limit:
        return [slice(0, rows)]
    runs = (np.cumsum(sizes) - sizes) // (total / np.ceil(total / limit))
    starts = np.flatnonzero(np.diff(runs)) + 1
    return [slice(start, stop) for start, stop in pairwise([0, *starts.tolist(), rows])]
