"""Keeps two builds apart: by the kernel's lock, or by a claim that expires where there is none, as on a store."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator

from featmill.errors import DataError
from featmill.publishing.claims import Claim
from featmill.storage.paths import is_url
from featmill.storage.store import STAGING_PREFIX, GoAhead, explained

_NO_LOCKS_HERE = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def build_lock(output: str) -> contextlib.AbstractContextManager[object]:
    """Held for a whole build. Raises `DataError` if another has it. An object store has none."""
    return contextlib.nullcontext() if is_url(output) else _file_lock(output, "build", fcntl.LOCK_NB)


@contextlib.contextmanager
def swap_lock(output: str) -> Iterator[GoAhead]:
    """Held while the data set's own files change, and waited for. Gives a function that raises if it has been lost."""
    with contextlib.ExitStack() as stack:
        if not is_url(output) and stack.enter_context(_file_lock(output, "swap", 0)):
            yield lambda: None
        else:
            yield stack.enter_context(Claim(output)).require_held


@contextlib.contextmanager
def _file_lock(output: str, name: str, flags: int) -> Iterator[bool]:
    """Gives whether the file system has locks. The kernel lets go when the process dies, so a lock file that is left
    behind stops nobody."""
    path = f"{output}/{STAGING_PREFIX}{name}.lock"
    with explained("write to", output):
        try:
            descriptor, is_locked = _locked(path, flags)
        except BlockingIOError:
            raise DataError(f"Another build is writing to {output}. Wait for it, or give another folder.") from None
    try:
        yield is_locked
    finally:
        with contextlib.suppress(OSError):
            os.remove(path)
        os.close(descriptor)


def _locked(path: str, flags: int) -> tuple[int, bool]:
    while True:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        except OSError as error:
            if error.errno in _NO_LOCKS_HERE:  # Some network file systems.
                return descriptor, False
            os.close(descriptor)
            raise
        with contextlib.suppress(FileNotFoundError):  # The holder before us removed the file that we opened.
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return descriptor, True
        os.close(descriptor)
