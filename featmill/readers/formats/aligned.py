"""Reads files side by side, one for each column."""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from featmill.errors import BadData, SpecError, counted
from featmill.readers.base import Block, InputFile, Layout, Piece, Reader, Wanted, find_columns
from featmill.readers.file_settings import FileSettings
from featmill.readers.formats.npy import NpyReader, StoredArray, as_cells, open_arrays, row_ranges
from featmill.readers.formats.text import TextReader, is_row, read_lines, text_settings
from featmill.readers.formats.whole_files import FilesReader, aligned_settings
from featmill.spec.inputs import ReaderOptions
from featmill.storage.base import Files
from featmill.storage.streams import split_suffixes
from featmill.values.convert import Conventions


class _SideBySide(Reader[None]):
    """Files of many rows each. They are never cut, as the same row is at another place in each."""

    def inspect(self, file: InputFile) -> Layout[None]:
        columns = tuple(column for column, _ in file.partners)
        find_columns(self.wanted, columns, f"The `aligned` group of {file.path}")
        conventions = Conventions(tuple(self.options.missing))
        return Layout(columns, conventions, self._settings() | aligned_settings(file), None)

    def _settings(self) -> FileSettings:
        return {"format": "npy"}

    def _block(self, piece: Piece[None], columns: list[pa.Array]) -> Block:
        positions = find_columns(self.wanted, piece.layout.columns, piece.file.path)
        table = pa.table(columns, list(piece.layout.columns))
        return Block(table.select(list(positions.values())).rename_columns(list(positions)))


class AlignedText(_SideBySide):
    """A blank line keeps its place, as empty text. Only a line that is blank in every file is no row."""

    def _settings(self) -> FileSettings:
        return text_settings(self.options)

    def read(self, piece: Piece[None]) -> Iterator[Block]:
        paths = [partner.path for _, partner in piece.file.partners]
        streams = [filter(len, read_lines(self.files, path, self.options)) for path in paths]
        waiting, done = [pa.array([], pa.string())] * len(paths), 0
        while True:
            waiting = [lines if len(lines) else next(more, lines) for lines, more in zip(waiting, streams, strict=True)]
            if not (count := min(map(len, waiting))):
                break
            rows = np.logical_or.reduce([is_row(lines[:count], self.options) for lines in waiting])
            yield self._block(piece, [lines[:count].filter(rows) for lines in waiting])
            waiting, done = [lines[count:] for lines in waiting], done + count
        totals = [done + len(lines) + sum(map(len, more)) for lines, more in zip(waiting, streams, strict=True)]
        for path, total in zip(paths, totals, strict=True):
            if total != totals[0]:
                found = f"{paths[0]} has {counted(totals[0], 'line')}, but {path} has {total:,}"
                raise BadData(f"{found}. Aligned files must be equally long: find the line that one of them lacks.")


class AlignedArrays(_SideBySide):
    def read(self, piece: Piece[None]) -> Iterator[Block]:
        with ExitStack() as stack:
            arrays: list[StoredArray] = []
            for _, partner in piece.file.partners:
                found = stack.enter_context(open_arrays(self.files, partner.path))
                if len(found) != 1:
                    raise BadData(f"{partner.path} holds {len(found)} arrays, but an aligned file is one column.")
                arrays += found.values()
            for start, stop in row_ranges(arrays):
                yield self._block(piece, [as_cells(array.rows(start, stop), array.place) for array in arrays])


_BY_FORMAT: dict[str, type[Reader]] = {"text": AlignedText, "npy": AlignedArrays, "files": FilesReader}


def aligned_reader(file: InputFile, files: Files, options: ReaderOptions, wanted: Wanted) -> Reader:
    suffixes = {split_suffixes(partner.path)[0] for _, partner in file.partners}
    format = options.format or _format_by_names(suffixes)
    if format not in _BY_FORMAT:
        advice = "Set `input.format` to text (paired by line), npy (by row) or files (by name)."
        raise SpecError(f"It is not clear how to pair {file.path} with its aligned files. {advice}")
    return _BY_FORMAT[format](files, options, wanted)


def _format_by_names(suffixes: set[str]) -> str | None:
    if suffixes.intersection(FilesReader.suffixes):
        return "files"
    return "text" if suffixes <= set(TextReader.suffixes) else "npy" if suffixes <= set(NpyReader.suffixes) else None
