"""The PTransforms of a build, one a file, each thin over plain functions in the rest of featmill.

Those in `__all__` are public. The others are not, and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from featmill.transforms.build_vocabulary import BuildVocabulary
    from featmill.transforms.encode_features import EncodeFeatures
    from featmill.transforms.fit_features import FitFeatures
    from featmill.transforms.read_records import ReadRecords
    from featmill.transforms.split_records import SplitRecords
    from featmill.transforms.validate_records import ValidateRecords
    from featmill.transforms.write_shards import WriteShards

__all__ = [
    "BuildVocabulary",
    "EncodeFeatures",
    "FitFeatures",
    "ReadRecords",
    "SplitRecords",
    "ValidateRecords",
    "WriteShards",
]

# Imported on first use, so that a worker that needs one stage doesn't import them all.
_MODULES = {
    "BuildVocabulary": "build_vocabulary",
    "EncodeFeatures": "encode_features",
    "FitFeatures": "fit_features",
    "ReadRecords": "read_records",
    "SplitRecords": "split_records",
    "ValidateRecords": "validate_records",
    "WriteShards": "write_shards",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
