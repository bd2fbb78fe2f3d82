"""Looking values up in a short list that the spec or a fit gives, in both forms."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import OptionError, show
from featmill.steps.base import Tensor
from featmill.values.kinds import TypeName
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

    matches = values[:, None] == tf.constant(keys.to_pylist(), values.dtype)
    or_else = tf.ones([tf.shape(values)[0], 1], tf.int32)
    positions = tf.argmax(tf.concat([tf.cast(matches, tf.int32) * 2, or_else], axis=1), axis=1)
    return tf.gather(tf.constant(results.to_numpy(zero_copy_only=False)), positions)
