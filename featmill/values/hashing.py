"""Hashes of whole columns. Splits and record order depend on them, so their values must never change."""

import farmhash
import numpy as np
import pyarrow as pa

from featmill.values.arrays import bytes_and_offsets, places_in_lists

_LONGEST_HASHED_BY_WORDS = 64
_MIX_FACTORS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_LENGTH_FACTOR = 0x9E3779B97F4A7C15
_ALL_BITS = 2**64 - 1
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def mix(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64's finalizer: a one-to-one scramble of 64-bit numbers."""
    mixed = numbers.astype(np.uint64)
    mixed ^= mixed >> np.uint64(30)
    mixed *= np.uint64(_MIX_FACTORS[0])
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(_MIX_FACTORS[1])
    mixed ^= mixed >> np.uint64(31)
    return mixed


def seeded_key(seed: int, purpose: str) -> np.uint64:
    """A key for one use of the spec's seed, unrelated to its other uses."""
    return np.uint64(farmhash.fingerprint64(f"{seed}:{purpose}"))


def item_tickets(row_tickets: np.ndarray, lengths: np.ndarray, purpose: str) -> np.ndarray:
    """For each item of each row's list, a hash of the row's ticket and the item's place."""
    places = places_in_lists(lengths).astype(np.uint64)
    return mix(np.repeat(row_tickets, lengths) + mix(places + seeded_key(0, purpose)))


def uniform(hashes: np.ndarray) -> np.ndarray:
    """Each hash as a number from 0 up to 1."""
    return (hashes >> np.uint64(11)) * 2.0**-53


def fingerprint64(tokens: pa.Array) -> np.ndarray:
    """FarmHash's Fingerprint64 of each token, which is TensorFlow's hash. There must be no nulls."""
    as_bytes = tokens.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    return np.fromiter(map(farmhash.fingerprint64, as_bytes), np.uint64, len(tokens))


def hash_token(token: bytes) -> int:
    """`hash_tokens` for one token, in a fraction of the time that NumPy's calls take."""
    if len(token) > _LONGEST_HASHED_BY_WORDS:
        return int(farmhash.fingerprint64(token))
    hashed = _mix_one(int.from_bytes(token[:8], "little") + len(token) * _LENGTH_FACTOR & _ALL_BITS)
    for position in range(8, len(token), 8):
        hashed = _mix_one(hashed ^ int.from_bytes(token[position : position + 8], "little"))
    return hashed


def _mix_one(number: int) -> int:
    number = (number ^ number >> 30) * _MIX_FACTORS[0] & _ALL_BITS
    number = (number ^ number >> 27) * _MIX_FACTORS[1] & _ALL_BITS
    return number ^ number >> 31


def hash_tokens(tokens: pa.Array) -> np.ndarray:
    """A 64-bit hash of each token. Quicker than `fingerprint64`, since it reads eight bytes of all tokens at once."""
    data, offsets = bytes_and_offsets(tokens)
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    word_at = np.ndarray(len(data) + 1, "<u8", padded, strides=(1,))
    starts, lengths = offsets[:-1], np.diff(offsets)

    def word(rows: np.ndarray | slice, position: int) -> np.ndarray:
        return word_at[starts[rows] + position] & _LOW_BYTES[np.minimum(lengths[rows] - position, 8)]

    hashes = mix(word(slice(None), 0) + lengths.astype(np.uint64) * np.uint64(_LENGTH_FACTOR))
    is_long = lengths > _LONGEST_HASHED_BY_WORDS
    rows, position = np.flatnonzero((lengths > 8) & ~is_long), 8
    while len(rows):
        hashes[rows] = mix(hashes[rows] ^ word(rows, position))
        position += 8
        rows = rows[lengths[rows] > position]
    if is_long.any():
        hashes[is_long] = fingerprint64(tokens.filter(is_long))
    return hashes
