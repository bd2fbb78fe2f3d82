"""`Dataset.numpy`."""

import hashlib
import itertools
import json
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from featmill.errors import SpecError
from featmill.loading.arranging import MASK, arranged, check_known, check_names, nest
from featmill.loading.numpy_examples import ExampleBatcher
from featmill.loading.numpy_order import EpochOrder, Progress
from featmill.loading.numpy_parsing import ArrayParser
from featmill.loading.options import Reading, Target
from featmill.loading.selection import Selection
from featmill.manifest.stored import DatasetFiles

# Records are parsed in runs of whole batches of about this size, which spreads the cost of each call.
_RUN_BYTES = 2 << 20


def load_numpy(
    builds: list[DatasetFiles],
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
        return [NumpyBatches(Selection.of(builds, one, reading), reading) for one in split]
    return NumpyBatches(Selection.of(builds, split, reading), reading)  # type: ignore[arg-type]


class _Position(NamedTuple):
    """`epoch` counts all the epochs begun, and so gives the order. `epochs_done` counts those of this pass."""

    seed: int
    epoch: int
    epochs_done: int = 0
    progress: Progress = Progress()


class NumpyBatches:
    """Can be iterated many times. The order of the nth epoch begun follows from the seed and n."""

    def __init__(self, selection: Selection, options: Reading) -> None:
        self._selection, self._options = selection, options
        self._seed = secrets.randbits(63) if options.seed is None else options.seed
        self._epochs_begun = 0
        self._parser = None if options.raw else ArrayParser(selection.kinds, options)
        if self._parser and not options.map:
            check_names(self._parser.kinds, options)
            check_known(filter(None, [options.bucket_by]), self._parser.kinds, "bucket_by")
        if self._parser and options.nested:
            nest(self._parser.kinds)

    def __len__(self) -> int:
        if self._options.epochs is None:
            raise TypeError("With epochs=None the batches never end, so they have no length.")
        if self._options.filter or self._options.bucket_by:
            raise TypeError("With `filter` or `bucket_by` the number of batches is not known before they are read.")
        return self._options.steps(self._selection.records) * self._options.epochs

    def __iter__(self) -> "BatchIterator":
        return BatchIterator(self, _Position(self._seed, self._epochs_begun))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that gives a position its meaning, apart from the seed and the hooks."""
        options, selection = self._options, self._selection
        pieces = [(piece.shard["sha256"], piece.skip, piece.count) for piece in selection.pieces]
        batching = options.batch_size, options.bucket_by, options.bucket_boundaries
        return hashlib.sha256(
            json.dumps([pieces, astuple(selection.mixing), options.shuffle, batching]).encode()
        ).hexdigest()

    def go_back(self, position: _Position) -> None:
        """Makes the position's epoch the next to begin."""
        self._seed, self._epochs_begun = position.seed, position.epoch

    def one_pass(self, start: _Position) -> Iterator[tuple[Any, _Position]]:
        """Yields each batch with the position after it."""
        for epochs_done in itertools.islice(itertools.count(), start.epochs_done, self._options.epochs):
            epoch, self._epochs_begun = self._epochs_begun, self._epochs_begun + 1
            resumed = start.progress if epochs_done == start.epochs_done else Progress()
            progress = resumed
            for batch, progress in self._epoch(np.random.SeedSequence(self._seed, spawn_key=(epoch,)), resumed):
                yield batch, _Position(self._seed, epoch, epochs_done, progress)
            if not progress.taken and self._options.epochs is None:  # Empty epochs would go on for ever.
                return

    def _epoch(self, seed: np.random.SeedSequence, start: Progress) -> Iterator[tuple[Any, Progress]]:
        options, size = self._options, self._options.batch_size or 1
        runs = _in_runs(EpochOrder(self._selection, seed if options.shuffle else None).records_left(start), size)
        if self._parser and (options.filter or options.map or options.bucket_by):
            batcher = ExampleBatcher(self._parser, options)
            for batch, progress in batcher.batches(runs, start, int(seed.generate_state(1)[0])):
                check_names(batch, options)
                yield _arranged(batch, options), progress
            return
        taken, total = start.taken, self._selection.records
        for batch in (batch for records in runs for batch in self._batches(records)):
            taken = min(taken + size, total)
            yield batch, Progress(taken)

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
            yield _arranged(batch, options)


class BatchIterator:
    """One pass over the batches, whose position can be saved. The methods are named as PyTorch's loaders expect."""

    def __init__(self, batches: NumpyBatches, start: _Position) -> None:
        self._batches, self._position, self._rest = batches, start, batches.one_pass(start)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        batch, self._position = next(self._rest)
        return batch

    def state_dict(self) -> dict[str, Any]:
        """Returns the position after the last batch, as a small dict that JSON can hold."""
        seed, epoch, epochs_done, (taken, waiting) = self._position
        counts = {"epoch": epoch, "epochs_done": epochs_done, "taken": taken, "waiting": list(waiting)}
        return {"fingerprint": self._batches.fingerprint, "seed": seed} | counts

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from a position that `state_dict` gave. Raises `SpecError` if it is one in other batches."""
        if not isinstance(state, Mapping) or state.keys() != self.state_dict().keys():
            raise SpecError("This is not a saved position. Give what an iterator's `state_dict()` returned.")
        if state["fingerprint"] != self._batches.fingerprint:
            changed = "the builds, the split, the worker's share, or an option of the batches or their order"
            raise SpecError(
                f"The position is one in other batches: {changed} has changed. Restore that, or start anew."
            )
        progress = Progress(state["taken"], tuple(state["waiting"]))
        self._position = _Position(state["seed"], state["epoch"], state["epochs_done"], progress)
        self._batches.go_back(self._position)
        self._rest = self._batches.one_pass(self._position)


def _size(records: pa.Array) -> int:
    offsets = memoryview(records.buffers()[1]).cast("q")  # `nbytes` takes longer than a block takes to parse.
    return offsets[records.offset + len(records)] - offsets[records.offset]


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


def _arranged(batch: dict[str, np.ndarray], options: Reading) -> Any:
    if (size := options.batch_size) is None:
        return arranged({name: values[0] for name, values in batch.items()}, options)
    if not options.pad_last_batch:
        return arranged(batch, options)
    rows = len(next(iter(batch.values())))
    mask = np.arange(size) < rows
    if rows < size:
        batch = {name: values[np.minimum(np.arange(size), rows - 1)] for name, values in batch.items()}
    return arranged(batch | {MASK: mask}, options, partial(_masked, mask))


def _masked(mask: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    return mask.astype(np.float32) if weight is None else (weight.T * mask).T
