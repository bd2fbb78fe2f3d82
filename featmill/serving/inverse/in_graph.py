"""`Predictions` in TensorFlow. It holds constants alone, so a model that uses it has no table to keep."""

import math
from collections.abc import Mapping, Sequence
from types import ModuleType

import numpy as np
import pyarrow as pa
import tensorflow as tf

from featmill.errors import SpecError
from featmill.serving.function import fed
from featmill.serving.inputs import ServingInput
from featmill.serving.inverse.predictions import Array, not_ids
from featmill.serving.raw_columns import GivenColumn
from featmill.steps.base import Fit
from featmill.values.tensors import Tensor
from featmill.vocabulary.key_lookup import KeyLookup


class InGraph:
    math: ModuleType = tf.experimental.numpy

    def __init__(self, values: Array, columns: Mapping[str, GivenColumn], keys: Mapping[str, ServingInput]) -> None:
        is_ragged = isinstance(values, tf.RaggedTensor)
        self._values = values if is_ragged else tf.convert_to_tensor(values)
        self._dense = self._values.flat_values if is_ragged else self._values
        self.flat = tf.reshape(self._dense, [-1])
        shape = tf.concat([tf.shape(self._dense, tf.int64), [1]], 0)
        batch = tf.cast(values.nrows(), tf.int64) if is_ragged else shape[0]
        rows = tf.range(batch)
        for lengths in values.nested_row_lengths() if is_ragged else ():
            rows = tf.repeat(rows, lengths)
        self.rows = tf.repeat(rows, tf.reduce_prod(shape[1:]))
        self._keys = {name: fed(columns[name], key) for name, key in keys.items()}
        for name, key in self._keys.items():
            message = f"The column {name} and the values differ in their numbers of rows."
            tf.debugging.assert_equal(tf.size(key.present, tf.int64), batch, message)

    def shaped(self, flat: Tensor) -> Tensor:
        dense = tf.ensure_shape(tf.reshape(flat, tf.shape(self._dense)), self._dense.shape)
        return self._values.with_flat_values(dense) if isinstance(self._values, tf.RaggedTensor) else dense

    def floats(self, flat: Tensor) -> Tensor:
        return tf.cast(flat, tf.float64)

    def normal_ranks(self, scores: Tensor) -> Tensor:
        return tf.math.erfc(-scores / math.sqrt(2)) / 2

    def figures(self, fit: Fit, key: Sequence[str], rows: Tensor) -> Fit:
        lookup = KeyLookup.of_constants(fit.key_table)
        places = tf.gather(lookup.places([self._keys[name] for name in key]), rows)
        return Fit({name: lookup.figure(name, places) for name in fit.key_table.figures})

    def tokens(self, ids: Tensor, tokens: pa.Array, default: object) -> Tensor:
        if not (ids.dtype.is_integer or ids.dtype.is_bool):
            raise SpecError(not_ids(ids.dtype.name))
        ids = tf.cast(ids, tf.int64)
        is_known = (ids >= 0) & (ids < len(tokens))
        if default is None:
            tf.Assert(tf.reduce_all(is_known), ["There are no such classes:", tf.boolean_mask(ids, ~is_known)])
        else:
            tokens = pa.concat_arrays([tokens, pa.nulls(1, tokens.type)]).fill_null(default)
        listed = tokens.to_numpy(zero_copy_only=False)
        constant = tf.constant(listed, tf.string if listed.dtype == object else None)
        return tf.gather(constant, tf.where(is_known, ids, np.int64(len(tokens) - 1)))
