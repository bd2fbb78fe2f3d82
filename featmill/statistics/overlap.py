"""Finds the rows outside train whose features also occur in it, from one hash for each row."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from featmill.values.arrays import offsets_of

# Equal rows of a batch are one entry, so that a row that fills the input doesn't fill a bucket.
_ENTRY = np.dtype([("hash", "<u8"), ("first", "<i8"), ("count", "<u4"), ("split", "<i2")])
_ROWS_IN_BUCKET = 4_000_000


@dataclass(frozen=True)
class Overlap:
    """How many rows of a split have a twin in train; the number of the first, and that of its first twin."""

    split: int
    rows: int
    first: int
    twin: int


def bucket_count(rows: int) -> int:
    return math.ceil(rows / _ROWS_IN_BUCKET)


def entries_of(hashes: np.ndarray, numbers: np.ndarray, split: int) -> np.ndarray:
    """Takes the rows of one batch that are in one split."""
    order = np.argsort(hashes)
    hashes = hashes[order]
    starts = np.flatnonzero(np.concatenate([[True], hashes[1:] != hashes[:-1]]))
    entries = np.empty(len(starts), _ENTRY)
    entries["hash"], entries["split"] = hashes[starts], split
    entries["first"] = np.minimum.reduceat(numbers[order], starts)
    entries["count"] = np.diff(starts, append=len(hashes))
    return entries


def dealt(entries: Sequence[np.ndarray], buckets: int) -> Iterator[tuple[int, bytes]]:
    """Equal hashes go to the same bucket."""
    joined = np.concatenate([np.zeros(0, _ENTRY), *entries])
    if buckets == 1:
        yield 0, joined.tobytes()
        return
    bucket_of = (joined["hash"] % np.uint64(buckets)).astype(np.int64)
    joined, starts = joined[np.argsort(bucket_of)], offsets_of(np.bincount(bucket_of, minlength=buckets))
    for bucket in np.flatnonzero(np.diff(starts)).tolist():
        yield bucket, joined[starts[bucket] : starts[bucket + 1]].tobytes()


def find_overlaps(blocks: Iterable[bytes], train: int) -> Iterator[Overlap]:
    """Takes all of one bucket."""
    entries = np.frombuffer(b"".join(blocks), _ENTRY)
    in_train = entries["split"] == train
    hashes, firsts, others = entries["hash"][in_train], entries["first"][in_train], entries[~in_train]
    if not len(hashes):
        return
    known = np.sort(hashes)
    twins = others[known.take(np.searchsorted(known, others["hash"]), mode="clip") == others["hash"]]
    for split in np.unique(twins["split"]).tolist():
        found = twins[twins["split"] == split]
        first = found[found["first"].argmin()]
        twin = firsts[hashes == first["hash"]].min()
        yield Overlap(split, int(found["count"].sum()), int(first["first"]), int(twin))


def merge_overlaps(overlaps: Iterable[Overlap]) -> list[Overlap]:
    """One for each split that has any."""
    merged: dict[int, Overlap] = {}
    for one in sorted(overlaps, key=lambda one: (one.split, one.first)):
        first = merged.get(one.split)
        merged[one.split] = Overlap(one.split, first.rows + one.rows, first.first, first.twin) if first else one
    return list(merged.values())
