"""Fails a build whose input changes under it, since its pieces would come from different versions of a file."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from featmill.errors import DataError
from featmill.storage.base import FileInfo
from featmill.storage.files import FILES
from featmill.storage.paths import is_url

_REQUESTS_AT_ONCE = 16


def require_unchanged(files: Iterable[FileInfo]) -> None:
    """Holds each file's size and time of change against those that it was listed with."""
    listed = list(files)
    if len(listed) > 1 and is_url(listed[0].path):
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            list(threads.map(_require_same, listed))
    else:
        for file in listed:
            _require_same(file)


def _require_same(file: FileInfo) -> None:
    now = FILES.info(file.path)
    if now is None:
        change = "it is gone"
    elif now.size != file.size:
        change = f"it had {file.size:,} bytes, and now has {now.size:,}"
    elif now.modified != file.modified:
        change = "it was written to"
    else:
        return
    raise changed_error(file.path, change) from None


def changed_error(path: str, change: str) -> DataError:
    advice = "Nothing is published. Build again once the input is at rest."
    return DataError(f"{path} changed during the build: {change}. {advice}")


@contextmanager
def unchanged(files: Iterable[FileInfo]) -> Iterator[None]:
    """Surrounds the reading of these files. If one has changed, that is the error, whatever it made the reader say."""
    try:
        yield
    except Exception:
        require_unchanged(files)
        raise
    require_unchanged(files)
