"""Every path of a build goes through here, and so through Beam's FileSystems."""

import contextlib
import errno
import glob
import http.client
import io
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

import pyarrow as pa
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystemio import DownloaderStream
from apache_beam.io.filesystems import FileSystems

from featmill.errors import DataError
from featmill.storage import local_walk
from featmill.storage.base import FileInfo, require_utf8
from featmill.storage.globs import Glob
from featmill.storage.object_stores import allow_empty, require_bucket, store_of
from featmill.storage.paths import is_url

STAGING_PREFIX = ".featmill-"
STAGING_NAME = re.compile(rf"{re.escape(STAGING_PREFIX)}[0-9a-f]{{16}}")
_FLUSHES_AT_ONCE = 16
# Some file systems can't flush, and a folder above the output may be unreadable or read-only.
_CANNOT_FLUSH = (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP, errno.EROFS, errno.EACCES, errno.EPERM)
_STORE_LIBRARIES = ("apache_beam.io.", "botocore.", "google.api_core.", "google.auth.", "urllib3.")


@contextlib.contextmanager
def explained(action: str, path: str) -> Iterator[None]:
    """Turns a file system's error into one that names the path."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, OSError) and not type(error).__module__.startswith(_STORE_LIBRARIES):
            raise
        raise DataError(f"Can't {action} {path}: {_cause(error, path)}") from None


def _cause(error: Any, path: str) -> str:
    if isinstance(error, int):  # All that Beam keeps of a refused copy or delete on GCS.
        return f"the store answered {error} {http.client.responses.get(error, '')}".rstrip() + "."
    if details := getattr(error, "exception_details", None):  # Beam's error for a batch of paths.
        return _cause(next(iter(details.values())), path)
    if error.args and isinstance(error.args[0], OSError):
        return _cause(error.args[0], path)
    cause = str(getattr(error, "strerror", None) or getattr(error, "message", None) or error).rstrip(".")
    number = getattr(error, "errno", None)
    if number in (errno.ENOSPC, errno.EDQUOT):
        return f"{cause}. A build stages its work in the output folder: free some space, or build on another disk."
    if number == errno.ENOENT and STAGING_NAME.search(path):
        return "this build's staged files are gone. Another build at the same folder has removed them, or someone has."
    return f"{cause}."


def _system(path: str) -> Any:
    return store_of(path) if is_url(path) else FileSystems


class BeamFiles:
    """Never compresses or decompresses, whatever a file's name. Only `match` reads a path as a pattern.

    No wildcard or folder matches a file inside `output`.
    """

    def __init__(self, output: str = "") -> None:
        self._output = output

    def open(self, path: str) -> BinaryIO:
        with explained("read", path):
            return _system(path).open(path, compression_type=CompressionTypes.UNCOMPRESSED)

    def read(self, path: str, start: int = 0, length: int = -1) -> bytes:
        with explained("read", path), self.open(path) as file:
            if isinstance(raw := getattr(file, "raw", None), DownloaderStream):
                return _download(raw, start, length)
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
        with explained("write", path):
            file = _system(path).create(path, compression_type=CompressionTypes.UNCOMPRESSED)
            with file:
                try:
                    yield file
                finally:
                    allow_empty(file, path)

    def info(self, path: str) -> FileInfo | None:
        """None if there is no file of exactly this name."""
        folder = path[: path.rfind("/") + 1]
        with explained("read", path):
            if not is_url(path):
                return local_walk.file_info(path, folder)
            require_bucket(path)
            store = store_of(path)
            if path.endswith("/") or path.count("/") < 3 or not store.exists(path):
                return None
            return _info(store.metadata(path), folder)

    def sizes(self, folder: str, prefix: str = "") -> Iterator[tuple[str, int]]:
        """The name and size of all below a folder whose name starts so. With no prefix, all but featmill's staging."""

        def wanted(path: str) -> bool:
            name = path.removeprefix(f"{folder}/")
            return name.startswith(prefix) if prefix else not name.startswith(STAGING_PREFIX)

        with explained("list", folder):
            if is_url(folder):
                found = ((one.path, one.size_in_bytes) for one in _listed(f"{folder}/{prefix}") if wanted(one.path))
                yield from ((path.removeprefix(f"{folder}/"), size) for path, size in found)
            else:
                entries = local_walk.entries_below(folder, wanted)
                yield from ((path.removeprefix(f"{folder}/"), size) for path, size in entries)

    def match(self, pattern: str) -> list[FileInfo]:
        for reading in Glob(pattern).readings():
            if reading.is_plain and (file := self.info(reading.start)):
                require_utf8(file.path)
                return [file]
            if found := _matching(reading.contents() if reading.is_plain else reading, self._output):
                for file in found:
                    require_utf8(file.path)
                return sorted(found, key=lambda file: file.path)
        return []

    def rename(self, moves: Sequence[tuple[str, str]]) -> None:
        if moves:
            with explained("write", moves[0][1] if len(moves) == 1 else os.path.dirname(moves[0][1])):
                _system(moves[0][0]).rename([source for source, _ in moves], [target for _, target in moves])

    def flush(self, paths: Sequence[str]) -> None:
        """Returns once these files and folders are on the disk. An object store has kept what it has acknowledged."""
        if paths and not is_url(paths[0]):
            with ThreadPoolExecutor(_FLUSHES_AT_ONCE) as threads:
                list(threads.map(_flush, paths))

    def delete(self, paths: Sequence[str]) -> None:
        """Those that exist. On a local disk and on GCS, Beam would take each path for a pattern."""
        if paths and is_url(paths[0]):
            with explained("remove", paths[0]):
                store_of(paths[0]).delete([glob.escape(path) if path.startswith("gs://") else path for path in paths])
            return
        for path in paths:
            with explained("remove", path), contextlib.suppress(FileNotFoundError):
                os.remove(path)

    def delete_folder(self, folder: str) -> None:
        if not is_url(folder):
            shutil.rmtree(folder, ignore_errors=True)
            return
        with explained("remove", folder):
            store_of(folder).delete([f"{folder}/"])


