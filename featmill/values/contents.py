"""The files that a column of paths points at."""

import glob
import io
import os
import posixpath
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, TypeVar

from featmill.errors import DataError
from featmill.storage.base import Files
from featmill.storage.paths import is_url

# A record must stay far below protobuf's limit of 2 GiB, and fit in memory a few times over.
MAX_FILE_BYTES = 512 << 20
TOO_LARGE = f"the file is over {MAX_FILE_BYTES >> 20} MiB"
# Reading and decoding release the interpreter's lock. Each thread may hold a decoded image, so there are few.
_THREADS = 4

T = TypeVar("T")
R = TypeVar("R")


class BadValueError(Exception):
    """One value can't be used. The message is the reason of its row's reject."""


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R | BadValueError]:
    """Each item's result or the reason that it has none, in order."""

    def attempt(item: T) -> R | BadValueError:
        try:
            return function(item)
        except BadValueError as error:
            return BadValueError(str(error))  # The original's traceback would keep the decoded value alive.

    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(attempt, items))


def content_size(files: Files, folder: str, path: str) -> int:
    with _opened(files, folder, path) as file:
        file.seek(0, io.SEEK_END)
        return file.tell()


def read_content(files: Files, folder: str, path: str) -> bytes:
    with _opened(files, folder, path) as file:
        file.seek(0, io.SEEK_END)
        if file.tell() > MAX_FILE_BYTES:
            raise BadValueError(TOO_LARGE)
        file.seek(0)
        return file.read()


def _opened(files: Files, folder: str, path: str) -> BinaryIO:
    inside = _inside(folder, path)
    if not is_url(inside) and not os.path.isfile(inside):
        raise BadValueError(f"names no file in {folder}")
    try:
        return files.open(inside)
    except DataError:
        if is_url(inside) and not files.match(glob.escape(inside)):
            raise BadValueError(f"names no file in {folder}") from None
        raise  # The file is there, so the fault is not the row's, and another run might not have it.


def _inside(folder: str, path: str) -> str:
    """The file that a cell names. Neither `..`, an absolute path nor a link may lead out of the folder."""
    leaves = BadValueError(f"the path leaves {folder}")
    if is_url(folder):
        start = folder.rstrip("/") + "/"
        relative = posixpath.normpath(path.removeprefix(start))
        if is_url(path.removeprefix(start)) or relative.split("/")[0] in ("", ".."):
            raise leaves
        return start + relative
    if is_url(path) or "\0" in path:
        raise leaves
    root, found = os.path.realpath(folder), os.path.realpath(os.path.join(folder, path))
    if os.path.commonpath([root, found]) != root:
        raise leaves
    return found
