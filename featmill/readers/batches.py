"""Gathers blocks into raw batches of bounded size, in which each row has its place and each file its tally."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from featmill.readers.base import FILE_COLUMN, Block, FileTally, Piece, RawBatch, table_of
from featmill.values.convert import Conventions

# The least that a row counts for, whatever its cells: later stages hold several arrays with an entry for each row.
LEAST_ROW_BYTES = 128


def raw_batches(
    pieces: Iterable[tuple[Piece, Iterable[Block]]], batch_bytes: int, with_file_column: bool
) -> Iterator[RawBatch]:
    """Yields the pieces' rows in order. A batch ends at `batch_bytes`, and where the types or the spelling change."""
    builder = _BatchBuilder()
    for piece, blocks in pieces:
        record = 1
        for block in blocks:
            if builder.blocks and (builder.size >= batch_bytes or not builder.accepts(piece, block)):
                yield builder.build(with_file_column)
                builder = _BatchBuilder()
            builder.add(piece, block, record)
            record += len(block.cells)
    yield builder.build(with_file_column)


class _BatchBuilder:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.size = 0
        self._conventions = Conventions()
        self._records: list[np.ndarray] = []
        self._tallies: list[FileTally] = []

    def accepts(self, piece: Piece, block: Block) -> bool:
        return piece.layout.conventions == self._conventions and block.cells.schema == self.blocks[0].cells.schema

    def add(self, piece: Piece, block: Block, first_record: int) -> None:
        layout, cells, rows = piece.layout, block.cells, len(block.cells)
        self.blocks.append(block)
        self._conventions = layout.conventions
        self._records.append(np.arange(first_record, first_record + rows))
        raw_bytes = 0 if block.raw is None else block.raw.get_total_buffer_size()
        self.size += max(cells.get_total_buffer_size(), raw_bytes, LEAST_ROW_BYTES * rows)
        absent = frozenset([*layout.absent, *(name for name in layout.unseen if cells[name].null_count == rows)])
        tally = FileTally(
            piece.file, layout.settings, rows, block.empty_rows, absent, block.footer, block.similar_columns
        )
        if self._tallies and self._tallies[-1].file == piece.file:
            tally = _merged(self._tallies.pop(), tally)
        self._tallies.append(tally)

    def build(self, with_file_column: bool) -> RawBatch:
        blocks, tallies = self.blocks, self._tallies
        file_of_row = np.repeat(np.arange(len(tallies), dtype=np.int32), [tally.rows for tally in tallies])
        places = {
            "path": pa.DictionaryArray.from_arrays(file_of_row, [tally.file.path for tally in tallies]),
            "record": np.concatenate(self._records),
            "raw": pa.chunked_array([_or_nulls(block.raw, len(block.cells), pa.large_binary()) for block in blocks]),
            "broken": pa.chunked_array([_or_nulls(block.broken, len(block.cells), pa.string()) for block in blocks]),
        }
        stacked = pa.concat_tables([block.cells for block in blocks])
        columns = dict(zip(stacked.column_names, stacked.columns, strict=True))
        if with_file_column:
            columns[FILE_COLUMN] = pa.array([tally.file.name for tally in tallies]).take(file_of_row)
        return RawBatch(table_of(columns, len(file_of_row)), pa.table(places), self._conventions, tuple(tallies))


def _merged(first: FileTally, second: FileTally) -> FileTally:
    return replace(
        first,
        rows=first.rows + second.rows,
        empty_rows=first.empty_rows + second.empty_rows,
        absent=first.absent & second.absent,
        footer=first.footer + second.footer,
        similar_columns=first.similar_columns | second.similar_columns,
    )


def _or_nulls(values: pa.Array | None, count: int, type: pa.DataType) -> pa.Array:
    return pa.nulls(count, type) if values is None else values.cast(type)
