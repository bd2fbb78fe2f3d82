"""What S3 and Cloud Storage have in common: retries, ranged reads, whole writes and conditional writes."""

import contextlib
import errno
import functools
import io
import os
import random
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import BinaryIO, ClassVar, Generic, NamedTuple, TypeVar, cast

from featmill.errors import DataError, SpecError
from featmill.storage.remote_files import KeptRanges, RangedFile, decoded
from featmill.storage.store import AT_ONCE, Entry, GoAhead, Moves, explained, for_each

Client = TypeVar("Client")
T = TypeVar("T")

# The longest wait before each retry, in seconds.
PAUSES: tuple[float, ...] = (0.25, 0.5, 1, 2, 4, 8, 16, 16, 16)
# The most that a process opens to a store. One is for versioned files, such as locks, which wait for no other request.
CONNECTIONS = AT_ONCE + 1
TIMEOUT_SECONDS = 60
# An endpoint that has never answered is more likely wrong than down.
_RETRIES_BEFORE_FIRST_ANSWER = 4
_TRANSIENT = (None, 408, 429, 500, 502, 503, 504)
_DENIED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_UPLOAD_BYTES_IN_MEMORY = 16 << 20
_ENVIRONMENT = ("AWS_", "GOOGLE_", "STORAGE_EMULATOR_HOST")
_CONNECTING = threading.Lock()


class StoreError(OSError):
    """A request that failed. `status` is that of the answer, or None if no whole answer came."""

    def __init__(self, status: int | None, message: str) -> None:
        super().__init__(errno.ENOENT if status == HTTPStatus.NOT_FOUND else errno.EIO, message)
        self.status = status


class Versioned(NamedTuple):
    content: bytes
    version: str


class Download(NamedTuple):
    content: bytes
    version: str
    encoding: str


class Page(NamedTuple):
    """Part of a listing. Even an empty page may have a `token` for the next."""

    entries: list[Entry]
    token: str | None


def bucket_and_key(path: str) -> tuple[str, str]:
    bucket, _, key = path.partition("://")[2].partition("/")
    return bucket, key


def no_bucket(path: str) -> SpecError:
    return SpecError(f"There is no bucket {'/'.join(path.split('/')[:3])}. Check its name, or create it.")


