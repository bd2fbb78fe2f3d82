"""Cuts a raw batch into smaller ones, so that every file's rows are still tallied once."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from featmill.readers.base import RawBatch
from featmill.values.arrays import offsets_of
from featmill.values.extents import PerRow, bounded_slices, measure


def cut_batch(batch: RawBatch, sizes: PerRow, limit: float) -> Iterator[tuple[slice, RawBatch]]:
    """Parts of the batch whose rows' `sizes` add up to about `limit` at most, each with its place in the batch."""
    slices = bounded_slices(sizes, len(batch), limit)
    for rows in slices:
        yield rows, batch if len(slices) == 1 else _part(batch, rows.start, rows.stop)


def taken_bytes(columns: Iterable[pa.Array], rows: pa.Array) -> PerRow:
    """For each of `rows`, the bytes that taking that row from all the columns would copy."""
    return sum((measure(pa.DictionaryArray.from_arrays(rows, column, safe=False)).bytes for column in columns), 0.0)


def _part(batch: RawBatch, start: int, stop: int) -> RawBatch:
    """A file with no rows is tallied with the part that it lies in, and its empty rows only once."""
    tallies, is_last = [], stop == len(batch)
    edges = offsets_of(np.array([tally.rows for tally in batch.tallies], np.int64))
    for tally, (first, end) in zip(batch.tallies, pairwise(edges), strict=True):
        begins_here = start <= first < stop or (is_last and first == stop)
        rows = max(0, int(min(end, stop) - max(first, start)))
        if rows or begins_here:
            tallies.append(replace(tally, rows=rows, empty_rows=tally.empty_rows if begins_here else 0))
    return replace(batch, cells=batch.cells[start:stop], places=batch.places[start:stop], tallies=tuple(tallies))
