"""Finds tokens in a vocabulary, in time that doesn't grow with the vocabulary."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values.arrays import flags
from featmill.values.hashing import hash_token, hash_tokens

_POSITION_BITS = np.uint64(2**32 - 1)
_MOST_SLOT_BITS = 25
# Hashing takes several times the memory of its tokens.
_TOKENS_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False)
class TokenIndex:
    """A hash table that is built once. Arrow's `index_in` would build its own anew for every batch.

    Attributes:
        tokens: text or bytes. A null keeps its position and is never found.
        entries: sorted, and each the high half of a token's hash above the token's position.
        slot_starts: for each value of a hash's bits above `shift`, its first entry.
    """

    tokens: pa.Array
    entries: np.ndarray
    slot_starts: np.ndarray
    shift: int

    @classmethod
    def of(cls, tokens: pa.Array) -> Self:
        bits = min(len(tokens).bit_length() + 1, _MOST_SLOT_BITS)
        entries = np.arange(len(tokens) + 1, dtype=np.uint64)
        entries[-1] = ~np.uint64(0)  # Every search stops at this last one.
        index = cls(tokens, entries, np.zeros((1 << bits) + 1, np.int32), 64 - bits)
        for start in range(0, len(tokens), _TOKENS_AT_ONCE):
            hashes = hash_tokens(tokens[start : start + _TOKENS_AT_ONCE])
            entries[start : start + len(hashes)] |= hashes & ~_POSITION_BITS
            np.add.at(index.slot_starts, index._slots(hashes) + 1, np.int32(1))
        entries.sort()
        np.cumsum(index.slot_starts, dtype=np.int32, out=index.slot_starts)
        return index

    def _slots(self, hashes: np.ndarray) -> np.ndarray:
        return (hashes >> np.uint64(self.shift)).view(np.int64)

    def find_one(self, token: bytes) -> int:
        """`find` for one token."""
        hashed = hash_token(token)
        slot = hashed >> self.shift
        for place in range(self.slot_starts[slot], self.slot_starts[slot + 1]):
            high_half, position = divmod(self.entries.item(place), 2**32)
            if high_half == hashed >> 32 and (found := self.tokens[position]).is_valid and found.as_buffer() == token:
                return int(position)
        return -1

    def find(self, tokens: pa.Array) -> np.ndarray:
        """Each token's position, or -1."""
        found = np.full(len(tokens), -1, np.int64)
        hashes = hash_tokens(tokens) | _POSITION_BITS
        rows = np.arange(len(tokens))
        places = self.slot_starts[self._slots(hashes)]
        while len(rows):
            stored = self.entries[places]
            goes_on = (stored <= hashes) & (places < len(self.tokens))
            alike = np.flatnonzero(goes_on & (stored | _POSITION_BITS == hashes))
            positions = (stored[alike] & _POSITION_BITS).view(np.int64)
            same = flags(pc.equal(self.tokens.take(positions).cast(tokens.type), tokens.take(rows[alike])))
            found[rows[alike[same]]] = positions[same]
            goes_on[alike[same]] = False
            rows, places, hashes = rows[goes_on], places[goes_on] + 1, hashes[goes_on]
        return found
