"""`featmill.load`."""

import os
from typing import Any

import tensorflow as tf

from featmill.dataset.dataset import Dataset, named
from featmill.dataset.manifest import kinds_of
from featmill.encoding.entries import BYTES_LIST, FLOAT_LIST, INT64_LIST, list_field, row_length_names
from featmill.values.kinds import Kind

_DTYPES = {BYTES_LIST: tf.string, FLOAT_LIST: tf.float32, INT64_LIST: tf.int64}


def _parsing(name: str, kind: Kind) -> Any:
    dtype = _DTYPES[list_field(kind)]
    if not kind.optional and None not in kind.shape:
        return tf.io.FixedLenFeature(kind.shape, dtype)
    partitions = [tf.io.RaggedFeature.RowLengths(lengths) for lengths in row_length_names(name, kind)]
    return tf.io.RaggedFeature(dtype, name, partitions, tf.int64)


def load(
    dir_or_patterns: str | os.PathLike[str],
    split: str = "train",
    batch_size: int | None = None,
    *,
    label: str | None = None,
) -> Any:
    """A `tf.data.Dataset` of dicts, or of `(features, label)`, in stored order."""
    data = Dataset(dir_or_patterns)
    records = tf.data.TFRecordDataset(data.files(split), "GZIP")
    records = records.apply(tf.data.experimental.assert_cardinality(data.splits[split]))
    features = {name: _parsing(name, kind) for name, kind in kinds_of(data.manifest, split).items()}
    if label is not None:
        named(features, label, "feature")

    def parse(serialized: Any) -> Any:
        parsed = tf.io.parse_example(serialized, features)
        target = None if label is None else parsed.pop(label)
        return parsed if label is None else (parsed, target)

    return (records if batch_size is None else records.batch(batch_size)).map(parse, tf.data.AUTOTUNE)
