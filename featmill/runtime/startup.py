"""Sets up a process of featmill's own for speed. A caller's process is left as it is."""

import ctypes
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Beam imports these if it can, for DataFrames and for Google's services. The local runner has no use for them.
UNUSED_LOCALLY = ("pandas", "google.cloud.bigquery", "google.cloud.dataflow", "google.cloud.pubsub")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _Without:
    """An import hook that hides packages."""

    def __init__(self, hidden: tuple[str, ...]) -> None:
        self._hidden = hidden

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._hidden:
            raise ModuleNotFoundError(f"featmill starts without {name}.", name=name)


@contextmanager
def without(*packages: str) -> Iterator[None]:
    """For libraries that import these if they can, and do as well if they can't."""
    sys.meta_path.insert(0, hook := _Without(packages))
    try:
        yield
    finally:
        sys.meta_path.remove(hook)


@contextmanager
def importing(*hidden: str) -> Iterator[None]:
    """Searching for garbage among modules that are being imported takes a quarter of the time of importing Beam."""
    if "apache_beam" in sys.modules:
        yield
        return
    gc.disable()
    try:
        with without(*hidden):
            yield
    finally:
        gc.freeze()
        gc.enable()


def keep_pandas_from_arrow() -> None:
    """Arrow looks for pandas once, when it makes its first array, and again only if it is asked for a DataFrame."""
    import pyarrow as pa

    with without("pandas"):
        pa.array([0])


def let_arrow_find_pandas(types: object) -> None:
    """Without pandas, Arrow can't turn a time in nanoseconds into a Python value, as the text of a reject needs."""
    import pyarrow as pa

    if "[ns" in str(types):
        pa.array([0]).to_pandas()


def keep_freed_memory() -> None:
    """Each batch needs the memory that the last one freed. By default the allocators of C and of Arrow give it back to
    the system at once, and faulting it in again takes a twentieth of a build's time. Call this before importing Arrow.
    """
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "1000")
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
