"""Reads the rows of an input's files, with the columns that their paths give, as batches that are bounded in bytes."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from featmill.readers.base import (
    Block,
    FileTally,
    InputFile,
    Layout,
    MissingColumnError,
    Piece,
    RawBatch,
    Reader,
    Wanted,
    loose_name,
    table_of,
)
from featmill.readers.formats.aligned import aligned_reader
from featmill.readers.listing.folders import folder_values
from featmill.readers.listing.units import WorkUnit
from featmill.readers.spelling.of_file import decide_spelling
from featmill.readers.table import reader_for
from featmill.spec.inputs import ReaderOptions
from featmill.storage.base import FileInfo, Files
from featmill.storage.streams import split_suffixes

FILE_COLUMN = "_file"
# The least that a row counts for, whatever its cells: later stages hold several arrays with an entry for each row.
_LEAST_ROW_BYTES = 128
_SMALL_FILE_BYTES = 1 << 20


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

    @property
    def absent(self) -> frozenset[str]:
        layout, cells = self.piece.layout, self.block.cells
        still_unseen = (name for name in layout.unseen if cells[name].null_count == len(cells))
        return frozenset([*layout.absent, *still_unseen])

    @property
    def size(self) -> int:
        raw = 0 if self.block.raw is None else self.block.raw.get_total_buffer_size()
        return max(self.block.cells.get_total_buffer_size(), raw, _LEAST_ROW_BYTES * self.rows)


class _LatestFile:
    """Stands in for the file system, and keeps a small file's bytes and blocks from its inspection to its reading."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self.turn_to(None)

    def turn_to(self, file: InputFile | None) -> None:
        self.path = file.path if file and file.size <= _SMALL_FILE_BYTES else None
        self._content: bytes | None = None
        self.blocks: list[Block] | None = None

    def match(self, pattern: str) -> list[FileInfo]:
        return self._files.match(pattern)

    def open(self, path: str) -> BinaryIO:
        if path != self.path:
            return self._files.open(path)
        if self._content is None:
            with self._files.open(path) as file:
                self._content = file.read()
        return io.BytesIO(self._content)


