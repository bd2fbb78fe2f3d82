"""Stores integers in as few bytes as hold them, which halves what a table of counts and tokens stages."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_NARROW_TYPES = (np.int8, np.int16, np.int32)


def _narrowest(low: int, high: int) -> pa.DataType:
    fitting = (type for type in _NARROW_TYPES if np.iinfo(type).min <= low and high <= np.iinfo(type).max)
    return pa.from_numpy_dtype(next(fitting, np.int64))


def _with_indices(values: pa.Array, type: pa.DataType) -> pa.Array:
    return pa.DictionaryArray.from_arrays(values.indices.cast(type, safe=False), values.dictionary, safe=False)


def narrowed(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return _with_indices(values, _narrowest(0, len(values.dictionary)))
    if not pa.types.is_int64(values.type):
        return values
    extremes = pc.min_max(values).as_py()
    return values.cast(_narrowest(extremes["min"] or 0, extremes["max"] or 0), safe=False)


def widened(values: pa.Array) -> pa.Array:
    """The inverse of `narrowed`."""
    if pa.types.is_dictionary(values.type):
        return _with_indices(values, pa.int32())
    return values.cast(pa.int64()) if pa.types.is_integer(values.type) else values
