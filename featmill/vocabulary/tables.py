"""A vocabulary as TensorFlow lookup tables. They hold their tokens themselves, so they need no file."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from featmill.values.arrays import flags
from featmill.values.tensors import TF_TYPES, Tensor
from featmill.vocabulary.tokens import TokenIds, token_bytes


def text_keys(tokens: Tensor) -> Tensor:
    """The counterpart of `token_bytes`."""
    return tokens if tokens.dtype == tf.string else tf.strings.as_string(tokens)


def ids_by(vocabulary: TokenIds, found: Tensor, keys: Tensor) -> Tensor:
    """Completes what a table that `known_table` made has `found` for the text `keys`."""
    if vocabulary.oov_buckets < 2:
        return found
    return tf.where(
        found < 0, tf.strings.to_hash_bucket_fast(keys, vocabulary.oov_buckets) + vocabulary.oov_start, found
    )


def unseen_id(vocabulary: TokenIds) -> int:
    """The default of a table of known tokens: the right id, unless that takes a hash."""
    return {0: vocabulary.default_id, 1: vocabulary.oov_start}.get(vocabulary.oov_buckets, -1)


def known_table(vocabulary: TokenIds) -> Any:
    """From a token's text to its id, or to `unseen_id`."""
    tokens, ids = _entries(replace(vocabulary, type="bytes", tokens=token_bytes(vocabulary.tokens)))
    return _table(tokens, ids, unseen_id(vocabulary))


def id_table(vocabulary: TokenIds) -> Any:
    """Token to id. One of TensorFlow's own tables, wherever that can give the ids in the records."""
    if vocabulary.oov_buckets < 2:
        return _table(*_entries(vocabulary), unseen_id(vocabulary))
    if vocabulary.oov_start == len(vocabulary.tokens) > 0:
        return tf.lookup.StaticVocabularyTable(_initializer(*_entries(vocabulary)), vocabulary.oov_buckets)
    return _BucketedTable(vocabulary)


def token_table(vocabulary: TokenIds, default: Any) -> Any:
    tokens, ids = _entries(vocabulary)
    return _table(ids, tokens, default)


def count_table(vocabulary: TokenIds) -> Any:
    tokens, ids = _entries(vocabulary)
    return _table(tokens, np.asarray(vocabulary.counts, np.int64)[ids], 0)


def _entries(vocabulary: TokenIds) -> tuple[Tensor, np.ndarray]:
    """The tokens and their ids. An extended vocabulary has no token at the ids of its buckets."""
    tokens: pa.Array = vocabulary.tokens.drop_null()
    with tf.init_scope():
        keys = tf.constant(tokens.to_numpy(zero_copy_only=False), TF_TYPES[vocabulary.type])
    return keys, np.flatnonzero(flags(vocabulary.tokens.is_valid()))


def _initializer(keys: Any, values: Any) -> Any:
    with tf.init_scope():
        return tf.lookup.KeyValueTensorInitializer(keys, values)


def _table(keys: Any, values: Any, default: Any) -> Any:
    with tf.init_scope():
        if not len(keys):  # TensorFlow has no empty table.
            key_type, value_type = tf.as_dtype(keys.dtype), tf.as_dtype(values.dtype)
            keys, values = tf.zeros([1], key_type), tf.constant([default], value_type)
        return tf.lookup.StaticHashTable(_initializer(keys, values), default)


class _BucketedTable(tf.Module):
    """A `StaticVocabularyTable` that may be empty, and whose buckets may lie before tokens that were added later."""

    def __init__(self, vocabulary: TokenIds) -> None:
        super().__init__(name="vocabulary")
        self.key_dtype, self.value_dtype = TF_TYPES[vocabulary.type], tf.int64
        self._known = known_table(vocabulary)
        self._vocabulary = vocabulary

    def size(self) -> Tensor:
        return tf.constant(self._vocabulary.num_ids, tf.int64)

    def lookup(self, keys: Any) -> Tensor:
        def ids(tokens: Any) -> Tensor:
            text = text_keys(tf.convert_to_tensor(tokens, self.key_dtype))
            return ids_by(self._vocabulary, self._known.lookup(text), text)

        return _map_values(ids, keys)

    __getitem__ = lookup


def _map_values(function: Callable[[Any], Tensor], tensor: Any) -> Tensor:
    if isinstance(tensor, tf.SparseTensor):
        return tensor.with_values(function(tensor.values))
    return tf.ragged.map_flat_values(function, tensor)
