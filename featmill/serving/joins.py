"""A join with `serving: embed` in the graph: a hash table from each key to its row, and the columns as constants."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from featmill.columns.rows import Column
from featmill.joins.table import JoinedTable
from featmill.rounds.typed_batch import cell_name
from featmill.serving.feeding import from_arrow
from featmill.serving.inputs import ServingInput
from featmill.values.arrays import whole
from featmill.values.tensors import Tensor, Tensors


class EmbeddedJoin:
    """Takes what `SmallJoin.embedded` gives. After the keys' rows come one for an unknown key and one for no key.

    Attributes:
        table: what the saved model must hold on to.
    """

    def __init__(self, joined: JoinedTable, keys: pa.Table, values: pa.Table) -> None:
        self._joined, self._values, self._unknown = joined, values, len(keys)
        parts = [
            from_arrow(whole(part), ServingInput("", "", key.reading.type)).leaves
            for key, part in zip(joined.key, keys.columns, strict=True)
        ]
        # TensorFlow has no empty table, and no key is spelled as "".
        texts = tf.concat([_key_text(parts), [""]], 0)
        rows = tf.lookup.KeyValueTensorInitializer(texts, np.arange(len(keys) + 1, dtype=np.int64))
        self.table: Any = tf.lookup.StaticHashTable(rows, self._unknown)
        self._constants: dict[str, Tensors] = {}

    def look_up(self, column: Column, key: list[Tensors]) -> Tensors:
        """Returns the column for each row, given the key's columns."""
        lists = next((part for part in key if part.lengths), None)
        if lists:
            key = [part if part is lists else _repeated(part, lists.lengths[0]) for part in key]
        is_known = tf.reduce_all([part.known for part in key], axis=0)
        rows = self.table.lookup(_key_text([part.leaves for part in key]))
        rows = tf.where(is_known, rows, tf.constant(self._unknown + (lists is None), tf.int64))
        found = _gathered(self._constant(column), rows)
        return replace(found, present=lists.present, lengths=(*lists.lengths, *found.lengths)) if lists else found

    def _constant(self, column: Column) -> Tensors:
        """Returns all the column's rows. They are made outside any trace, so that the graph holds them once."""
        if column.key not in self._constants:
            name = cell_name(column.name, column.kind)
            cells = whole(self._values[name if name in self._values.column_names else column.name])
            shape = column.kind.shape[self._joined.has_list_key :]
            with tf.init_scope():
                self._constants[column.key] = from_arrow(cells, ServingInput("", "", column.kind.type, shape))
        return self._constants[column.key]


def _key_text(parts: list[Tensor]) -> Tensor:
    """Returns one string for each key. Lengths go in with the parts, so that no two keys run together."""
    texts = list(map(_as_text, parts))
    lengths = [tf.strings.as_string(tf.strings.length(text)) for text in texts]
    return tf.strings.join(list(chain(lengths, texts)), ",")


def _as_text(values: Tensor) -> Tensor:
    if values.dtype.is_floating:  # The graph's optimizer would take away an addition of 0.0.
        values = tf.where(values == 0, tf.constant(0, tf.int64), tf.bitcast(values, tf.int64))
    return values if values.dtype == tf.string else tf.strings.as_string(values)


def _repeated(values: Tensors, counts: Tensor) -> Tensors:
    return Tensors.single(tf.repeat(values.leaves, counts), tf.repeat(values.known, counts))


def _gathered(values: Tensors, rows: Tensor) -> Tensors:
    items, lengths = rows, []
    for of_all in values.lengths:
        with tf.init_scope():
            all_starts = tf.cumsum(of_all, exclusive=True)
        starts = tf.gather(all_starts, items)
        lengths.append(tf.gather(of_all, items))
        items = tf.ragged.range(starts, starts + lengths[-1]).flat_values
    leaves, known = tf.gather(values.leaves, items), tf.gather(values.known, items)
    return Tensors(leaves, known, tf.gather(values.present, rows) if lengths else known, tuple(lengths))
