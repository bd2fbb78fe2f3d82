"""The serialized records of one epoch of `Dataset.numpy`, from its start or from a saved position.

Their order follows from the seed and the shards' record counts alone, so it can be worked out without reading them.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from featmill.loading.selection import Selection

_STAND_INS_AT_ONCE = 1 << 16


class Progress(NamedTuple):
    """The first `taken` records of an epoch have been given, but for those numbers that are `waiting` in a bucket."""

    taken: int = 0
    waiting: tuple[int, ...] = ()

    def numbers_left(self) -> Iterator[int]:
        return itertools.chain(self.waiting, itertools.count(self.taken))


@dataclass(frozen=True)
class EpochOrder:
    """With no `seed` the records are not shuffled."""

    selection: Selection
    seed: np.random.SeedSequence | None

    def records_left(self, progress: Progress) -> Iterator[pa.Array]:
        """Yields runs of the records that are still to come. A shard that has none of them is not opened."""
        pieces, finished = self.selection.pieces, self._finished_pieces(progress)

        def read(index: int) -> Iterator[pa.Array]:
            if finished[index]:
                return _repeated(pa.scalar(b"", pa.large_binary()), pieces[index].count)
            return self.selection.read(pieces[index])

        first, waiting = 0, np.array(progress.waiting, np.int64)
        for block in self._mixed(read):
            stop = first + len(block)
            if first >= progress.taken:
                yield block
            elif len(left := np.r_[waiting[(first <= waiting) & (waiting < stop)], progress.taken : stop]):
                yield block.take(left - first)
            first = stop

    def _finished_pieces(self, progress: Progress) -> np.ndarray:
        """Returns whether all of each piece's records have been given, by mixing the pieces' indices in their place."""
        pieces = self.selection.pieces
        left, first = np.array([piece.count for piece in pieces]), 0
        blocks = self._mixed(lambda index: _repeated(pa.scalar(index), pieces[index].count))
        while first < progress.taken:
            sources = next(blocks).to_numpy()[: progress.taken - first]
            np.subtract.at(left, sources[~np.isin(np.arange(first, first + len(sources)), progress.waiting)], 1)
            first += len(sources)
        return np.equal(left, 0)

    def _mixed(self, read: Callable[[int], Iterator[pa.Array]]) -> Iterator[pa.Array]:
        count, mixing = len(self.selection.pieces), self.selection.mixing
        if self.seed is None and mixing.cycle_length == 1:
            return itertools.chain.from_iterable(map(read, range(count)))
        random = None if self.seed is None else np.random.default_rng(self.seed)
        indices = range(count) if random is None else random.permutation(count).tolist()
        blocks = _interleaved((_blocks(read(index), mixing.block_length) for index in indices), mixing.cycle_length)
        return blocks if random is None else _shuffled(blocks, mixing.buffer, random)


def _repeated(value: pa.Scalar, count: int) -> Iterator[pa.Array]:
    return (pa.repeat(value, min(_STAND_INS_AT_ONCE, count - start)) for start in range(0, count, _STAND_INS_AT_ONCE))


def _blocks(runs: Iterable[pa.Array], size: int) -> Iterator[pa.Array]:
    """Yields the records `size` at a time, wherever the runs that they were read in end."""
    rest = None
    for run in runs:
        start = 0
        if rest is not None:
            start = size - len(rest)
            rest = pa.concat_arrays([rest, run[:start]])
            if len(rest) < size:
                continue
            yield rest
        stop = len(run) - (len(run) - start) % size
        yield from (run[place : place + size] for place in range(start, stop, size))
        rest = run[stop:] if stop < len(run) else None
    if rest is not None:
        yield rest


def _interleaved(readers: Iterator[Iterator[pa.Array]], cycle_length: int) -> Iterator[pa.Array]:
    cycle = deque(itertools.islice(readers, cycle_length))
    while cycle:
        if (block := next(cycle[0], None)) is None:
            cycle.popleft()
            cycle.extend(itertools.islice(readers, 1))
        else:
            cycle.rotate(-1)
            yield block


def _shuffled(blocks: Iterable[pa.Array], buffer: int, random: np.random.Generator) -> Iterator[pa.Array]:
    """A buffer that is drawn from half of its size at a time, where tf.data draws one record at a time."""
    held: list[pa.Array] = []
    count = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if count > buffer + buffer // 2:
            records, order = pa.concat_arrays(held), random.permutation(count)
            held, count = [records.take(np.sort(order[:buffer]))], buffer
            yield records.take(order[buffer:])
    if held:
        yield pa.concat_arrays(held).take(random.permutation(count))
