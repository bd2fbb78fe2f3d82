"""Reads the files of a data set by their names in its folder."""

import os
from typing import BinaryIO

from featmill.storage.base import require_utf8
from featmill.storage.files import Storage
from featmill.storage.paths import absolute, is_url
from featmill.storage.schemes import store_of
from featmill.storage.store import explained


class Folder:
    """Keeps the store that it was opened with, so that a later pipeline's flags don't lead it elsewhere."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = absolute(os.fspath(path), ".").rstrip("/")
        require_utf8(self.path)
        self._files = Storage(store=store_of(self.path) if is_url(self.path) else None)

    def path_of(self, name: str) -> str:
        return f"{self.path}/{name}"

    def open(self, name: str) -> BinaryIO:
        return self._files.open(self.path_of(name))

    def read(self, name: str) -> bytes:
        return self._files.read(self.path_of(name))

    def size(self, name: str) -> int | None:
        """None if there is no such file."""
        return info.size if (info := self._files.info(self.path_of(name))) else None

    def names(self, folder: str) -> list[str]:
        """The files right inside one of the data set's folders, which is "" for its own."""
        path = self.path_of(folder).rstrip("/")
        if is_url(path):
            files = [name for name, _ in self._files.sizes(path) if "/" not in name]
        else:
            with explained("list", path):
                _, _, files = next(os.walk(path), ("", [], []))
        return sorted(os.path.join(folder, name) for name in files)
