"""A lock made of files, for an object store or a disk that has no locks.

Whoever writes a claim and then lists no other has the folder, and renews the claim until it is done. A claim that is
older than its lease is removed. On S3 and GCS, renewing and revoking are conditional writes to the same object, so only
one of them can succeed. That makes a short lease safe, and lets a holder go on after any pause that nobody has used.
"""

import contextlib
import random
import threading
import time
import uuid
from typing import Self

from featmill.errors import DataError
from featmill.storage.base import FileInfo
from featmill.storage.files import FILES
from featmill.storage.store import STAGING_PREFIX

# Without conditional writes it is three times as long. GCS takes one write a second to an object.
LEASE_SECONDS = 20.0
# A request that is sent at the last moment must have ended before the lease does, and is given this long.
LAST_REQUEST_SECONDS = 15.0
_PREFIX = f"{STAGING_PREFIX}claim-"


class Claim:
    """Entering waits until the folder is free."""

    def __init__(self, output: str) -> None:
        self._output = output
        self._is_conditional = FILES.has_versions(output)
        self._lease = LEASE_SECONDS if self._is_conditional else 3 * LEASE_SECONDS
        self._pause = LEASE_SECONDS / 10
        self._trusted_seconds = self._lease - LAST_REQUEST_SECONDS
        self._path, self._content, self._written = "", b"", 0.0
        self._first_seen: dict[FileInfo, float] = {}
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def __enter__(self) -> Self:
        while True:
            name = uuid.uuid4().hex
            self._path, self._content = f"{self._output}/{_PREFIX}{name}", name.encode()
            with contextlib.ExitStack() as unless_won:
                unless_won.callback(self._withdraw)
                self._write()
                if self._is_alone():
                    unless_won.pop_all()
                    self._renewer.start()
                    return self
            time.sleep(random.uniform(0, self._pause))

    def __exit__(self, *error: object) -> None:
        self._released.set()
        self._renewer.join()
        self._withdraw()

    def require_held(self) -> None:
        """Returns when a request may be sent. If the claim's renewal is overdue, it waits for that."""
        deadline = time.monotonic() + 3 * LEASE_SECONDS
        while not self._is_trusted():
            if not self._renewer.is_alive() or time.monotonic() > deadline:
                raise DataError(f"This build lost touch with {self._output} while it was publishing. Run it again.")
            time.sleep(self._pause / 10)

    def _is_trusted(self) -> bool:
        # By the wall clock, since the monotonic one stands still while a laptop sleeps.
        return 0 <= time.time() - self._written < self._trusted_seconds

    def _write(self) -> None:
        started = time.time()
        with FILES.create(self._path) as file:
            file.write(self._content)
        self._written = started

    def _withdraw(self) -> None:
        with contextlib.suppress(DataError):  # Then the claim expires.
            FILES.delete([self._path])

    def _keep_renewing(self) -> None:
        while not self._released.wait(self._pause):
            with contextlib.suppress(DataError):
                if not self._renew():
                    return

    def _renew(self) -> bool:
        """Returns False if the claim is lost. Each renewal is a byte longer than the last."""
        if not self._is_conditional:
            self._content += b"."
            if is_trusted := self._is_trusted():
                self._write()
            return is_trusted
        started = time.time()
        found = FILES.read_versioned(self._path)
        if not found or not found.content.startswith(self._content):
            return False
        if FILES.write_if(self._path, found.content + b".", found.version):
            self._written = started
        return True

    def _is_alone(self) -> bool:
        paths = [f"{self._output}/{name}" for name, _ in FILES.sizes(self._output, _PREFIX)]
        living = [path for path in paths if path != self._path and not self._revoke_if_expired(path)]
        return not living

    def _revoke_if_expired(self, path: str) -> bool:
        """Returns whether a rival's claim is gone."""
        found = FILES.read_versioned(path) if self._is_conditional else None  # Before its age, which may change.
        if (rival := FILES.info(path)) is None:
            return True
        if self._age(rival) <= self._lease:
            return False
        if found and not FILES.write_if(path, f"Revoked by {self._path}".encode(), found.version):
            return False
        FILES.delete([path])
        return True

    def _age(self, rival: FileInfo) -> float:
        """Returns the least age that a claim can have. No two machines' clocks are compared."""
        own = FILES.info(self._path)
        stored = own.modified - rival.modified - 1 if own else 0  # A store's times are whole seconds.
        now = time.monotonic()
        return max(stored, now - self._first_seen.setdefault(rival, now))  # Some file systems keep no times.
