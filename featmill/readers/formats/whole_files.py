"""Files that are one row each, such as images."""

import posixpath
from collections.abc import Iterator

import pyarrow as pa

from featmill.readers.base import Block, InputFile, Layout, Piece, Reader, find_columns, table_of
from featmill.readers.file_settings import AlignedFile, FileSettings
from featmill.storage.base import FileInfo
from featmill.values.contents import MAX_FILE_BYTES, TOO_LARGE
from featmill.values.convert import Conventions

CONTENT = "content"
SETTINGS: FileSettings = {"format": "files"}


class FilesReader(Reader[None]):
    """Gives each file's bytes as they are stored. Aligned files have a column each in place of `content`."""

    suffixes = (".jpg", ".jpeg", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff")

    def inspect(self, file: InputFile) -> Layout[None]:
        columns = tuple(_names(file) | _contents(file))
        find_columns(self.wanted, columns, file.path)
        return Layout(columns, Conventions(), SETTINGS | aligned_settings(file), None)

    def read(self, piece: Piece[None]) -> Iterator[Block]:
        names, contents = _names(piece.file), _contents(piece.file)
        cells, broken = {}, None
        for wanted, position in find_columns(self.wanted, piece.layout.columns, piece.file.path).items():
            column = piece.layout.columns[position]
            if column not in contents:
                cells[wanted] = pa.array([names[column]])
            elif contents[column].size > MAX_FILE_BYTES:
                cells[wanted], broken = pa.nulls(1, pa.binary()), pa.array([TOO_LARGE])
            else:
                with self.files.open(contents[column].path) as file:
                    cells[wanted] = pa.array([file.read()], pa.binary())
        yield Block(table_of(cells, 1), broken=broken)


def aligned_settings(file: InputFile) -> FileSettings:
    """What the manifest says of a file's partners."""
    listed = {column: AlignedFile(path=partner.path, bytes=partner.size) for column, partner in file.partners}
    return {"aligned": listed} if listed else {}


def _names(file: InputFile) -> dict[str, str]:
    folder, name = posixpath.split(file.path)
    return {"path": file.path, "name": name, "folder": posixpath.basename(folder)}


def _contents(file: InputFile) -> dict[str, FileInfo]:
    return dict(file.partners) or {CONTENT: file}
