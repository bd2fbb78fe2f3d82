"""Gives served features the form in which `featmill.load` gives them, which is what a model was trained on."""

import math
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from featmill.loading.arranging import arranged, padding
from featmill.loading.forms import loaded_shape
from featmill.loading.options import Reading
from featmill.loading.tensor_parsing import Parser
from featmill.values.kinds import Kind
from featmill.values.tensors import Tensor


def as_loaded(features: Mapping[str, Tensor], kinds: Mapping[str, Kind], options: Reading) -> dict[str, Any]:
    decoders, loaded = Parser.of_kinds(kinds, options).decoders, {}
    for name, tensor in features.items():
        if isinstance(tensor, tf.RaggedTensor):
            tensor = _shaped(name, tensor, kinds[name], options)
        if name in decoders:
            tensor = decoders[name](tensor)
        if isinstance(tensor, tf.RaggedTensor) and options.lists == "padded":
            tensor = tensor.to_tensor(padding(name, tensor.dtype.as_numpy_dtype, options))
        loaded[name] = tensor
    return arranged(loaded, options)


def _shaped(name: str, lists: Tensor, kind: Kind, options: Reading) -> Tensor:
    """The last dimensions are dense, as far as their sizes are fixed."""
    shape = loaded_shape(kind, options)
    if None not in shape:
        filler = padding(name, lists.dtype.as_numpy_dtype, options)
        return tf.reshape(lists.to_tensor(filler, shape=[None, kind.values_in_row]), [-1, *shape])
    ragged_rank = max(axis for axis, size in enumerate(shape, 1) if size is None)
    inner = shape[ragged_rank:]
    if not inner:
        return lists
    splits = lists.nested_row_splits[:ragged_rank]
    if None not in kind.shape:
        splits = [lists.row_splits // math.prod(size or 1 for size in inner)]
    return tf.RaggedTensor.from_nested_row_splits(tf.reshape(lists.flat_values, [-1, *inner]), splits, validate=False)
