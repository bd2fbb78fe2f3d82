"""Finds tokens in a vocabulary, in time that doesn't grow with the vocabulary."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.hashing import hash_tokens
from featmill.values.arrays import flags, offsets_of


class TokenIndex:
    """A hash table that is built once. Arrow's `index_in` would build its own anew for every batch."""

    def __init__(self, tokens: pa.Array) -> None:
        """A null in `tokens` keeps its position and is never found."""
        self._tokens = tokens
        hashes = hash_tokens(tokens)
        self._positions = np.argsort(hashes).astype(np.int32)
        self._hashes = np.append(hashes[self._positions], ~np.uint64(0))  # Every search stops at this last one.
        bits = len(tokens).bit_length() + 1
        self._shift = np.uint64(64 - bits)
        slots = (hashes >> self._shift).astype(np.int64)
        self._slot_starts = offsets_of(np.bincount(slots, minlength=1 << bits)).astype(np.int32)

    def find(self, tokens: pa.Array) -> np.ndarray:
        """Each token's position, or -1."""
        found = np.full(len(tokens), -1, np.int64)
        hashes = hash_tokens(tokens)
        rows = np.arange(len(tokens))
        places = self._slot_starts[(hashes >> self._shift).astype(np.int64)]
        while len(rows):
            stored = self._hashes[places]
            goes_on = (stored <= hashes) & (places < len(self._positions))
            alike = np.flatnonzero(goes_on & (stored == hashes))
            positions = self._positions[places[alike]]
            same = flags(pc.equal(self._tokens.take(positions), tokens.take(rows[alike])))
            found[rows[alike[same]]] = positions[same]
            goes_on[alike[same]] = False
            rows, places, hashes = rows[goes_on], places[goes_on] + 1, hashes[goes_on]
        return found
