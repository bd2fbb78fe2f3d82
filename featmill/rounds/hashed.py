"""An exchanged round whose ranges are ranges of a hash, for keys that need no order and are never cut."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from featmill.rounds.base import ExchangedRound

# A uint64 hash of the entry's key, which `send` and `send_table` must give. Unequal keys may share one.
HASH = "hash"


class HashedRound(ExchangedRound[int]):
    """Its borders are the number of ranges."""

    def sample(self, entries: pa.Table, range_bytes: int) -> int:
        return entries.nbytes

    def borders(self, samples: list[int], range_bytes: int) -> int:
        return range_count(sum(samples), range_bytes)

    def cut(self, entries: pa.Table, borders: int) -> Iterator[tuple[int, pa.Table]]:
        return hash_ranges(entries, borders)


def range_count(all_bytes: int, range_bytes: int) -> int:
    return max(1, math.ceil(all_bytes / range_bytes))


def hash_ranges(entries: pa.Table, count: int) -> Iterator[tuple[int, pa.Table]]:
    """Yields the index of each of `count` ranges of `HASH` that has entries, with those."""
    ranges = (entries[HASH].to_numpy() >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)
    ranges, entries = by_bucket(ranges, entries)
    return ((index, entries[rows]) for index, rows in runs(ranges))


def by_bucket(buckets: np.ndarray, rows: pa.Table) -> tuple[np.ndarray, pa.Table]:
    """Returns both in the order of the buckets. The rows of one bucket keep their order."""
    if (buckets[1:] >= buckets[:-1]).all():
        return buckets, rows
    order = np.argsort(buckets.astype(np.min_scalar_type(buckets.max())), kind="stable")  # 16 bits sort by radix.
    return buckets[order], rows.take(order)


def runs(values: np.ndarray) -> Iterator[tuple[int, slice]]:
    """Yields each run of equal values: the value, and where it lies."""
    starts = np.flatnonzero(np.diff(values, prepend=values[:1] + 1)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(values)], strict=False):
        yield int(values[start]), slice(start, stop)
