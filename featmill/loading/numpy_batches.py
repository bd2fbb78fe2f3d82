"""`Dataset.numpy`."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from featmill.loading.arranging import MASK, arranged, check_names, nest
from featmill.loading.numpy_parsing import ArrayParser
from featmill.loading.options import Reading, Target
from featmill.loading.selection import Selection
from featmill.loading.slices import Piece
from featmill.manifest.stored import DatasetFiles

# Records are parsed in runs of whole batches of about this size, which spreads the cost of each call.
_RUN_BYTES = 2 << 20


def load_numpy(
    data: DatasetFiles,
    split: str | Sequence[str] = "train",
    batch_size: int | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    epochs: int | None = 1,
    label: Target | None = None,
    weight: Target | None = None,
    **options: Any,
) -> Any:
    reading = Reading.of(
        batch_size=batch_size, shuffle=shuffle, seed=seed, epochs=epochs, label=label, weight=weight, **options
    )
    if isinstance(split, list | tuple):
        return [NumpyBatches(Selection.of(data, one, reading), reading) for one in split]
    return NumpyBatches(Selection.of(data, split, reading), reading)  # type: ignore[arg-type]


class NumpyBatches:
    """Can be iterated many times. The order of the nth epoch begun follows from the seed and n."""

    def __init__(self, selection: Selection, options: Reading) -> None:
        self._selection, self._options = selection, options
        self._seeds = np.random.SeedSequence(options.seed)
        self._parser = None if options.raw else ArrayParser(selection.kinds, options)
        if self._parser:
            check_names(self._parser.kinds, options)
            if options.nested:
                nest(self._parser.kinds)

    def __len__(self) -> int:
        if self._options.epochs is None:
            raise TypeError("With epochs=None the batches never end, so they have no length.")
        return self._options.steps(self._selection.records) * self._options.epochs

    def __iter__(self) -> Iterator[Any]:
        for _ in itertools.islice(itertools.count(), self._options.epochs if self._selection.pieces else 0):
            for records in _in_runs(self._epoch(), self._options.batch_size or 1):
                yield from self._batches(records)

    def _epoch(self) -> Iterator[pa.Array]:
        pieces, mixing = self._selection.pieces, self._selection.mixing
        if not self._options.shuffle:
            return self._interleaved(pieces)
        random = np.random.default_rng(self._seeds.spawn(1)[0])
        return _shuffled(self._interleaved([pieces[i] for i in random.permutation(len(pieces))]), mixing.buffer, random)

    def _interleaved(self, pieces: Iterable[Piece]) -> Iterator[pa.Array]:
        mixing, waiting = self._selection.mixing, map(self._selection.read, pieces)
        if mixing.cycle_length == 1:
            yield from itertools.chain.from_iterable(waiting)
            return
        size = mixing.block_length
        readers = ((run[i : i + size] for run in runs for i in range(0, len(run), size)) for runs in waiting)
        cycle = deque(itertools.islice(readers, mixing.cycle_length))
        while cycle:
            if (block := next(cycle[0], None)) is None:
                cycle.popleft()
                cycle.extend(itertools.islice(readers, 1))
            else:
                cycle.rotate(-1)
                yield block

    def _batches(self, records: pa.Array) -> Iterator[Any]:
        options, size = self._options, self._options.batch_size or 1
        starts = range(0, options.steps(len(records)) * size, size)
        if self._parser is None:
            raw = records.to_numpy(zero_copy_only=False)
            yield from (raw[start : start + size] for start in starts) if options.batch_size else raw
            return
        arrays = self._parser.parse(records)
        for start in starts:
            batch = self._parser.finish({name: values[start : start + size] for name, values in arrays.items()})
            if options.pad_last_batch:
                yield _filled(batch, min(size, len(records) - start), size, options)
            else:
                yield arranged(batch if options.batch_size else {name: one[0] for name, one in batch.items()}, options)


def _size(records: pa.Array) -> int:
    offsets = memoryview(records.buffers()[1]).cast("q")  # `nbytes` takes longer than a block takes to parse.
    return offsets[records.offset + len(records)] - offsets[records.offset]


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


def _in_runs(blocks: Iterable[pa.Array], batch_size: int) -> Iterator[pa.Array]:
    """Each run but the last is a whole number of batches."""
    held: list[pa.Array] = []
    count = size = 0
    for block in blocks:
        held.append(block)
        count, size = count + len(block), size + _size(block)
        if count >= batch_size and size >= _RUN_BYTES:
            records, whole = pa.concat_arrays(held), count - count % batch_size
            step = max(1, count * _RUN_BYTES // size // batch_size) * batch_size
            yield from (records[start : min(start + step, whole)] for start in range(0, whole, step))
            held, count = [records[whole:]], count - whole
            size = _size(held[0])
    if count:
        yield pa.concat_arrays(held)


def _filled(batch: dict[str, np.ndarray], rows: int, size: int, options: Reading) -> Any:
    mask = np.arange(size) < rows
    if rows < size:
        batch = {name: values[np.minimum(np.arange(size), rows - 1)] for name, values in batch.items()}
    return arranged(batch | {MASK: mask}, options, partial(_masked, mask))


def _masked(mask: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    return mask.astype(np.float32) if weight is None else (weight.T * mask).T
