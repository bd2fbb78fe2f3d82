"""Finds tokens in a vocabulary, in time that doesn't grow with the vocabulary."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values.arrays import flags
from featmill.values.hashing import hash_tokens

_POSITION_BITS = np.uint64(2**32 - 1)
_MOST_SLOT_BITS = 25
# Hashing takes several times the memory of its tokens.
_TOKENS_AT_ONCE = 1 << 18


class TokenIndex:
    """A hash table that is built once. Arrow's `index_in` would build its own anew for every batch.

    Its entries are sorted, and each is the high half of a token's hash above the token's position.
    """

    def __init__(self, tokens: pa.Array) -> None:
        """A null in `tokens` keeps its position and is never found."""
        self._tokens = tokens
        bits = min(len(tokens).bit_length() + 1, _MOST_SLOT_BITS)
        self._shift = np.uint64(64 - bits)
        self._entries = np.arange(len(tokens) + 1, dtype=np.uint64)
        self._entries[-1] = ~np.uint64(0)  # Every search stops at this last one.
        self._slot_starts = np.zeros((1 << bits) + 1, np.int32)
        for start in range(0, len(tokens), _TOKENS_AT_ONCE):
            hashes = hash_tokens(tokens[start : start + _TOKENS_AT_ONCE])
            self._entries[start : start + len(hashes)] |= hashes & ~_POSITION_BITS
            np.add.at(self._slot_starts, self._slots(hashes) + 1, np.int32(1))
        self._entries.sort()
        np.cumsum(self._slot_starts, dtype=np.int32, out=self._slot_starts)

    def _slots(self, hashes: np.ndarray) -> np.ndarray:
        return (hashes >> self._shift).view(np.int64)

    def find(self, tokens: pa.Array) -> np.ndarray:
        """Each token's position, or -1."""
        found = np.full(len(tokens), -1, np.int64)
        hashes = hash_tokens(tokens) | _POSITION_BITS
        rows = np.arange(len(tokens))
        places = self._slot_starts[self._slots(hashes)]
        while len(rows):
            stored = self._entries[places]
            goes_on = (stored <= hashes) & (places < len(self._tokens))
            alike = np.flatnonzero(goes_on & (stored | _POSITION_BITS == hashes))
            positions = (stored[alike] & _POSITION_BITS).view(np.int64)
            same = flags(pc.equal(self._tokens.take(positions), tokens.take(rows[alike])))
            found[rows[alike[same]]] = positions[same]
            goes_on[alike[same]] = False
            rows, places, hashes = rows[goes_on], places[goes_on] + 1, hashes[goes_on]
        return found
