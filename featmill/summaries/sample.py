"""A repeatable sample, for quantiles."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from featmill.summaries.base import Summary

# Quantiles are exact up to this many values. Past it a quantile's rank has a standard error of at most 0.16%.
SAMPLE_SIZE = 100_000


@dataclass(frozen=True, eq=False)
class Sample(Summary):
    """The values with the lowest tickets, where a ticket is a hash of the value's place in the input."""

    count: int
    values: np.ndarray
    tickets: np.ndarray
    size: int = SAMPLE_SIZE

    @classmethod
    def of(cls, values: np.ndarray, tickets: np.ndarray, size: int = SAMPLE_SIZE) -> Self:
        return cls(len(values), values, tickets, size)._cut()

    @classmethod
    def merge(cls, summaries: Iterable[Self]) -> Self:
        return reduce(cls._joined, summaries)

    def _joined(self, other: Self) -> Self:
        values, tickets = np.concatenate([self.values, other.values]), np.concatenate([self.tickets, other.tickets])
        return type(self)(self.count + other.count, values, tickets, self.size)._cut()

    def _cut(self) -> Self:
        if len(self.values) <= self.size:
            return self
        kept = np.argpartition(self.tickets, self.size)[: self.size]
        return type(self)(self.count, self.values[kept], self.tickets[kept], self.size)

    def ordered(self) -> np.ndarray:
        return np.sort(self.values + 0)  # Adding 0 turns -0.0 into 0.0, which sort doesn't tell apart.
