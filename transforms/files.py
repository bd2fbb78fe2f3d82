"""Every path of a build goes through here, and so through Beam's FileSystems."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from apache_beam.io.filesystem import BeamIOError, CompressionTypes, FileMetadata
from apache_beam.io.filesystems import FileSystems

from featmill.errors import DataError
from featmill.files import FileInfo
from featmill.globs import Glob


@contextmanager
def explained(action: str, path: str) -> Iterator[None]:
    """Turns a file system's error into one that names the path."""
    try:
        yield
    except (OSError, BeamIOError) as error:
        raise DataError(f"Can't {action} {path}: {getattr(error, 'strerror', None) or error}.") from None


class BeamFiles:
    """Never compresses or decompresses, whatever a file's name."""

    def open(self, path: str) -> BinaryIO:
        with explained("read", path):
            return FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)

    def read(self, path: str, start: int = 0, length: int = -1) -> bytes:
        with explained("read", path), self.open(path) as file:
            file.seek(start)
            return file.read(length)

    @contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        with explained("write", path), FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED) as file:
            yield file

    def below(self, folder: str) -> list[FileInfo]:
        """Every file in a folder and its subfolders, hidden ones too."""
        return _infos(_matches(f"{glob.escape(folder)}/**"), f"{folder}/")

    def match(self, pattern: str) -> list[FileInfo]:
        parsed = Glob(pattern)
        for path in parsed.literal_paths():  # A file named a[1].csv matches itself.
            if found := [one for one in _matches(glob.escape(path)) if one.path == path and _is_file(one)]:
                return _infos(found, path[: path.rfind("/") + 1])
        if parsed.is_plain:
            return [info for info in self.below(parsed.start.rstrip("/")) if not re.search(r"(^|/)[._]", info.name)]
        candidates = _matches(f"{glob.escape(parsed.start)}**")
        return _infos([one for one in candidates if parsed.matches(one.path)], parsed.folder)


def _is_file(found: FileMetadata) -> bool:
    return "://" in found.path or os.path.isfile(found.path)


def _matches(pattern: str) -> list[FileMetadata]:
    with explained("list", pattern):
        return FileSystems.match([pattern])[0].metadata_list


def _infos(found: list[FileMetadata], folder: str) -> list[FileInfo]:
    files = sorted((one for one in found if not one.path.endswith("/")), key=lambda one: one.path)
    return [
        FileInfo(one.path, one.path.removeprefix(folder), one.size_in_bytes, one.last_updated_in_seconds)
        for one in files
    ]
