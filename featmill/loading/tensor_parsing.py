"""Serialized Examples to tensors: a batch is parsed at once, and images and tensors are decoded for each example."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import tensorflow as tf

from featmill.encoding.entries import row_length_names
from featmill.loading.arranging import padding, to_parse
from featmill.loading.forms import is_decoded, loaded_shape, stored_type
from featmill.loading.options import Reading
from featmill.values.kinds import Kind


@dataclass(frozen=True)
class Parser:
    spec: dict[str, Any]
    decoders: dict[str, Callable[[Any], Any]] = field(default_factory=dict)

    @classmethod
    def of_spec(cls, spec: Mapping[str, Any], options: Reading) -> Self:
        return cls({name: spec[name] for name in to_parse(spec, options)})

    @classmethod
    def of_kinds(cls, kinds: Mapping[str, Kind], options: Reading) -> Self:
        chosen = {name: kinds[name] for name in to_parse(kinds, options)}
        decoders = {name: partial(_decoded, kind) for name, kind in chosen.items() if is_decoded(kind, options)}
        return cls({name: _parsing(name, kind, options) for name, kind in chosen.items()}, dict(decoders))

    def parse(self, records: Any) -> dict[str, Any]:
        return tf.io.parse_example(records, self.spec)

    def decode(self, example: Mapping[str, Any]) -> dict[str, Any]:
        # A sparse row is as wide as the longest of those that it was parsed with.
        sparse = [name for name, parsing in self.spec.items() if isinstance(parsing, tf.io.VarLenFeature)]
        decoders = dict.fromkeys(sparse, tf.sparse.reset_shape) | self.decoders
        return dict(example) | {name: decoder(example[name]) for name, decoder in decoders.items()}


def _parsing(name: str, kind: Kind, options: Reading) -> Any:
    shape, dtype = loaded_shape(kind, options), tf.as_dtype(stored_type(kind))
    if None not in shape:
        filler = np.full(kind.shape, padding(name, stored_type(kind), options), stored_type(kind))  # type: ignore[type-var]
        return tf.io.FixedLenFeature(shape, dtype, filler if kind.optional else None)
    partitions = [
        tf.io.RaggedFeature.RowLengths(row_length_names(name, kind)[depth - 1])
        if None in shape[depth:]
        else tf.io.RaggedFeature.UniformRowLength(shape[depth])
        for depth in range(1, len(shape))
    ]
    return tf.io.RaggedFeature(dtype, name, partitions, tf.int64)


def _decoded(kind: Kind, value: Any) -> Any:
    """One example's image or tensor, or its lists of them."""
    if isinstance(value, tf.RaggedTensor):
        return value.with_flat_values(_decoded(kind, value.flat_values))
    dtype, shape = tf.as_dtype(kind.item_dtype), kind.item_shape
    if value.shape.rank:
        inner = None if shape is None else (*value.shape[1:], *shape)
        return _each(partial(_decoded, kind), value, inner, dtype)
    if kind.item_format == "tensor":
        return tf.ensure_shape(tf.io.parse_tensor(value, dtype), shape)
    return tf.ensure_shape(tf.io.decode_image(value, dtype=dtype, expand_animations=False), shape)


def _each(function: Callable[[Any], Any], values: Any, shape: tuple[int | None, ...] | None, dtype: Any) -> Any:
    """Stacks the results, raggedly where their `shape` is not fixed."""
    if shape is None or None not in shape:
        return tf.map_fn(function, values, fn_output_signature=tf.TensorSpec(shape, dtype))
    ragged_rank = max(axis for axis, size in enumerate(shape) if size is None)

    def ragged(value: Any) -> Any:
        result = function(value)
        is_ready = not ragged_rank or isinstance(result, tf.RaggedTensor)
        return result if is_ready else tf.RaggedTensor.from_tensor(result, ragged_rank=ragged_rank)

    signature = tf.RaggedTensorSpec([None] * (ragged_rank + 1) + list(shape[ragged_rank + 1 :]), dtype, ragged_rank)
    return tf.map_fn(ragged, values, fn_output_signature=signature)
