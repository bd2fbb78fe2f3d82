"""Runs every feature's TensorFlow form, and gives the results as a parser would give the records."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import tensorflow as tf

from featmill.columns.rows import Column
from featmill.columns.sources import Fits
from featmill.serving.feeding import as_read
from featmill.serving.inputs import Interface
from featmill.serving.joins import EmbeddedJoin
from featmill.storage.base import Files
from featmill.values.kinds import Kind
from featmill.values.tensors import TF_TYPES, Tensor, Tensors
from featmill.vocabulary.key_lookup import KeyLookup
from featmill.vocabulary.key_table import KeyTable
from featmill.vocabulary.tables import ids_by, text_keys
from featmill.vocabulary.tokens import TokenIds

_RECORD_TYPES = {tf.float64: tf.float32, tf.bool: tf.int64}
# What stands in a feature that can't be absent, where it has no value and the graph may not fail.
_NO_VALUE = {tf.float32: float("nan"), tf.int64: -1, tf.string: ""}


class ServingGraph:
    """One run of the features over one batch.

    `tables` maps each vocabulary's name to its table of known tokens, and `key_lookups` each `KeyTable`'s to its own.
    """

    def __init__(
        self,
        interface: Interface,
        fits: Fits,
        files: Files,
        tables: Mapping[str, Any],
        key_lookups: Mapping[str, KeyLookup],
        given: Mapping[str, Tensors],
        joins: Mapping[int, EmbeddedJoin] = {},
    ) -> None:
        self.files, self.fits = files, fits
        self._interface, self._tables, self._key_lookups = interface, tables, key_lookups
        self._inputs = {one.name: as_read(given[one.name], one) for one in interface.inputs}
        self._joins = joins
        self._sizing_input = ""

    def column(self, column: Column) -> Tensors:
        if column.name in self._interface.embedded and not column.is_result:
            index, key = self._interface.embedded[column.name]
            return self._joins[index].look_up(column, [source.serve(self) for source in key])
        values = self._inputs[self._interface.supplier[column.key].name]
        return replace(values, leaves=tf.cast(values.leaves, TF_TYPES[column.kind.type]))

    def batch_size(self) -> Tensor:
        return tf.size(self._inputs[self._sizing_input].present, tf.int64)

    def look_up(self, vocabulary: TokenIds, tokens: Tensor) -> Tensor:
        keys = text_keys(tokens)
        return ids_by(vocabulary, self._tables[vocabulary.name].lookup(keys), keys)

    def key_lookup(self, table: KeyTable) -> KeyLookup:
        return self._key_lookups[table.name]

    def features(self) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Each feature, and which of its values are real: the build would have rejected a row with any other."""
        outputs, real, kinds = {}, {}, self._interface.kinds(self.fits)
        for feature in self._interface.features:
            # tf.Transform drops a feature if any input that it touches is left out, so each touches only its own.
            self._sizing_input = (self._interface.inputs_of([feature]) or list(self._inputs))[0]
            for name, values in feature.served(self).items():
                outputs[name], real[name] = as_parsed(values, kinds[name])
        return outputs, real


def as_parsed(values: Tensors, kind: Kind) -> tuple[Tensor, Tensor]:
    """A dense tensor if every record has the same shape, else a ragged one; and which values are real."""
    dtype = _RECORD_TYPES.get(values.leaves.dtype, values.leaves.dtype)
    leaves = tf.where(values.known, tf.cast(values.leaves, dtype), tf.constant(_NO_VALUE[dtype], dtype))
    is_fixed = None not in kind.shape
    if not kind.optional and is_fixed:
        return tf.reshape(leaves, [-1, *kind.shape]), values.known
    if not kind.optional:
        return values.nested(leaves), tf.concat([values.known, values.present], 0)
    kept = values.present
    nesting: list[Tensor] = []
    for lengths in values.lengths:
        nesting.append(tf.boolean_mask(lengths, kept) if nesting else lengths * tf.cast(kept, tf.int64))
        kept = tf.repeat(kept, lengths)
    if is_fixed:
        nesting = [tf.cast(values.present, tf.int64) * kind.values_in_row]
    ragged = tf.RaggedTensor.from_nested_row_lengths(tf.boolean_mask(leaves, kept), nesting, validate=False)
    return ragged, values.known | ~kept


def require_real(real: Mapping[str, Tensor]) -> None:
    """Makes the graph fail, naming the features, where the build would have rejected a row for a missing value."""
    if real:
        whole = tf.stack([tf.reduce_all(flags, axis=0) for flags in real.values()])
        complaint = "A row has no value for these features, which are not optional and have no `fill`:"
        tf.Assert(tf.reduce_all(whole), [complaint, tf.boolean_mask(list(real), ~whole)], summarize=20)
