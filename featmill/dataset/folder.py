"""Reads the files of a data set, local or on an object store, through Arrow's file systems."""

import os
from typing import BinaryIO

import pyarrow.fs

from featmill.errors import DataError
from featmill.spec.options import absolute, is_url


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = absolute(os.fspath(path), ".").rstrip("/")
        self._system, self._root = pyarrow.fs.LocalFileSystem(), self.path
        if is_url(self.path):
            self._system, self._root = pyarrow.fs.FileSystem.from_uri(self.path)

    def path_of(self, name: str) -> str:
        return f"{self.path}/{name}"

    def open(self, name: str) -> BinaryIO:
        try:
            return self._system.open_input_file(f"{self._root}/{name}")
        except OSError as error:
            cause = "is missing" if isinstance(error, FileNotFoundError) else f"can't be read ({error})"
            raise DataError(f"{self.path_of(name)} {cause}.") from None

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def size(self, name: str) -> int | None:
        """None if there is no such file."""
        return self._system.get_file_info(f"{self._root}/{name}").size

    def names(self) -> list[str]:
        """Every file below the folder."""
        found = self._system.get_file_info(pyarrow.fs.FileSelector(self._root, recursive=True))
        return sorted(info.path.removeprefix(f"{self._root}/") for info in found if info.is_file)
