"""The versions of the code that makes a data set."""

import functools
import importlib.metadata
import platform

import featmill

_LIBRARIES = ("apache-beam", "tensorflow", "tensorflow-transform", "pyarrow", "numpy", "isal", "zlib-ng")


@functools.cache
def versions() -> dict[str, str | None]:
    """Returns the manifest's `versions`, with None for a library that is not installed."""
    found: dict[str, str | None] = {"featmill": featmill.__version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        found[name] = next((one.version for one in importlib.metadata.distributions(name=name)), None)
    return found
