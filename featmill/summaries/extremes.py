"""The least and the greatest value."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from featmill.summaries.base import Summary


@dataclass(frozen=True)
class Extremes(Summary):
    count: int = 0
    least: float = np.inf
    greatest: float = -np.inf

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        # Adding 0 turns -0.0 into 0.0, of which `min` would keep whichever came first.
        return cls(len(values), values.min().item() + 0, values.max().item() + 0) if len(values) else cls()

    @classmethod
    def merge(cls, summaries: Iterable[Self]) -> Self:
        merged = cls()
        for one in summaries:
            merged = cls(merged.count + one.count, min(merged.least, one.least), max(merged.greatest, one.greatest))
        return merged
