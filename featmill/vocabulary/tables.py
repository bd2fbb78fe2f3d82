"""A vocabulary as TensorFlow lookup tables."""

from typing import Any

import tensorflow as tf

from featmill.vocabulary.tokens import TokenIds


def id_table(vocabulary: TokenIds) -> Any:
    """Token to id."""
    key_type = tf.int64 if vocabulary.type == "int" else tf.string
    keys = tf.constant(vocabulary.tokens.to_numpy(zero_copy_only=False), key_type)
    initializer = tf.lookup.KeyValueTensorInitializer(keys, tf.range(len(vocabulary.tokens), dtype=tf.int64))
    if not vocabulary.oov_buckets:
        return tf.lookup.StaticHashTable(initializer, vocabulary.default_id)
    return tf.lookup.StaticVocabularyTable(initializer, vocabulary.oov_buckets)