FILES = BeamFiles()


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


def _download(stream: Any, start: int, length: int) -> bytes:
    """Beam's buffer would fetch 16 MB for the smallest range, and a whole file 8 KB at a time."""
    left = max(0, stream.seek(0, os.SEEK_END) - start)
    length = left if length < 0 else min(length, left)
    stream.seek(start)
    reader = io.BufferedReader(stream, max(1, length))
    try:
        return reader.read(length)
    finally:
        reader.detach()


def _listed(prefix: str) -> list[Any]:
    """A store's objects, less the markers that some tools make for folders."""
    require_bucket(prefix)
    before_any_wildcard = re.split(r"[*?[]", prefix)[0]  # Beam lists from there on, escaped or not.
    found = store_of(prefix).match([f"{before_any_wildcard}**"])[0].metadata_list
    return [one for one in found if one.path.startswith(prefix) and not one.path.endswith("/")]


def _matching(pattern: Glob, output: str) -> list[FileInfo]:
    with explained("list", pattern.pattern):
        if not is_url(pattern.pattern):
            avoided = os.path.realpath(output) if output and not is_url(output) else None
            return list(local_walk.matching(pattern, pattern.folder, avoided))
        store_of(pattern.pattern)
        outside = (found for found in _listed(pattern.start) if not found.path.startswith(f"{output}/"))
        return [_info(found, pattern.folder) for found in outside if pattern.matches(found.path)]


def _info(found: Any, folder: str) -> FileInfo:
    # Whole seconds, because a store's listing may be more exact than its answer about one object.
    modified = float(int(found.last_updated_in_seconds))
    return FileInfo(found.path, found.path.removeprefix(folder), found.size_in_bytes, modified)
