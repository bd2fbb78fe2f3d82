"""Reads a unit of work as batches that are bounded in bytes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from featmill.files import Files
from featmill.readers.base import Block, FileTally, InputFile, Piece, RawBatch, Reader, Wanted
from featmill.readers.table import reader_for
from featmill.readers.units import WorkUnit
from featmill.spec.inputs import ReaderOptions

FILE_COLUMN = "_file"


@dataclass(frozen=True)
class _Placed:
    piece: Piece
    block: Block
    first_record: int

    def joins(self, other: "_Placed") -> bool:
        same_spelling = self.piece.layout.conventions == other.piece.layout.conventions
        return same_spelling and self.block.cells.schema == other.block.cells.schema

    @property
    def rows(self) -> int:
        return len(self.block.cells)


@dataclass(frozen=True)
class InputReader:
    """Reads the wanted columns of any of an input's files."""

    files: Files
    options: ReaderOptions
    wanted: Wanted

    def reader(self, file: InputFile) -> Reader:
        in_file = {name: kinds for name, kinds in self.wanted.items() if name != FILE_COLUMN}
        return reader_for(file.path, self.files, self.options, in_file)

    def whole(self, file: InputFile) -> Piece:
        layout = self.reader(file).inspect(file)
        return Piece(file, layout, layout.data_start)

    def batches(self, unit: WorkUnit, batch_bytes: int) -> Iterator[RawBatch]:
        """Every file is in the tallies of some batch, even one with no rows."""
        pieces = [unit.piece] if unit.piece else map(self.whole, unit.files)
        waiting: list[_Placed] = []
        size = 0
        for placed in self._blocks(pieces):
            if waiting and (size >= batch_bytes or not placed.joins(waiting[0])):
                yield self._joined(waiting)
                waiting, size = [], 0
            waiting.append(placed)
            size += placed.block.cells.get_total_buffer_size()
        yield self._joined(waiting)

    def _blocks(self, pieces: Iterable[Piece]) -> Iterator[_Placed]:
        for piece in pieces:
            reader, record, any_block = self.reader(piece.file), 1, False
            for block in reader.read(piece):
                yield _Placed(piece, block, record)
                record, any_block = record + len(block.cells), True
            if not any_block:
                yield _Placed(piece, Block(pa.table(dict.fromkeys(reader.wanted, pa.array([], pa.string())))), record)

    def _joined(self, blocks: list[_Placed]) -> RawBatch:
        tallies: list[FileTally] = []
        for one in blocks:
            if not tallies or tallies[-1].file != one.piece.file:
                tallies.append(FileTally(one.piece.file, one.piece.layout.settings, 0, 0))
            last = tallies[-1]
            tallies[-1] = replace(last, rows=last.rows + one.rows, empty_rows=last.empty_rows + one.block.empty_rows)
        file_of = np.repeat(np.arange(len(tallies), dtype=np.int32), [tally.rows for tally in tallies])
        places = {
            "path": pa.DictionaryArray.from_arrays(file_of, [tally.file.path for tally in tallies]),
            "record": np.concatenate([np.arange(one.rows) + one.first_record for one in blocks]),
            "raw": pa.chunked_array([_or_nulls(one.block.raw, one.rows, pa.large_binary()) for one in blocks]),
            "broken": pa.chunked_array([_or_nulls(one.block.broken, one.rows, pa.string()) for one in blocks]),
        }
        columns = dict(zip(blocks[0].block.cells.column_names, _stacked(blocks).columns, strict=True))
        if FILE_COLUMN in self.wanted:
            columns[FILE_COLUMN] = pa.array([tally.file.name for tally in tallies]).take(file_of)
        return RawBatch(pa.table(columns), pa.table(places), blocks[0].piece.layout.conventions, tuple(tallies))


def _stacked(blocks: list[_Placed]) -> pa.Table:
    return pa.concat_tables([one.block.cells for one in blocks])


def _or_nulls(values: pa.Array | None, count: int, type: pa.DataType) -> pa.Array:
    return pa.nulls(count, type) if values is None else values.cast(type)
