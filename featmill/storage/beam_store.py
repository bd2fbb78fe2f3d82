"""Any other file system that Beam knows, such as HDFS or one that a user has registered."""

import contextlib
import errno
import os
import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from apache_beam.io.filesystem import BeamIOError, CompressionTypes, FileMetadata, FileSystem
from apache_beam.io.filesystems import FileSystems

from featmill.errors import SpecError
from featmill.storage.store import Entry, GoAhead, Moves, for_each


@contextlib.contextmanager
def _system(path: str) -> Iterator[FileSystem]:
    """Gives the file system of a URL, and reduces its error for a batch of paths to the first cause."""
    try:
        system = FileSystems.get_filesystem(path)
    except ValueError:
        scheme = FileSystems.get_scheme(path)
        raise SpecError(f"{path}: there is no file system for {scheme}://. Use a local path, s3:// or gs://.") from None
    try:
        yield system
    except BeamIOError as error:
        raise OSError(str(next(iter((error.exception_details or {}).values()), error))) from None


class BeamStore:
    """A `Store`."""

    def entry(self, path: str) -> Entry | None:
        with _system(path) as system:
            return _entry(system.metadata(path)) if system.exists(path) else None

    def entries(self, prefix: str, shallow: bool = False) -> list[Entry]:
        before_any_wildcard = re.split(r"[*?[]", prefix)[0]  # Beam lists from there on, escaped or not.
        with _system(prefix) as system:
            found = system.match([f"{before_any_wildcard}**"])[0].metadata_list
        return [_entry(file) for file in found if file.path.startswith(prefix)]

    def open(self, path: str) -> BinaryIO:
        with _system(path) as system:
            if not system.exists(path):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
            return system.open(path, compression_type=CompressionTypes.UNCOMPRESSED)

    def read(self, path: str, start: int, length: int) -> bytes:
        with self.open(path) as file:
            file.seek(start)
            return file.read(length)

    def create(self, path: str) -> BinaryIO:
        with _system(path) as system:
            return system.create(path, compression_type=CompressionTypes.UNCOMPRESSED)

    def rename(self, moves: Moves, go_ahead: GoAhead) -> None:
        def move(paths: tuple[str, str]) -> None:
            go_ahead()
            with _system(paths[0]) as system:
                system.rename([paths[0]], [paths[1]])

        for_each(move, moves)

    def delete(self, paths: Sequence[str], go_ahead: GoAhead) -> None:
        go_ahead()
        with _system(paths[0]) as system:
            system.delete([path for path in paths if system.exists(path)])

    def delete_folder(self, folder: str, go_ahead: GoAhead) -> None:
        go_ahead()
        if self.entries(f"{folder}/"):
            with _system(folder) as system:
                system.delete([f"{folder}/"])


def _entry(file: FileMetadata) -> Entry:
    return Entry(file.path, file.size_in_bytes, file.last_updated_in_seconds)
