"""The way from a file to a raw batch.

1. The format's `Reader.inspect` finds the file's `Layout`, and `decide_spelling` adds how it writes numbers and times.
2. `Reader.read` yields a piece of the file as `Block`s, to which the columns from outside the file are added.
3. `raw_batches` gathers the blocks of one or more files into `RawBatch`es.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa

from featmill.errors import SpecError, show
from featmill.readers.base import (
    FILE_COLUMN,
    Block,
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
from featmill.readers.batches import raw_batches
from featmill.readers.formats.aligned import aligned_reader
from featmill.readers.listing.folders import folder_columns, with_folder_value
from featmill.readers.listing.units import WorkUnit
from featmill.readers.small_files import is_small, read_once
from featmill.readers.spelling.of_file import decide_spelling
from featmill.readers.table import reader_for
from featmill.spec.inputs import ReaderOptions
from featmill.storage.base import Files
from featmill.storage.streams import split_suffixes


@dataclass(frozen=True)
class InputReader:
    """Reads the wanted columns of any of an input's files.

    Attributes:
        allows_absent: whether a column that a file lacks is read as missing values. If not, it is an error.
        joined: the columns that joins give, each with its table's files. No file may have one of them.
    """

    files: Files
    options: ReaderOptions
    wanted: Wanted
    allows_absent: bool = False
    joined: Mapping[str, str] = field(default_factory=dict)

    def batches(self, unit: WorkUnit, batch_bytes: int) -> Iterator[RawBatch]:
        """Yields the unit's rows in order. Every file is in the tallies of some batch, even one with no rows."""
        pieces: Iterable[tuple[Piece, Iterable[Block]]]
        if unit.piece:
            pieces = [(unit.piece, self._blocks(unit.piece, read_once(self.files, unit.piece.file), self._in_files))]
        else:
            pieces = map(self._open, unit.files)
        return raw_batches(pieces, batch_bytes, with_file_column=FILE_COLUMN in self.wanted)

    def whole(self, file: InputFile) -> Piece:
        """Inspects a file, and returns the piece that holds all its rows."""
        piece, _ = self._open(file)
        return piece

    def reader(self, file: InputFile) -> Reader:
        """The reader of the file's format, which can cut the file into pieces."""
        return self._format_reader(file, self.files, self._in_files)

    @property
    def asked_of_files(self) -> list[str]:
        """The columns that the input's own files should have: not the joined ones, but the keys of the joins."""
        return list(self._in_files)

    def require_none_joined(self, columns: Iterable[str], holder: str) -> None:
        """Raises `SpecError` if a join gives one of these columns of the input too."""
        own = set(map(loose_name, columns)) if self.joined else set()
        for name in (name for name in self.joined if loose_name(name) in own):
            found = f"{holder} and the joined {self.joined[name]} both have the column {show(name)}"
            raise SpecError(f"{found}. Give the join a name with `as`; its columns are then NAME.column.")

    @cached_property
    def _in_files(self) -> Wanted:
        return _without(self.wanted, [FILE_COLUMN])

    def _open(self, file: InputFile) -> tuple[Piece, Iterable[Block]]:
        """Inspects a file. Returns the piece that holds all its rows, and that piece's blocks, read on demand."""
        files, wanted = read_once(self.files, file), self._in_files
        layout = self._layout(file, files)
        self.require_none_joined([*layout.columns, *layout.from_folders], file.path)
        piece = Piece(file, layout, layout.data_start)
        # A small, plain CSV file is small also when parsed, so the search for its spelling and the read share a parse.
        parses_once = is_small(file) and layout.settings["format"] == "csv" and not split_suffixes(file.path)[1]
        parsed: list[Block] = []

        def cells_of(columns: Wanted) -> Iterator[pa.Table]:
            if parses_once:
                parsed.extend(self._blocks(piece, files, wanted))
            return (block.cells for block in parsed or self._blocks(piece, files, columns))

        spells_numbers = self._format_reader(file, files, wanted).spells_numbers
        decided = decide_spelling(layout, cells_of, wanted, self.options, file.path, spells_numbers)
        return replace(piece, layout=decided), parsed or self._blocks(piece, files, wanted)

    def _layout(self, file: InputFile, files: Files) -> Layout:
        """The format's layout of the file, with the columns that its folders or its Delta table give."""
        wanted = self._in_files
        from_folders = folder_columns(file, wanted)
        layout = self._inspect(file, files, _without(wanted, from_folders))
        if from_folders:  # A file's own column wins over a folder's.
            own = set(map(loose_name, layout.columns))
            if shadowed := [name for name in from_folders if loose_name(name) in own]:
                from_folders = {name: value for name, value in from_folders.items() if name not in shadowed}
                layout = self._inspect(file, files, _without(wanted, from_folders))
        settings = layout.settings
        if file.delta:
            settings = settings | {"format": "delta", "version": file.delta.version}
        return replace(layout, settings=settings, from_folders=from_folders)

    def _inspect(self, file: InputFile, files: Files, wanted: Wanted) -> Layout:
        try:
            return self._format_reader(file, files, wanted).inspect(file)
        except MissingColumnError as error:
            if not self.allows_absent or file.partners:
                raise
            absent = (error.column, *error.others)
        return replace(self._format_reader(file, files, _without(wanted, absent)).inspect(file), absent=absent)

    def _blocks(self, piece: Piece, files: Files, wanted: Wanted) -> Iterator[Block]:
        """Yields at least one block. Each has all the wanted columns, also those that are not in the file."""
        layout, is_empty = piece.layout, True
        reader = self._format_reader(piece.file, files, _without(wanted, [*layout.from_folders, *layout.absent]))
        if layout.from_folders and reader.finds_late_columns:
            reader = self._format_reader(piece.file, files, wanted)
        for block in reader.read(piece):
            cells, is_empty = block.cells, False
            for name in filter(wanted.__contains__, layout.absent):
                cells = cells.append_column(name, pa.nulls(len(cells), pa.string()))
            for name in filter(layout.from_folders.__contains__, wanted):
                cells = with_folder_value(cells, name, layout.from_folders[name])
            yield replace(block, cells=cells)
        if is_empty:
            yield Block(table_of(dict.fromkeys(wanted, pa.array([], pa.string())), 0))

    def _format_reader(self, file: InputFile, files: Files, wanted: Wanted) -> Reader:
        if file.partners:
            return aligned_reader(file, files, self.options, wanted)
        return reader_for(file.path, files, self.options, wanted)


def _without(wanted: Wanted, names: Iterable[str]) -> Wanted:
    left_out = set(names)
    return {name: kinds for name, kinds in wanted.items() if name not in left_out}
