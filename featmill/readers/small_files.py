"""Keeps a small file in memory. Readers open a file several times, and on an object store each time is a request."""

import io
from typing import BinaryIO

from featmill.readers.base import InputFile
from featmill.storage.base import FileInfo, Files, FolderChoice

_SMALL_FILE_BYTES = 1 << 20


def is_small(file: InputFile) -> bool:
    return file.size <= _SMALL_FILE_BYTES


def read_once(files: Files, file: InputFile) -> Files:
    """Returns a file system that fetches this file only once if it is small, and otherwise `files` itself."""
    if is_small(file) and not file.partners:
        return _OneFileCache(files, file.path)
    return files


class _OneFileCache:
    def __init__(self, files: Files, path: str) -> None:
        self._files, self._path = files, path
        self._content: bytes | None = None

    def match(self, pattern: str, choice: FolderChoice | None = None) -> list[FileInfo]:
        return self._files.match(pattern, choice)

    def open(self, path: str) -> BinaryIO:
        if path != self._path:
            return self._files.open(path)
        if self._content is None:
            with self._files.open(path) as file:
                self._content = file.read()
        return io.BytesIO(self._content)
