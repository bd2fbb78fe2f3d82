"""What undoing a step needs of the library that holds the values, and NumPy's way of giving it."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from featmill.errors import DataError, OptionError, SpecError, show
from featmill.serving.inputs import ServingInput
from featmill.serving.raw_columns import GivenColumn
from featmill.serving.raw_values import read_column
from featmill.steps.base import Fit
from featmill.values.arrays import flags, offsets_of

# NumPy's array, or a tensor.
Array = Any


class Predictions(Protocol):
    """A batch of values of any shape, and the columns of their keys.

    Attributes:
        math: NumPy, or TensorFlow's copy of its functions.
        flat: the single values.
        rows: the row of each of them.
    """

    math: ModuleType
    flat: Array
    rows: Array

    def shaped(self, flat: Array) -> Array:
        """Returns results in the shape that the values had."""

    def floats(self, flat: Array) -> Array: ...

    def normal_ranks(self, scores: Array) -> Array: ...

    def figures(self, fit: Fit, key: Sequence[str], rows: Array) -> Fit:
        """Returns a fit whose figures are arrays: those of the key of each of these rows."""

    def tokens(self, ids: Array, tokens: pa.Array, default: object) -> Array:
        """Returns the token of each id. One that has none gives `default`, or without that an error."""


class InNumpy:
    math: ModuleType = np

    def __init__(self, values: Array, columns: Mapping[str, GivenColumn], keys: Mapping[str, ServingInput]) -> None:
        self._values = np.atleast_1d(values)
        self._shape = np.shape(values)
        if self._is_ragged:
            self._lengths = np.array([np.size(row) for row in self._values])
            self.flat = np.concatenate([np.ravel(row) for row in self._values])
        else:
            self._lengths = np.full(len(self._values), np.prod(self._shape[1:], dtype=int))
            self.flat = self._values.ravel()
        self.rows = np.repeat(np.arange(len(self._values)), self._lengths)
        self._keys = {name: self._key_column(columns[name], key) for name, key in keys.items()}

    @property
    def _is_ragged(self) -> bool:
        """`data.numpy` gives lists of several lengths as an array of arrays."""
        return self._values.dtype == object and self._values.ndim == 1 and any(map(np.ndim, self._values[:1]))

    def _key_column(self, given: GivenColumn, key: ServingInput) -> pa.Array:
        try:
            values = read_column(given, key)
        except OptionError as error:
            raise SpecError(f"The column {show(key.name)} {error}. Give a batch of {key.kind} values.") from None
        if len(values) != len(self._values):
            found = f"The column {show(key.name)} has {len(values):,} rows, but the values have {len(self._values):,}"
            raise SpecError(f"{found}. Give a key for each row, with the batch as the values' first dimension.")
        return values

    def shaped(self, flat: np.ndarray) -> np.ndarray:
        if not self._is_ragged:
            return flat.reshape(self._shape)
        pieces = zip(np.split(flat, offsets_of(self._lengths)[1:-1]), self._values, strict=True)
        return np.fromiter((piece.reshape(np.shape(row)) for piece, row in pieces), object, len(self._values))

    def floats(self, flat: np.ndarray) -> np.ndarray:
        try:
            return flat.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise SpecError(f"The inverse takes numbers, as the records or a model give them: {error}.") from None

    def normal_ranks(self, scores: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        return ndtr(scores)

    def figures(self, fit: Fit, key: Sequence[str], rows: np.ndarray) -> Fit:
        table = fit.key_table
        places = table.places([self._keys[name] for name in key])[rows]
        return Fit({name: table.numbers(name)[places] for name in table.figures})

    def tokens(self, ids: np.ndarray, tokens: pa.Array, default: object) -> np.ndarray:
        if len(ids) and ids.dtype.kind not in "iub":
            raise SpecError(not_ids(ids.dtype.name))
        ids = ids.astype(np.int64)
        found = tokens.take(pa.array(ids, mask=(ids < 0) | (ids >= len(tokens))))
        if default is not None:
            found = found.fill_null(default)
        for id in ids[flags(found.is_null())][:1]:
            raise DataError(f"There is no class {id}. The ids run from 0 to {len(tokens) - 1}.")
        return found.to_numpy(zero_copy_only=False)


def not_ids(dtype: str) -> str:
    return f"The inverse takes ids, but was given {dtype} values. For a model's scores, take their argmax first."
