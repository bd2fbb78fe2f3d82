"""A seeded permutation that any worker can evaluate for its own rows, with no array of all of them."""

import math

import numpy as np

from featmill.values.hashing import mix, seeded_key

_ROUNDS = 6
# With fewer values than this, six rounds reach only some of the permutations, and not evenly.
_SMALLEST_SIDE = 16
# A number stays where it was through every round with a chance of one in 2 to this power.
_SWAP_ROUNDS = 24


def permute(numbers: np.ndarray, count: int, seed: int, purpose: str) -> np.ndarray:
    """Where each of `numbers` goes in a permutation of `range(count)`.

    A Feistel network permutes a square of at least `count` cells; a result past `count` is fed back until it fits.
    """
    side = max(math.isqrt(max(count - 1, 0)) + 1, _SMALLEST_SIDE)
    cells = np.arange(side, dtype=np.uint64)
    # A round's function has only `side` inputs, so it is a table.
    rounds = [
        (mix(cells + seeded_key(seed, f"{purpose}:{round}")) % np.uint64(side)).astype(np.int64)
        for round in range(_ROUNDS)
    ]
    results = _feistel(numbers, side, rounds)
    outside = np.flatnonzero(results >= count)
    while len(outside):
        results[outside] = _feistel(results[outside], side, rounds)
        outside = outside[results[outside] >= count]
    return results


def _feistel(numbers: np.ndarray, side: int, rounds: list[np.ndarray]) -> np.ndarray:
    left, right = np.divmod(numbers.astype(np.int64), side)
    for table in rounds:
        mixed = left + table[right]
        left, right = right, mixed - side * (mixed >= side)
    return left * side + right


def permute_each(numbers: np.ndarray, counts: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where each number goes in the permutation of `range(count)` that its key picks.

    The swap-or-not shuffle of Hoang, Morris and Rogaway. Unlike `permute` it costs no more for a tiny count.
    """
    places, sizes = numbers.astype(np.uint64), counts.astype(np.uint64)
    for round in range(_SWAP_ROUNDS):
        round_keys = mix(keys + seeded_key(round, "swap"))
        partners = ((round_keys >> np.uint64(1)) + sizes - places) % sizes
        swaps = mix(round_keys ^ np.maximum(places, partners)) >= np.uint64(2**63)
        places = np.where(swaps, partners, places)
    return places.astype(np.int64)
