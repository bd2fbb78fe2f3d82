"""Keeps two builds apart: by the kernel's lock, or by a claim that expires where there is none, as on a store."""

import contextlib
import errno
import fcntl
import os
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator

from featmill.errors import DataError
from featmill.storage.beam_files import FILES, STAGING_PREFIX, explained
from featmill.storage.paths import is_url

# A claim that nobody has renewed for this long is that of a build that died.
LEASE_SECONDS = 60.0
_PAUSE_SECONDS = 5.0
_CLAIM_PREFIX = f"{STAGING_PREFIX}claim-"
_NO_LOCKS_HERE = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def build_lock(output: str) -> contextlib.AbstractContextManager[object]:
    """Held for a whole build. Raises `DataError` if another has it. An object store has none."""
    return contextlib.nullcontext() if is_url(output) else _file_lock(output, "build", fcntl.LOCK_NB)


@contextlib.contextmanager
def swap_lock(output: str) -> Iterator[Callable[[], None]]:
    """Held while the data set's own files change, and waited for. Gives a function that raises if it has been lost."""
    with contextlib.ExitStack() as stack:
        if not is_url(output) and stack.enter_context(_file_lock(output, "swap", 0)):
            yield lambda: None
        else:
            yield stack.enter_context(_Claim(output)).require_held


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


class _Claim:
    """Whoever writes a claim and then lists no other has the folder: S3 and GCS list what has been written."""

    def __init__(self, output: str) -> None:
        self._output = output
        self._name = f"{_CLAIM_PREFIX}{uuid.uuid4().hex}"
        self._renewals = 0
        self._renewed = time.monotonic()
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def __enter__(self) -> "_Claim":
        first_seen: dict[tuple[str, int], float] = {}
        while True:
            self._write()
            if not self._living_rivals(first_seen):
                self._renewer.start()
                return self
            FILES.delete([f"{self._output}/{self._name}"])
            time.sleep(random.uniform(0, _PAUSE_SECONDS))
            while self._living_rivals(first_seen):
                time.sleep(_PAUSE_SECONDS)

    def __exit__(self, *error: object) -> None:
        self._released.set()
        self._renewer.join()
        FILES.delete([f"{self._output}/{self._name}"])

    def require_held(self) -> None:
        if time.monotonic() - self._renewed > LEASE_SECONDS * 0.75:
            raise DataError(f"This build lost touch with {self._output} while it was publishing. Run it again.")

    def _write(self) -> None:
        """Each renewal is a byte longer, so that rivals see it without comparing clocks."""
        started = time.monotonic()
        self._renewals += 1
        with FILES.create(f"{self._output}/{self._name}") as file:
            file.write(b"." * self._renewals)
        self._renewed = started

    def _keep_renewing(self) -> None:
        while not self._released.wait(LEASE_SECONDS / 6):
            with contextlib.suppress(DataError):
                self.require_held()
                self._write()

    def _living_rivals(self, first_seen: dict[tuple[str, int], float]) -> bool:
        rivals = [claim for claim in FILES.sizes(self._output, _CLAIM_PREFIX) if claim[0] != self._name]
        now = time.monotonic()
        dead = [claim for claim in rivals if now - first_seen.setdefault(claim, now) > LEASE_SECONDS]
        FILES.delete([f"{self._output}/{name}" for name, _ in dead])
        return len(dead) < len(rivals)
