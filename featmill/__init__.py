"""Turns raw files into checked, encoded, split and sharded TFRecords.

`__all__` is the whole public API, with that of `featmill.pipelines`, `featmill.transforms` and `featmill.testing`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from featmill.errors import DataError, FeatmillError, GateError, SpecError

if TYPE_CHECKING:
    from featmill.dataset.dataset import Dataset, open
    from featmill.loading.load import load
    from featmill.pipelines.run import build
    from featmill.plugins.step import Step
    from featmill.spec.model import Spec
    from featmill.vocabulary.vocabulary import Vocabulary

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "Dataset",
    "FeatmillError",
    "GateError",
    "Spec",
    "SpecError",
    "Step",
    "Vocabulary",
    "build",
    "load",
    "open",
]

# Imported on first use, so that a trainer never pays for Beam, nor a build for TensorFlow.
_MODULES = {
    "Dataset": "featmill.dataset.dataset",
    "Spec": "featmill.spec.model",
    "Step": "featmill.plugins.step",
    "Vocabulary": "featmill.vocabulary.vocabulary",
    "build": "featmill.pipelines.run",
    "load": "featmill.loading.load",
    "open": "featmill.dataset.dataset",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'featmill' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
