"""What featmill asks of the file system behind a URL, and how its failures become messages."""

import contextlib
import errno
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import BinaryIO, Protocol, TypeVar

from featmill.errors import DataError

STAGING_PREFIX = ".featmill-"
STAGING_NAME = re.compile(rf"{re.escape(STAGING_PREFIX)}[0-9a-f]{{16}}")

T = TypeVar("T")
AT_ONCE = 16
Moves = Sequence[tuple[str, str]]
# Called before each attempt to copy or remove. It raises to stop the work.
GoAhead = Callable[[], None]


class MissingFile(DataError):
    """There is no file at the path."""


@dataclass(frozen=True)
class Entry:
    """An object as it is stored. A listing may leave out `version` and `encoding`, its Content-Encoding."""

    path: str
    size: int
    modified: float
    version: str = ""
    encoding: str = ""


class Store(Protocol):
    """Paths are whole URLs, and never patterns. A failure is an `OSError`, or an error with its message ready."""

    def entry(self, path: str) -> Entry | None:
        """None if there is no object of exactly this name."""

    def entries(self, prefix: str, shallow: bool = False) -> list[Entry]:
        """Every object whose path starts so. If `shallow`, a folder's path and a slash may stand for all in it."""

    def open(self, path: str) -> BinaryIO: ...

    def read(self, path: str, start: int, length: int) -> bytes:
        """Up to `length` bytes, or all the rest if that is -1."""

    def create(self, path: str) -> contextlib.AbstractContextManager[BinaryIO]: ...

    def rename(self, moves: Moves, go_ahead: GoAhead) -> None: ...

    def delete(self, paths: Sequence[str], go_ahead: GoAhead) -> None:
        """Those that exist."""

    def delete_folder(self, folder: str, go_ahead: GoAhead) -> None: ...


@contextlib.contextmanager
def explained(action: str, path: str) -> Iterator[None]:
    """Turns a file system's error into one that names the path."""
    try:
        yield
    except OSError as error:
        kind = MissingFile if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR) else DataError
        raise kind(f"Can't {action} {path}: {_cause(error, path)}") from None


def _cause(error: OSError, path: str) -> str:
    cause = str(error.strerror or error).rstrip(".")
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        if "://" in path:
            return f"{cause}. Files for and from a store pass through the temporary folder: set TMPDIR to a larger one."
        return f"{cause}. A build stages its work in the output folder: free some space, or build on another disk."
    if error.errno == errno.ENOENT and STAGING_NAME.search(path):
        return "this build's staged files are gone. Another build at the same folder has removed them, or someone has."
    return f"{cause}."


def for_each(action: Callable[[T], None], items: Sequence[T]) -> None:
    """Several at once. After a failure it starts no more, and raises once those under way have ended."""
    if len(items) == 1:
        return action(items[0])
    threads = ThreadPoolExecutor(AT_ONCE)
    try:
        done, _ = wait([threads.submit(action, item) for item in items], return_when=FIRST_EXCEPTION)
    finally:
        threads.shutdown(cancel_futures=True)
    for future in done:
        future.result()