@dataclass(frozen=True)
class FileRows:
    """Reads the wanted columns of any of an input's files. With `allows_absent`, one that a file lacks is missing."""

    files: Files
    options: ReaderOptions
    wanted: Wanted
    allows_absent: bool = False

    @cached_property
    def _latest(self) -> _LatestFile:
        return _LatestFile(self.files)

    def reader(self, file: InputFile, leaving_out: Iterable[str] = ()) -> Reader:
        elsewhere = {FILE_COLUMN, *leaving_out}
        in_file = {name: kinds for name, kinds in self.wanted.items() if name not in elsewhere}
        if file.partners:
            return aligned_reader(file, self.files, self.options, in_file)
        return reader_for(file.path, self._latest, self.options, in_file)

    def whole(self, file: InputFile) -> Piece:
        """All of a file's rows, with everything decided that holds for them all."""
        self._latest.turn_to(file)
        in_folders = self._from_folders(file)
        layout = self._inspect(file, in_folders)
        own = set(map(loose_name, layout.columns)) if in_folders else set()
        if any(loose_name(key) in own for key in in_folders):  # A file's own column wins over a folder's.
            in_folders = {key: value for key, value in in_folders.items() if loose_name(key) not in own}
            layout = self._inspect(file, in_folders)
        layout = replace(layout, from_folders=in_folders)
        if file.delta:
            layout = replace(layout, settings=layout.settings | {"format": "delta", "version": file.delta.version})

        def read(some: Wanted) -> Iterator[pa.Table]:
            piece = Piece(file, layout, layout.data_start)
            if self._latest.path and layout.settings["format"] == "csv" and not split_suffixes(file.path)[1]:
                self._latest.blocks = list(self._read(piece))  # It is small also when parsed, so it is parsed once.
                return (block.cells for block in self._latest.blocks)
            return (block.cells for block in FileRows(self._latest, self.options, some)._read(piece))

        named = {name: kinds for name, kinds in self.wanted.items() if name != FILE_COLUMN}
        decided = decide_spelling(layout, read, named, self.options, file.path, self.reader(file).spells_numbers)
        return Piece(file, decided, layout.data_start)

    def _from_folders(self, file: InputFile) -> dict[str, str | None]:
        """The values that the file's place gives, under the spec's names where those differ only in case."""
        values = folder_values(file.path) | dict(file.delta.partition if file.delta else ())
        if not values:
            return {}
        by_loose_name = {loose_name(key): value for key, value in values.items()}
        wanted = (name for name in self.wanted if loose_name(name) in by_loose_name)
        return {name: by_loose_name[loose_name(name)] for name in wanted} | values

    def _inspect(self, file: InputFile, leaving_out: Iterable[str]) -> Layout:
        try:
            return self.reader(file, leaving_out).inspect(file)
        except MissingColumnError as error:
            if not self.allows_absent or file.partners:
                raise
            absent = (error.column, *error.others)
        return replace(self.reader(file, [*leaving_out, *absent]).inspect(file), absent=absent)

    def batches(self, unit: WorkUnit, batch_bytes: int) -> Iterator[RawBatch]:
        return self.batches_of([unit.piece] if unit.piece else map(self.whole, unit.files), batch_bytes)

    def batches_of(self, pieces: Iterable[Piece], batch_bytes: int) -> Iterator[RawBatch]:
        """Every file is in the tallies of some batch, even one with no rows."""
        waiting: list[_Placed] = []
        size = 0
        for placed in self._placed(pieces):
            if waiting and (size >= batch_bytes or not placed.joins(waiting[0])):
                yield self._joined(waiting)
                waiting, size = [], 0
            waiting.append(placed)
            size += placed.size
        yield self._joined(waiting)

    def _read(self, piece: Piece) -> Iterator[Block]:
        for block in self.reader(piece.file, [*piece.layout.from_folders, *piece.layout.absent]).read(piece):
            yield replace(block, cells=self._completed(block.cells, piece.layout))

    def _completed(self, cells: pa.Table, layout: Layout) -> pa.Table:
        """The cells with the wanted columns that are not in the file."""
        for name in filter(self.wanted.__contains__, layout.absent):
            cells = cells.append_column(name, pa.nulls(len(cells), pa.string()))
        for name in filter(layout.from_folders.__contains__, self.wanted):
            cells = cells.append_column(name, pa.repeat(pa.scalar(layout.from_folders[name], pa.string()), len(cells)))
        return cells

    def _placed(self, pieces: Iterable[Piece]) -> Iterator[_Placed]:
        for piece in pieces:
            record, any_block = 1, False
            is_latest = (self._latest.path, piece.start, piece.stop) == (piece.file.path, piece.layout.data_start, None)
            for block in (is_latest and self._latest.blocks) or self._read(piece):
                yield _Placed(piece, block, record)
                record, any_block = record + len(block.cells), True
            if not any_block:
                nothing = {name: pa.array([], pa.string()) for name in self.wanted if name != FILE_COLUMN}
                yield _Placed(piece, Block(table_of(nothing, 0)), record)

    def _joined(self, blocks: list[_Placed]) -> RawBatch:
        tallies: list[FileTally] = []
        for one in blocks:
            if not tallies or tallies[-1].file != one.piece.file:
                tallies.append(FileTally(one.piece.file, one.piece.layout.settings, 0, 0, one.absent))
            last = tallies[-1]
            rows, empty_rows = last.rows + one.rows, last.empty_rows + one.block.empty_rows
            absent, footer = last.absent & one.absent, last.footer + one.block.footer
            tallies[-1] = replace(last, rows=rows, empty_rows=empty_rows, absent=absent, footer=footer)
        file_of = np.repeat(np.arange(len(tallies), dtype=np.int32), [tally.rows for tally in tallies])
        places = {
            "path": pa.DictionaryArray.from_arrays(file_of, [tally.file.path for tally in tallies]),
            "record": np.concatenate([np.arange(one.rows) + one.first_record for one in blocks]),
            "raw": pa.chunked_array([_or_nulls(one.block.raw, one.rows, pa.large_binary()) for one in blocks]),
            "broken": pa.chunked_array([_or_nulls(one.block.broken, one.rows, pa.string()) for one in blocks]),
        }
        stacked = pa.concat_tables([one.block.cells for one in blocks])
        columns = dict(zip(stacked.column_names, stacked.columns, strict=True))
        if FILE_COLUMN in self.wanted:
            columns[FILE_COLUMN] = pa.array([tally.file.name for tally in tallies]).take(file_of)
        conventions = blocks[0].piece.layout.conventions
        return RawBatch(table_of(columns, len(file_of)), pa.table(places), conventions, tuple(tallies))


def _or_nulls(values: pa.Array | None, count: int, type: pa.DataType) -> pa.Array:
    return pa.nulls(count, type) if values is None else values.cast(type)
