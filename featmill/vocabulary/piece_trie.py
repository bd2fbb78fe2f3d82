"""Cuts words into a vocabulary's pieces, each the longest that fits. All words go through one trie at once."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from featmill.values.arrays import bytes_and_offsets, make_lists

_CONTINUATION = "##"
# The two roots: for a word's first piece, and for its later ones.
_FIRST, _LATER = 0, 1
_NO_PIECE = -1


class PieceTrie:
    """An edge is `node * 256 + byte`. The edges are sorted, and the last is one that no byte takes."""

    def __init__(self, pieces: Sequence[str]) -> None:
        children: dict[int, int] = {}
        ends = []
        for piece in pieces:
            node = _LATER if piece.startswith(_CONTINUATION) else _FIRST
            for byte in piece.removeprefix(_CONTINUATION).encode():
                node = children.setdefault(node * 256 + byte, len(children) + 2)
            ends.append(node)
        self._ids = np.full(len(children) + 2, _NO_PIECE)
        self._ids[ends] = np.arange(len(ends))
        self._edges, self._children = np.array([*sorted(children.items()), (2**62, _FIRST)]).T.copy()

    def cut(self, words: pa.Array, unknown_id: int) -> pa.Array:
        """Returns each word's ids, or `unknown_id` alone if it is missing or can't be made of pieces."""
        owners, ids = self._walk(*bytes_and_offsets(words.fill_null("")))
        is_unknown = np.bincount(owners[ids == _NO_PIECE], minlength=len(words)) > 0
        kept = ~is_unknown[owners]
        owners = np.concatenate([owners[kept], np.flatnonzero(is_unknown)])
        ids = np.concatenate([ids[kept], np.full(is_unknown.sum(), unknown_id)])
        return make_lists(pa.array(ids[np.argsort(owners, kind="stable")]), np.bincount(owners, minlength=len(words)))

    def _walk(self, data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the word and the id of each piece, a word's in their order. A word's last may be `_NO_PIECE`."""
        data, word = np.append(data, np.uint8(0)), np.arange(len(offsets) - 1)
        at, end = offsets[:-1].astype(np.int64), offsets[1:]
        node, best_id, best_end = np.full(len(word), _FIRST), np.full(len(word), _NO_PIECE), at
        owners, ids = [word[:0]], [best_id[:0]]
        while len(word):
            edge = node * 256 + data[at]
            place = np.searchsorted(self._edges, edge)
            is_stuck = (self._edges[place] != edge) | (at == end)
            owners.append(word[is_stuck])
            ids.append(best_id[is_stuck])
            goes_on = ~is_stuck | ((best_id != _NO_PIECE) & (best_end < end))
            node, at = np.where(is_stuck, _LATER, self._children[place]), np.where(is_stuck, best_end, at + 1)
            is_piece = ~is_stuck & (self._ids[node] != _NO_PIECE)
            best_id = np.where(is_piece, self._ids[node], np.where(is_stuck, _NO_PIECE, best_id))
            state = word, at, end, node, best_id, np.where(is_piece, at, best_end)
            word, at, end, node, best_id, best_end = (column[goes_on] for column in state)
        return np.concatenate(owners), np.concatenate(ids)
