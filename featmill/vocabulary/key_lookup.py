"""A `KeyTable` in TensorFlow."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pyarrow as pa
import tensorflow as tf

from featmill.errors import DataError
from featmill.values.arrays import leaves, numbers
from featmill.values.hashing import fingerprint64
from featmill.values.tensors import Tensor, Tensors
from featmill.vocabulary.key_table import TRAIN_ONLY, KeyTable
from featmill.vocabulary.tables import known_table, text_keys

_HASHES = 2**63 - 1


def served_figures(table: KeyTable) -> dict[str, Tensor]:
    """Returns the figures that serving needs, each as a flat tensor. A bool is an int64."""
    flat = {name: leaves(values) for name, values in table.figures.items() if not name.startswith(TRAIN_ONLY)}
    flat = {name: values.cast(pa.int64()) if values.type == pa.bool_() else values for name, values in flat.items()}
    types = {pa.float64(): tf.float64, pa.int64(): tf.int64}
    with tf.init_scope():
        return {name: tf.constant(numbers(values), types.get(values.type, tf.string)) for name, values in flat.items()}


class KeyLookup:
    """`keys` maps a key's text to its place, and each of the `figures` a position in its flat values to that value."""

    def __init__(
        self, table: KeyTable, keys: tf.lookup.StaticHashTable, figures: Mapping[str, tf.lookup.StaticHashTable]
    ) -> None:
        self._table, self._keys, self._figures = table, keys, figures

    @classmethod
    def of(cls, table: KeyTable) -> Self:
        """Returns one whose tables hold their contents themselves, and so need no file."""
        with tf.init_scope():
            figures = {
                name: figure_table(tf.lookup.KeyValueTensorInitializer(positions_of(values), values))
                for name, values in served_figures(table).items()
            }
        return cls(table, known_table(table.keys), figures)

    @classmethod
    def of_constants(cls, table: KeyTable) -> Self:
        """Returns one with no state. It is slower, but a SavedModel needs to keep nothing for it."""
        figures = {name: _ConstantFigure(values) for name, values in served_figures(table).items()}
        return cls(table, _ConstantKeys(table.keys.tokens), figures)

    @property
    def tables(self) -> list[tf.lookup.StaticHashTable]:
        """What a SavedModel must keep."""
        return [self._keys, *self._figures.values()]

    def places(self, columns: Sequence[Tensors]) -> Tensor:
        """The counterpart of `KeyTable.places`, for the columns' leaves."""
        known = tf.reduce_all([column.known for column in columns], axis=0)
        found = self.places_of_tokens([column.leaves for column in columns])
        return tf.where(known, found, tf.constant(self._table.size, tf.int64))

    def places_of_tokens(self, columns: Sequence[Tensor]) -> Tensor:
        """The same for flat tensors with no missing value."""
        *first, last = (text_keys(tf.cast(part, tf.int64) if part.dtype == tf.bool else part) for part in columns)
        counted = [tf.strings.join([tf.strings.as_string(tf.strings.length(text)), text], ":") for text in first]
        return self._keys.lookup(tf.strings.join([*counted, last], ",") if first else last)

    def figure(self, name: str, places: Tensor) -> Tensor:
        """Returns the figure at each of these places. One of lists has a row for each."""
        values = self._table.figures[name]
        if isinstance(values, pa.FixedSizeListArray):
            places = places[:, None] * values.type.list_size + tf.range(values.type.list_size, dtype=tf.int64)
        found = self._figures[name].lookup(places)
        return tf.cast(found, tf.bool) if values.type == pa.bool_() else found


class _ConstantFigure:
    def __init__(self, values: Tensor) -> None:
        self._values = values

    def lookup(self, positions: Tensor) -> Tensor:
        return tf.gather(self._values, positions)


class _ConstantKeys:
    """Finds a key by a binary search for its hash, which TensorFlow has for numbers but not for text."""

    def __init__(self, keys: pa.Array) -> None:
        hashes = (fingerprint64(keys) % np.uint64(_HASHES)).astype(np.int64)
        order = np.argsort(hashes)
        if (np.diff(hashes[order]) == 0).any():  # One table of 5 million keys in 700,000.
            raise DataError("Two keys of this fit have the same hash. Use the inverse on NumPy's arrays.")
        self._hashes, self._places = hashes[order], np.append(order, len(keys))
        self._keys = np.append(keys.take(order).to_numpy(zero_copy_only=False), np.array([b""], object))

    def lookup(self, keys: Tensor) -> Tensor:
        at = tf.searchsorted(self._hashes, tf.strings.to_hash_bucket_fast(keys, _HASHES))
        is_known = tf.gather(tf.constant(self._keys, tf.string), at) == keys
        return tf.where(is_known, tf.gather(self._places, at), self._places[-1])


def positions_of(values: Tensor) -> Tensor:
    return tf.range(tf.size(values, tf.int64))


def figure_table(initializer: tf.lookup.KeyValueTensorInitializer) -> tf.lookup.StaticHashTable:
    """Every position that is looked up is in it, so its default is never given."""
    return tf.lookup.StaticHashTable(initializer, "" if initializer.value_dtype == tf.string else 0)
