"""What a batch's values of one feature in one split come to, in a form that merges with other batches'."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.hashing import hash_tokens
from featmill.statistics.fingerprints import hash_numbers
from featmill.statistics.roles import EXACT_VALUES
from featmill.statistics.sampling import Drawn
from featmill.summaries.extremes import Extremes
from featmill.summaries.moments import Moments
from featmill.values.arrays import flags, numbers

_LONGEST_TOKEN = 100


@dataclass(frozen=True, eq=False)
class Distinct:
    """Every distinct value with its count; or, once there are more than `limit`, only their lowest hashes."""

    limit: int
    hashes: np.ndarray
    values: pa.Array | None = None
    counts: np.ndarray | None = None

    @classmethod
    def of(cls, limit: int, hashes: np.ndarray, values: pa.Array, counts: np.ndarray) -> Self:
        """A value may be listed more than once."""
        if len(hashes) > 2 * limit:
            low = _sorted_once(hashes[hashes < np.uint64((2 * limit << 64) // len(hashes))])
            if len(low) > limit:
                return cls(limit, low[:limit])
        unique, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        if len(unique) > limit:
            return cls(limit, unique[:limit])
        return cls(limit, unique, values.take(first), np.bincount(inverse, counts).astype(np.int64))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        limit, hashes = parts[0].limit, np.concatenate([part.hashes for part in parts])
        counts = [part.counts for part in parts if part.counts is not None]
        if len(counts) < len(parts):
            return cls(limit, _sorted_once(hashes)[:limit])
        return cls.of(limit, hashes, pa.concat_arrays([part.values for part in parts]), np.concatenate(counts))

    def estimate(self) -> int:
        if self.values is not None:
            return len(self.hashes)
        return max(self.limit + 1, ((self.limit - 1) << 64) // int(self.hashes[-1]))


def _sorted_once(hashes: np.ndarray) -> np.ndarray:
    return _runs(np.sort(hashes))[0]


def _runs(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_edge = np.ones(len(ordered) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
    edges = np.flatnonzero(is_edge)
    return ordered[edges[:-1]], edges[1:] - edges[:-1]


def counted_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct numbers in order, and how often each occurs."""
    if values.dtype.kind == "i" and len(values):
        least = int(values.min())
        if int(values.max()) - least < 2 * len(values):
            counts = np.bincount(values - least if least else values)
            present = np.flatnonzero(counts)
            return present + least, counts[present]
    distinct, counts = _runs(np.sort(values))
    return distinct + 0, counts  # Adding 0 turns -0.0 into 0.0.


def shortened(tokens: pa.Array) -> pa.Array:
    """Long tokens cut short, with their hash behind, so that those that differ still do."""
    tokens = tokens.cast(pa.binary())
    is_long = flags(pc.greater(pc.binary_length(tokens), _LONGEST_TOKEN))
    if not is_long.any():
        return tokens
    long = tokens.filter(is_long)
    hashes = pa.array(hash_tokens(long) >> np.uint64(32)).cast(pa.string()).cast(pa.binary())
    joined = pc.binary_join_element_wise(pc.binary_slice(long, 0, _LONGEST_TOKEN), hashes, b"... #")
    return pc.replace_with_mask(tokens, is_long, joined)


@dataclass(frozen=True, eq=False)
class Tally:
    """All of it is exact but `sample`. Only numbers have `moments` and `zeros`, and only text has `bytes`."""

    count: int
    distinct: Distinct
    sample: Drawn
    extremes: Extremes
    moments: Moments | None = None
    zeros: int = 0
    bytes: int = 0

    @classmethod
    def of_integers(cls, values: np.ndarray, sample: Drawn, limit: int) -> Self:
        """For ids, whose mean says nothing."""
        return cls._of_counted(*counted_values(values), sample, limit)

    @classmethod
    def of_numbers(cls, values: np.ndarray, sample: Drawn) -> Self:
        distinct, counts = counted_values(values)
        tally = cls._of_counted(distinct, counts, sample, EXACT_VALUES)
        return replace(tally, moments=_moments(values, distinct, counts), zeros=int(counts[distinct == 0].sum()))

    @classmethod
    def _of_counted(cls, distinct: np.ndarray, counts: np.ndarray, sample: Drawn, limit: int) -> Self:
        count = int(counts.sum())
        extremes = Extremes(count, distinct[0].item(), distinct[-1].item()) if count else Extremes()
        return cls(count, Distinct.of(limit, hash_numbers(distinct), pa.array(distinct), counts), sample, extremes)

    @classmethod
    def of_tokens(cls, positions: np.ndarray, tokens: pa.Array, hashes: np.ndarray, sample: Drawn) -> Self:
        """`positions` and the sample's values point into `tokens`."""
        counts = np.bincount(positions, minlength=len(tokens))
        used = np.flatnonzero(counts > 0)
        distinct = Distinct.of(EXACT_VALUES, hashes[used], pa.array(used), counts[used])
        if distinct.values is not None:
            distinct = replace(distinct, values=shortened(tokens.take(distinct.values)))
        size = int(counts @ numbers(pc.binary_length(tokens)).astype(np.int64))
        sample = replace(sample, values=shortened(tokens.take(sample.values)))
        return cls(len(positions), distinct, sample, Extremes(), bytes=size)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        moments = [part.moments for part in parts if part.moments is not None]
        return cls(
            sum(part.count for part in parts),
            Distinct.merge([part.distinct for part in parts]),
            Drawn.merge([part.sample for part in parts]),
            Extremes.merge(part.extremes for part in parts),
            Moments.merge(moments) if moments else None,
            sum(part.zeros for part in parts),
            sum(part.bytes for part in parts),
        )


def _moments(values: np.ndarray, distinct: np.ndarray, counts: np.ndarray) -> Moments:
    if values.dtype.kind == "i" and len(values):
        largest = max(-int(distinct[0]), int(distinct[-1]))
        if largest**2 * len(values) < 2**63:  # Then int64 holds both sums, and there are few distinct values to add.
            return Moments(len(values), Fraction(int(distinct @ counts)), Fraction(int(distinct**2 @ counts)))
    return Moments.of(values)
