"""Every path that featmill reads or writes goes through here, whether it is on a disk or in a store."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

import pyarrow as pa

from featmill.storage import local_walk
from featmill.storage.base import FileInfo, FolderChoice, require_utf8
from featmill.storage.globs import Everything, Glob
from featmill.storage.object_store import ObjectStore, Versioned
from featmill.storage.paths import is_url
from featmill.storage.schemes import store_of
from featmill.storage.store import AT_ONCE, STAGING_PREFIX, Entry, GoAhead, Moves, Store, explained

_FLUSHES_AT_ONCE = 16
# Some file systems can't flush, and a folder above the output may be unreadable or read-only.
_CANNOT_FLUSH = (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP, errno.EROFS, errno.EACCES, errno.EPERM)


class Storage:
    """Never compresses or decompresses for a file's name. Only `match` reads a path as a pattern.

    No wildcard or folder matches a file inside `output`. A failure is a `DataError` that names the path, and for a
    file that isn't there a `MissingFile`. Given a `store`, every URL goes to it, whatever flags Beam gets later.
    """

    def __init__(self, output: str = "", store: Store | None = None) -> None:
        self._output, self._fixed_store = output, store

    def _store(self, url: str) -> Store:
        return self._fixed_store or store_of(url)

    def open(self, path: str) -> BinaryIO:
        with explained("read", path):
            return self._store(path).open(path) if is_url(path) else open(path, "rb")

    def read(self, path: str, start: int = 0, length: int = -1) -> bytes:
        with explained("read", path):
            if is_url(path):
                return self._store(path).read(path, start, length)
            with self.open(path) as file:
                file.seek(start)
                return file.read(length)

    def mapped(self, path: str) -> pa.Buffer:
        """A staged file, which is never written again. Of a local one, only the pages that are used are read, and
        processes share them."""
        if is_url(path):
            return pa.py_buffer(self.read(path))
        with explained("read", path), pa.memory_map(path) as file:
            return file.read_buffer()

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        """On S3 and GCS the file appears whole, when the block ends without an error."""
        with explained("write", path), self._store(path).create(path) if is_url(path) else _create(path) as file:
            yield file

    def has_versions(self, path: str) -> bool:
        """Whether `read_versioned` and `write_if` work there."""
        return is_url(path) and isinstance(self._store(path), ObjectStore)

    def read_versioned(self, path: str) -> Versioned | None:
        """None if there is no such file."""
        with explained("read", path):
            return self._object_store(path).read_versioned(path)

    def write_if(self, path: str, content: bytes, version: str | None) -> str | None:
        """Writes only if the file has this version, or for None is absent. Returns the new version, or else None.

        No two writes may have the same `content`: a file that has it counts as written. A server that takes no
        conditions just writes.
        """
        with explained("write", path):
            return self._object_store(path).write_if(path, content, version)

    def _object_store(self, path: str) -> ObjectStore[Any]:
        if not isinstance(store := self._store(path), ObjectStore):
            raise TypeError(f"{path} has no versions.")
        return store

    def info(self, path: str) -> FileInfo | None:
        """None if there is no file of exactly this name."""
        folder = path[: path.rfind("/") + 1]
        with explained("read", path):
            if not is_url(path):
                return local_walk.file_info(path, folder)
            store = self._store(path)
            if path.endswith("/") or path.count("/") < 3 or not (entry := store.entry(path)):
                return None
            return _info(entry, folder)

    def sizes(self, folder: str, prefix: str = "") -> Iterator[tuple[str, int]]:
        """The name and size of all below a folder whose name starts so. With no prefix, all but featmill's staging."""

        def wanted(path: str) -> bool:
            name = path.removeprefix(f"{folder}/")
            return name.startswith(prefix) if prefix else not name.startswith(STAGING_PREFIX)

        with explained("list", folder):
            if is_url(folder):
                found = ((one.path, one.size) for one in self._listed(f"{folder}/{prefix}") if wanted(one.path))
                yield from ((path.removeprefix(f"{folder}/"), size) for path, size in found)
            else:
                entries = local_walk.entries_below(folder, wanted)
                yield from ((path.removeprefix(f"{folder}/"), size) for path, size in entries)

    def folders(self, folder: str) -> list[str]:
        """The sorted names of the folders directly in this one."""
        with explained("list", folder):
            if not is_url(folder):
                return sorted(local_walk.folder_names(folder))
            entries = self._store(folder).entries(f"{folder}/", shallow=True)
        names = (entry.path.removeprefix(f"{folder}/").partition("/") for entry in entries)
        return sorted({name for name, slash, _ in names if name and slash})

    def match(self, pattern: str, choice: FolderChoice | None = None) -> list[FileInfo]:
        for reading in Glob(pattern).readings():
            if reading.is_plain and (file := self.info(reading.start)):
                require_utf8(file.path)
                return [file]
            if found := self._matching(reading.contents() if reading.is_plain else reading, choice):
                for file in found:
                    require_utf8(file.path)
                return sorted(found, key=lambda file: file.path)
        return []

    def all_below(self, folder: str) -> list[FileInfo]:
        """Returns every file below a folder, hidden ones too, sorted."""
        return sorted(self._matching(Everything(folder), None), key=lambda file: file.path)

    def _matching(self, pattern: Glob, choice: FolderChoice | None) -> list[FileInfo]:
        output = self._output
        with explained("list", pattern.pattern):
            if not is_url(pattern.pattern):
                avoided = os.path.realpath(output) if output and not is_url(output) else None
                return list(local_walk.matching(pattern, pattern.folder, avoided, choice))
            self._store(pattern.pattern)  # Refuses a wildcard in the bucket's name.
            listed = self._chosen(pattern, choice) if choice else self._listed(pattern.start)
            outside = (found for found in listed if not found.path.startswith(f"{output}/"))
            return [_info(found, pattern.folder) for found in outside if pattern.matches(found.path)]

    def _chosen(self, pattern: Glob, choice: FolderChoice) -> Iterator[Entry]:
        """Yields a store's objects, listing it level by level for as long as there are folders to choose from."""

        def inside(prefix: str) -> list[Entry]:
            if choice.takes_all_of(prefix[:-1]):
                return self._listed(prefix)
            entries = self._store(prefix).entries(prefix, shallow=True)
            return [entry for entry in entries if entry.path != prefix]  # That is the folder's own placeholder.

        prefixes = [pattern.folder]
        with ThreadPoolExecutor(AT_ONCE) as threads:
            while prefixes:
                entries = [entry for found in threads.map(inside, prefixes) for entry in found]
                yield from (entry for entry in entries if not entry.path.endswith("/"))
                folders = dict.fromkeys(entry.path[:-1] for entry in entries if entry.path.endswith("/"))
                reached = (folder for folder in folders if folder != self._output and pattern.reaches_into(folder))
                prefixes = [f"{folder}/" for folder in reached if choice.enters(folder)]

    def _listed(self, prefix: str) -> list[Entry]:
        """A store's objects, less the placeholders that some tools make for folders."""
        return [entry for entry in self._store(prefix).entries(prefix) if not entry.path.endswith("/")]

    def rename(self, moves: Moves, before_attempt: GoAhead = lambda: None) -> None:
        """On a store the moves have no order, and `before_attempt` is called before each try of each request."""
        if not moves:
            return
        with explained("write", moves[0][1] if len(moves) == 1 else os.path.dirname(moves[0][1])):
            if is_url(moves[0][0]):
                return self._store(moves[0][0]).rename(moves, before_attempt)
            before_attempt()
            for source, target in moves:
                os.rename(source, target)

    def flush(self, paths: Sequence[str]) -> None:
        """Returns once these files and folders are on the disk. An object store has kept what it has acknowledged."""
        if paths and not is_url(paths[0]):
            with ThreadPoolExecutor(_FLUSHES_AT_ONCE) as threads:
                list(threads.map(_flush, paths))

    def delete(self, paths: Sequence[str], before_attempt: GoAhead = lambda: None) -> None:
        """Those that exist."""
        if paths and is_url(paths[0]):
            with explained("remove", paths[0]):
                return self._store(paths[0]).delete(paths, before_attempt)
        before_attempt()
        for path in paths:
            with explained("remove", path), contextlib.suppress(FileNotFoundError):
                os.remove(path)

    def delete_folder(self, folder: str, before_attempt: GoAhead = lambda: None) -> None:
        if not is_url(folder):
            before_attempt()
            return shutil.rmtree(folder, ignore_errors=True)
        with explained("remove", folder):
            self._store(folder).delete_folder(folder, before_attempt)


FILES = Storage()


def _create(path: str) -> BinaryIO:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    return open(path, "wb")


def _flush(path: str) -> None:
    with explained("write", path):
        try:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno not in _CANNOT_FLUSH:
                raise


def _info(entry: Entry, folder: str) -> FileInfo:
    # Whole seconds, because a store's listing may be more exact than its answer about one object.
    return FileInfo(entry.path, entry.path.removeprefix(folder), entry.size, float(int(entry.modified)))
