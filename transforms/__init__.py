"""The PTransforms of a build, one a file, each thin over plain functions in the rest of featmill.

Those in `__all__` are public. The others are not, and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from featmill.transforms.read_records import ReadRecords
    from featmill.transforms.write_shards import WriteShards

__all__ = ["ReadRecords", "WriteShards"]

# Imported on first use, so that a worker that needs one stage doesn't import them all.
_MODULES = {"ReadRecords": "read_records", "WriteShards": "write_shards"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
