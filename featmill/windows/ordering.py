"""Sorts and searches by several columns at once, by packing them into one integer."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from featmill.values.kinds import INT64_RANGE

_LARGEST = INT64_RANGE[1]


def sortable(values: np.ndarray) -> np.ndarray:
    """Returns integers that compare as the numbers do."""
    if values.dtype.kind != "f":
        return values.astype(np.int64, copy=False)
    bits = (values + 0.0).view(np.int64)  # -0.0 is 0.0.
    return bits ^ ((bits >> 63) & _LARGEST)


def packed(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Returns one integer for each row, from 0 up, that compares as the row's integers do from left to right."""
    count = len(columns[0])
    result, size = np.zeros(count, np.int64), 1
    for column in columns if count else ():
        low = int(column.min())
        span = int(column.max()) - low + 1
        if size * span > _LARGEST and size > count:
            result, size = _dense_ranks(result)
        if size * span > _LARGEST:
            (column, span), low = _dense_ranks(column), 0
        if span > 1:
            result *= span
            result += column - low
            size *= span
    return result


def _dense_ranks(values: np.ndarray) -> tuple[np.ndarray, int]:
    distinct, ranks = np.unique(values, return_inverse=True)
    return ranks, len(distinct)


def sort_order(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Returns the indices that sort rows of integers. Equal rows keep their order."""
    keys = packed(columns)
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)) >> (63 - bits):
        keys, _ = _dense_ranks(keys)
    # Sorting numbers that end in their own index is several times quicker than a stable argsort.
    keys <<= bits
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= (1 << bits) - 1
    return keys


def codes_of(columns: Sequence[pa.Array], count: int) -> np.ndarray:
    """Returns a small integer for each of `count` rows, equal exactly where all their values are. None may be null."""
    codes = [column.dictionary_encode().indices.to_numpy() for column in columns]
    if len(codes) > 1:
        return codes_of([pa.array(packed(codes))], count)
    return codes[0] if codes else np.zeros(count, np.int32)


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """Returns where each run of equal rows starts, and where the last one ends."""
    is_start = np.ones(len(columns[0]) + 1, bool)
    is_start[1:-1] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(is_start)


def at_ends_of_runs(starts: np.ndarray, first: int, last: int) -> np.ndarray:
    """Marks the `first` and the `last` so many rows of each run."""
    lengths, places = np.diff(starts), np.arange(starts[-1])
    return (places < np.repeat(starts[:-1] + first, lengths)) | (places >= np.repeat(starts[1:] - last, lengths))