@dataclass(frozen=True)
class ObjectStore(ABC, Generic[Client]):
    """A `Store`. A subclass holds only settings, and makes single requests, each of which is safe to repeat."""

    advice: ClassVar[str]
    deletes_in_request: ClassVar[int]

    @abstractmethod
    def connect(self) -> Client:
        """Returns a client that threads can share, with its own retries turned off."""

    @abstractmethod
    def translated(self, path: str) -> contextlib.AbstractContextManager[None]:
        """Turns the client's errors into `StoreError`."""

    @abstractmethod
    def _head(self, client: Client, path: str) -> Entry: ...

    @abstractmethod
    def _page(self, client: Client, prefix: str, token: str | None, delimiter: str) -> Page: ...

    @abstractmethod
    def _get(self, client: Client, path: str, start: int, stop: int | None) -> Download:
        """The bytes as they are stored."""

    @abstractmethod
    def _put(self, client: Client, path: str, file: BinaryIO, size: int) -> None: ...

    @abstractmethod
    def _put_if(self, client: Client, path: str, content: bytes, version: str | None) -> str: ...

    @abstractmethod
    def _copy(self, client: Client, source: str, target: str) -> None: ...

    @abstractmethod
    def _delete(self, client: Client, paths: Sequence[str]) -> None: ...

    def entry(self, path: str) -> Entry | None:
        with contextlib.suppress(FileNotFoundError):
            return self._request(path, lambda client: self._head(client, path))
        return None

    def entries(self, prefix: str, shallow: bool = False) -> list[Entry]:
        found: list[Entry] = []
        token = None
        while True:
            page = functools.partial(self._page, prefix=prefix, token=token, delimiter="/" if shallow else "")
            entries, token = self._request(prefix, page)
            found += entries
            if not token:
                return found

    def open(self, path: str) -> BinaryIO:
        entry = self._request(path, lambda client: self._head(client, path))

        def fetch(start: int, stop: int) -> bytes:
            with explained("read", path):
                found = self._download(path, start, stop)
            if not found or found.version != entry.version or len(found.content) != stop - start:
                raise DataError(f"{path} was written to while it was being read. Try again once it is at rest.")
            return found.content

        file = io.BufferedReader(RangedFile(entry, fetch, _session_of(self).kept))
        return decoded(file, path) if "gzip" in entry.encoding else file

    def read(self, path: str, start: int, length: int) -> bytes:
        if not length:
            return b""
        found = self._download(path, start, None if length < 0 else start + length)
        if found and "gzip" not in found.encoding:
            return found.content
        with self.open(path) as file:
            file.seek(start)
            return file.read(length)

    def read_versioned(self, path: str) -> Versioned | None:
        with contextlib.suppress(FileNotFoundError):
            found = self._request(path, lambda client: self._get(client, path, 0, None), waits=False)
            return Versioned(found.content, found.version)
        return None

    def _download(self, path: str, start: int, stop: int | None) -> Download | None:
        """None if the range starts past the end of what is stored."""
        try:
            return self._request(path, lambda client: self._get(client, path, start, stop))
        except StoreError as error:
            if error.status != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise
            return None

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        """Nothing is sent until the file is complete, so the object is whole or absent, and can be sent again."""
        with tempfile.SpooledTemporaryFile(_UPLOAD_BYTES_IN_MEMORY) as spooled:
            yield (file := cast(BinaryIO, spooled))
            size = file.tell()

            def upload(client: Client) -> None:
                file.seek(0)
                self._put(client, path, file, size)

            self._request(path, upload)

    def write_if(self, path: str, content: bytes, version: str | None) -> str | None:
        try:
            return self._request(path, lambda client: self._put_if(client, path, content, version), waits=False)
        except FileNotFoundError:
            if version is None:
                raise
        except StoreError as error:
            if error.status == HTTPStatus.NOT_IMPLEMENTED:  # Some servers that speak S3 take no conditions.
                with self.create(path) as file:
                    file.write(content)
            elif error.status not in (HTTPStatus.PRECONDITION_FAILED, HTTPStatus.CONFLICT):
                raise
        # The condition also fails on this very write, if the answer to an earlier attempt was lost.
        found = self.read_versioned(path)
        return found.version if found and found.content == content else None

    def rename(self, moves: Moves, go_ahead: GoAhead) -> None:
        def move(paths: tuple[str, str]) -> None:
            source, target = paths
            with explained("move", f"{source} to {target}"):
                self._request(source, lambda client: self._copy(client, source, target), go_ahead)
            self.delete([source], go_ahead)

        for_each(move, moves)

    def delete(self, paths: Sequence[str], go_ahead: GoAhead) -> None:
        def delete(batch: Sequence[str]) -> None:
            with explained("remove", batch[0]), contextlib.suppress(FileNotFoundError):
                self._request(batch[0], lambda client: self._delete(client, batch), go_ahead)

        step = self.deletes_in_request
        for_each(delete, [paths[start : start + step] for start in range(0, len(paths), step)])

    def delete_folder(self, folder: str, go_ahead: GoAhead) -> None:
        self.delete([entry.path for entry in self.entries(f"{folder}/")], go_ahead)

    def _request(
        self, path: str, send: Callable[[Client], T], go_ahead: GoAhead = lambda: None, waits: bool = True
    ) -> T:
        """Sends a request until it succeeds or fails for good. A 404 raises `FileNotFoundError`."""
        retries, has_answered = 0, False
        while True:
            try:
                with self.translated(path):
                    session = _session_of(self)
                with session.slots if waits else contextlib.nullcontext():
                    go_ahead()
                    has_answered = session.has_answered
                    with self.translated(path):
                        answer = send(session.client)
                session.has_answered = True
                return answer
            except StoreError as error:
                if error.status == HTTPStatus.NOT_FOUND:
                    raise FileNotFoundError(errno.ENOENT, error.strerror) from None
                pauses = PAUSES if has_answered or error.status else PAUSES[:_RETRIES_BEFORE_FIRST_ANSWER]
                if error.status not in _TRANSIENT or retries >= len(pauses):
                    raise self._final(error) from None
            time.sleep(pauses[retries] * random.uniform(0.5, 1))
            retries += 1

    def _final(self, error: StoreError) -> StoreError:
        if error.status in _DENIED:
            _session.cache_clear()  # So that the next request looks for credentials again.
        elif error.status:
            return error
        return StoreError(error.status, f"{str(error.strerror).rstrip('.')}. {self.advice}")


class _Session(Generic[Client]):
    def __init__(self, client: Client) -> None:
        self.client = client
        self.slots = threading.Semaphore(AT_ONCE)
        self.has_answered = False
        self.kept = KeptRanges()


def _session_of(store: ObjectStore[Client]) -> _Session[Client]:
    environment = tuple((name, os.environ.get(name)) for name in list(os.environ) if name.startswith(_ENVIRONMENT))
    with _CONNECTING:
        return _session(store, environment)


@functools.lru_cache(8)
def _session(store: ObjectStore[Client], environment: object) -> _Session[Client]:
    """One for the whole process, since a new client costs far more than a request does."""
    return _Session(store.connect())


def _forget_sessions() -> None:
    global _CONNECTING
    _CONNECTING = threading.Lock()
    _session.cache_clear()


# A forked process, such as a worker of PyTorch's DataLoader, must not share its parent's connections.
os.register_at_fork(after_in_child=_forget_sessions)
