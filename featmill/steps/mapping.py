"""Looking values up in a short list that the spec or a fit gives, in both forms."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import OptionError, show
from featmill.steps.base import Tensor
from featmill.values.hashing import fingerprint64
from featmill.values.kinds import INT64_RANGE, TypeName
from featmill.values.literals import literal_array


def distinct_keys(literals: Any, type: TypeName) -> pa.Array:
    keys = literal_array(literals, type)
    for entry in keys.value_counts().to_pylist():
        if entry["counts"] > 1:
            raise OptionError(f"{show(entry['values'])} is listed twice. Remove one.")
    return keys


def mapped(values: pa.Array, keys: pa.Array, results: pa.Array) -> pa.Array:
    """The result for each value's key. Other values take the extra, last result; nulls stay null."""
    positions = pc.index_in(values, keys).fill_null(len(keys))
    return results.take(pc.if_else(values.is_valid(), positions, None))


def mapped_tensor(values: Tensor, keys: pa.Array, results: pa.Array) -> Tensor:
    """The same as `mapped`, where the last result is not null."""
    import tensorflow as tf

    if values.dtype == tf.string:
        # A search by hash needs no table, which would be a resource to save and load.
        codes = (fingerprint64(keys) % np.uint64(INT64_RANGE[1])).astype(np.int64)
        sought = tf.strings.to_hash_bucket_fast(values, INT64_RANGE[1])
    else:
        codes, sought = keys.cast(pa.int64()).to_numpy(), tf.cast(values, tf.int64)
    order = np.argsort(codes)
    nearest = tf.gather(np.append(order, order[-1]), tf.searchsorted(codes[order], sought))
    matches = tf.equal(tf.gather(tf.constant(keys.to_pylist(), values.dtype), nearest), values)
    return tf.gather(tf.constant(results.to_numpy(zero_copy_only=False)), tf.where(matches, nearest, len(keys)))
