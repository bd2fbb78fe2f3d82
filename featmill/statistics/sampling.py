"""Which rows stand for their split. A row's ticket and its split's size decide, so no worker needs to ask another."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from featmill.hashing import item_tickets
from featmill.values.arrays import leaf_rows, leaves

# A split with no more rows is taken whole. Otherwise a share, or a quantile's rank, has a standard error of 0.35%.
SAMPLED_ROWS = 20_000
# The most values that are kept from the lists of those rows.
SAMPLED_VALUES = 50_000


@dataclass(frozen=True, eq=False)
class SplitRows:
    """The rows of one batch that are in one split. `total` counts the whole split."""

    name: str
    rows: np.ndarray
    tickets: np.ndarray
    total: int

    def drawn(self, expected: int) -> np.ndarray:
        """Positions in `rows`, such that the whole split gives about `expected`."""
        if self.total <= expected:
            return np.arange(len(self.rows))
        return np.flatnonzero(self.tickets < np.uint64((expected << 64) // self.total))

    @cached_property
    def sampled(self) -> np.ndarray:
        return self.drawn(SAMPLED_ROWS)

    @cached_property
    def sampled_tickets(self) -> np.ndarray:
        return self.tickets[self.sampled]

    def of(self, column: pa.Array) -> pa.Array:
        return column if len(self.rows) == len(column) else column.take(self.rows)


def by_split(
    names: Sequence[str], assignment: np.ndarray, tickets: np.ndarray, sizes: Mapping[str, int]
) -> Iterator[SplitRows]:
    for index, name in enumerate(names):
        rows = np.flatnonzero(assignment == index)
        if len(rows):
            yield SplitRows(name, rows, tickets[rows], sizes[name])


@dataclass(frozen=True, eq=False)
class Drawn:
    """The values with the lowest tickets, gaps included."""

    values: pa.Array
    tickets: np.ndarray

    @classmethod
    def of_lists(cls, lists: pa.Array, tickets: np.ndarray) -> Self:
        lengths = np.bincount(leaf_rows(lists), minlength=len(lists))
        return cls(leaves(lists), item_tickets(tickets, lengths, "statistics")).lowest(SAMPLED_VALUES)

    @classmethod
    def merge(cls, samples: Sequence[Self], size: int = SAMPLED_VALUES) -> Self:
        values = pa.concat_arrays([sample.values for sample in samples])
        return cls(values, np.concatenate([sample.tickets for sample in samples])).lowest(size)

    def lowest(self, size: int) -> Self:
        if len(self.tickets) <= size:
            return self
        kept = np.argpartition(self.tickets, size)[:size]
        return type(self)(self.values.take(kept), self.tickets[kept])

    def in_ticket_order(self) -> pa.Array:
        return self.values.take(np.argsort(self.tickets))
