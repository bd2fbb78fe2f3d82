"""Serialized Examples to tensors: a batch is parsed at once, and images and tensors are decoded for each example."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import tensorflow as tf

from featmill.loading.arranging import padding, to_parse
from featmill.loading.forms import is_decoded, loaded_shape, stored_type
from featmill.loading.options import Reading
from featmill.shards.entries import row_length_names
from featmill.values.kinds import Kind, Shape


@dataclass(frozen=True)
class Parser:
    spec: dict[str, Any]
    decoders: dict[str, Callable[[Any], Any]] = field(default_factory=dict)
    images: tuple[str, ...] = ()

    @classmethod
    def of_spec(cls, spec: Mapping[str, Any], options: Reading) -> Self:
        return cls({name: spec[name] for name in to_parse(spec, options)})

    @classmethod
    def of_kinds(cls, kinds: Mapping[str, Kind], options: Reading) -> Self:
        chosen = {name: kinds[name] for name in to_parse(kinds, options)}
        decoders = {name: partial(_decoded, kind) for name, kind in chosen.items() if is_decoded(kind, options)}
        images = tuple(name for name in decoders if chosen[name].type == "image")
        return cls({name: _parsing(name, kind, options) for name, kind in chosen.items()}, dict(decoders), images)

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
        filler = None
        if kind.optional:
            filler = np.full(shape, padding(name, stored_type(kind), options), stored_type(kind))  # type: ignore[type-var]
        return tf.io.FixedLenFeature(shape, dtype, filler)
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
    if value.shape.rank > 1:
        lists = _decoded(kind, tf.RaggedTensor.from_tensor(value, ragged_rank=value.shape.rank - 1))
        is_fixed = kind.item_shape is not None and None not in kind.item_shape
        return lists.to_tensor(shape=[*value.shape, *kind.item_shape]) if is_fixed else lists  # type: ignore[misc]
    dtype, shape = tf.as_dtype(kind.item_dtype), kind.item_shape
    if value.shape.rank:
        return _each(partial(_decoded, kind), value, shape, dtype)
    if kind.item_format == "tensor":
        return tf.ensure_shape(tf.io.parse_tensor(value, dtype), shape)
    return tf.ensure_shape(tf.io.decode_image(value, dtype=dtype, expand_animations=False), shape)


def _each(function: Callable[[Any], Any], values: Any, shape: Shape | None, dtype: Any) -> Any:
    """Stacks the results, raggedly where their `shape` is not fixed."""
    if shape is None or None not in shape:
        return tf.map_fn(function, values, fn_output_signature=tf.TensorSpec(shape, dtype))
    varying = 1 + max(axis for axis, size in enumerate(shape) if size is None)
    inner = shape[varying:]

    # `map_fn` can't stack ragged results when there are none, so they are joined here, with their sizes beside them.
    def append(index: Any, joined: Any, sizes: Any) -> tuple[Any, Any, Any]:
        item = function(values[index])
        size = tf.shape(item, tf.int64)[:varying]
        return index + 1, joined.write(index + 1, tf.reshape(item, [-1, *inner])), tf.concat([sizes, [size]], 0)

    count = tf.size(values)
    items = tf.TensorArray(dtype, count + 1, infer_shape=False, element_shape=[None, *inner])
    start = 0, items.write(0, tf.zeros([0, *inner], dtype)), tf.zeros([0, varying], tf.int64)
    shapes = tf.TensorShape([]), tf.TensorShape(None), tf.TensorShape([None, varying])
    _, items, sizes = tf.while_loop(lambda index, *_: index < count, append, start, shapes)
    lengths = [tf.repeat(sizes[:, axis], tf.reduce_prod(sizes[:, :axis], 1)) for axis in range(varying)]
    return tf.RaggedTensor.from_nested_row_lengths(
        tf.ensure_shape(items.concat(), [None, *inner]), lengths, validate=False
    )
