"""64-bit hashes of values and of whole rows. Equal values have equal hashes in every batch."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from featmill.hashing import hash_tokens, mix
from featmill.values.arrays import flags, is_list, leaves, list_lengths, numbers, offsets_of, plain, with_leaves

_SALT = np.uint64(0x9E3779B97F4A7C15)
_GAP = np.uint64(0x6A09E667F3BCC909)


def is_text(values: pa.Array) -> bool:
    return isinstance(values, pa.StringArray | pa.BinaryArray | pa.LargeStringArray | pa.LargeBinaryArray)


def hash_numbers(values: np.ndarray) -> np.ndarray:
    # Adding 0 turns -0.0 into 0.0.
    wide = values.astype(np.float64, copy=False) + 0.0 if values.dtype.kind == "f" else values.astype(np.int64)
    return mix(wide.view(np.uint64) + _SALT)


def hash_values(flat: pa.Array) -> np.ndarray:
    """Takes an array with no dictionary. The hash of a null means nothing."""
    if is_text(flat):
        return hash_tokens(flat)
    return hash_numbers(numbers(flat.cast(pa.int8()) if pa.types.is_boolean(flat.type) else flat))


@dataclass(frozen=True, eq=False)
class Coded:
    """A column whose text, if it has any, is replaced by positions in `tokens`, so that each token is hashed once."""

    values: pa.Array
    tokens: pa.Array | None = None
    hashes: np.ndarray | None = None

    @classmethod
    def of(cls, column: pa.Array, repeats: bool = True) -> Self:
        """Without `repeats`, as for images, no time is spent on finding equal values."""
        flat = leaves(column)
        if pa.types.is_dictionary(flat.type):
            tokens = flat.dictionary
            if is_text(tokens) and not tokens.null_count and len(tokens) <= 2 * len(flat):
                return cls(with_leaves(column, flat.indices), tokens, hash_tokens(tokens))
            flat = plain(flat)
        if not is_text(flat):
            return cls(with_leaves(column, flat.cast(pa.int64()) if pa.types.is_boolean(flat.type) else flat))
        if repeats:
            encoded = flat.dictionary_encode()
            return cls(with_leaves(column, encoded.indices), encoded.dictionary, hash_tokens(encoded.dictionary))
        positions = pa.array(np.arange(len(flat)), mask=flags(flat.is_null()))
        return cls(with_leaves(column, positions), flat, hash_tokens(flat))

    def row_hashes(self) -> np.ndarray:
        return self._hashes_of(self.values)

    def _hashes_of(self, values: pa.Array) -> np.ndarray:
        if values.null_count == len(values):
            return np.full(len(values), _GAP)
        if is_list(values):
            hashes = _hash_lists(self._hashes_of(values.flatten()), list_lengths(values))
        else:
            hashes = hash_numbers(numbers(values)) if self.hashes is None else self.hashes.take(numbers(values))
        return np.where(flags(values.is_valid()), hashes, _GAP) if values.null_count else hashes


def _hash_lists(items: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    offsets = offsets_of(lengths)
    positions = np.arange(1, len(items) + 1) - np.repeat(offsets[:-1], lengths)
    sums = np.zeros(len(items) + 1, np.uint64)
    np.cumsum(mix(items + positions.astype(np.uint64) * _SALT), out=sums[1:])
    return mix(np.diff(sums[offsets]) + _SALT)


class RowHasher:
    """Adds up the columns' hashes, each times an odd number of its own, so that swapped values differ."""

    def __init__(self, rows: int) -> None:
        self.hashes = np.zeros(rows, np.uint64)
        self.columns = 0

    def add(self, column: Coded) -> None:
        self.columns += 1
        self.hashes += column.row_hashes() * (mix(np.array([self.columns])) | np.uint64(1))
