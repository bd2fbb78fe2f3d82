"""Hooks and length buckets for `Dataset.numpy`, which take the examples one by one."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from featmill.errors import SpecError, show
from featmill.loading.arranging import check_known, hook_result, nest, no_length_error, padding
from featmill.loading.numpy_order import Progress
from featmill.loading.numpy_parsing import ArrayParser, stacked
from featmill.loading.options import Reading


class _Example(NamedTuple):
    """`number` is its place in the epoch. `made` are the names of the values that `map` added or replaced."""

    number: int
    values: dict[str, Any]
    made: frozenset[str] = frozenset()


class ExampleBatcher:
    def __init__(self, parser: ArrayParser, options: Reading) -> None:
        self._parser, self._options = parser, options
        self._takes_seed = options.map_takes_seed

    def batches(
        self, runs: Iterable[pa.Array], start: Progress, seed: int
    ) -> Iterator[tuple[dict[str, np.ndarray], Progress]]:
        """Yields each batch of the records that were left at `start`, with the progress after it."""
        buckets: dict[int, list[_Example]] = {}
        taken = start.taken

        def emptied(bucket: int) -> tuple[dict[str, np.ndarray], Progress]:
            batch = self._joined(buckets.pop(bucket))
            waiting = sorted(example.number for examples in buckets.values() for example in examples)
            return batch, Progress(taken, tuple(waiting))

        parsed = (values for records in runs for values in self._parser.examples(records))
        for values, number in zip(parsed, start.numbers_left(), strict=False):
            taken = max(taken, number + 1)
            if (example := self._hooked(_Example(number, values), seed)) is not None:
                bucket = self._bucket(example.values)
                buckets.setdefault(bucket, []).append(example)
                if len(buckets[bucket]) == (self._options.batch_size or 1):
                    yield emptied(bucket)
        yield from map(emptied, [] if self._options.drop_remainder else sorted(buckets))

    def _hooked(self, example: _Example, seed: int) -> _Example | None:
        options, (number, values, _) = self._options, example
        own_copy = nest if options.nested else dict
        if options.filter and not options.filter(own_copy(values)):
            return None
        if not options.map:
            return example
        index, workers = options.worker
        seeds = {"seed": np.array([seed, (number * workers + index) % 2**32], np.uint32)} if self._takes_seed else {}
        result = hook_result(options.map(own_copy(values), **seeds))
        made = frozenset(name for name, value in result.items() if name not in values or value is not values[name])
        return _Example(number, result, made)

    def _bucket(self, values: Mapping[str, Any]) -> int:
        if (name := self._options.bucket_by) is None:
            return 0
        check_known([name], values, "bucket_by")
        value = _as_array(values[name])
        if not value.ndim and value.dtype.kind not in "iu":
            raise no_length_error(name)
        return bisect_right(self._options.bucket_boundaries or [], len(value) if value.ndim else int(value))

    def _joined(self, examples: list[_Example]) -> dict[str, np.ndarray]:
        names = examples[0].values.keys()
        for name in (name for example in examples for name in names ^ example.values.keys()):
            raise SpecError(f"`map` returns {show(name)} for only some examples. Return the same names for all.")
        made = frozenset().union(*(example.made for example in examples))
        batch = {}
        for name in names:
            rows = np.fromiter((example.values[name] for example in examples), object, len(examples))
            batch[name] = self._joined_by_values(name, rows) if name in made else self._parser.joined(name, rows)
        return batch

    def _joined_by_values(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Returns what `map` made as a batch. Nothing declares its shape, so it is dense if all the shapes agree."""
        arrays = np.fromiter(map(_as_array, rows), object, len(rows))
        if len({array.shape for array in arrays}) == 1 and not any(map(_is_nested, arrays)):
            return np.stack(list(arrays))
        if self._options.lists != "padded":
            return arrays
        innermost = [found for array in arrays for found in _innermost(array)]
        filled = [(rank, array) for rank, array in innermost if array.size] or innermost
        if len(ranks := {rank for rank, _ in filled}) > 1:
            raise SpecError(f"`map` returns {show(name)} with the ranks {sorted(ranks)}. Only one rank can be padded.")
        dtype = np.result_type(*{array.dtype for _, array in filled})
        return stacked(arrays, (None,) * ranks.pop(), dtype, padding(name, dtype, self._options))


def _as_array(value: Any) -> np.ndarray:
    """Returns a hook's value as an array. Text stays objects: NumPy's own text types drop zero bytes at the end."""
    if isinstance(value, list | tuple) and any(np.ndim(item) for item in value[:1]):
        items = np.fromiter(map(_as_array, value), object, len(value))
        return np.stack(list(items)) if len({item.shape for item in items}) == 1 else items
    array = np.asarray(value)
    return np.asarray(value, object) if array.dtype.kind in "SU" else array


def _is_nested(array: np.ndarray) -> bool:
    return array.dtype == object and array.size > 0 and isinstance(array.flat[0], np.ndarray)


def _innermost(array: np.ndarray, depth: int = 0) -> Iterator[tuple[int, np.ndarray]]:
    """Yields the arrays that hold the single values, each with the rank that it gives the whole."""
    if not _is_nested(array):
        yield depth + array.ndim, array
        return
    for item in array:
        yield from _innermost(item, depth + 1)
