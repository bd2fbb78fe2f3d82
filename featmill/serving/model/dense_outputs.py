"""Gives what a model returns as dense tensors with names."""

from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from featmill.errors import SpecError, show
from featmill.serving.model.signature import PRESENT, length_names
from featmill.values.kinds import Kind
from featmill.values.tensors import Tensor


def dense_outputs(result: Any, kinds: Mapping[str, Kind]) -> dict[str, Tensor]:
    """Returns the outputs by name. `kinds` has those that are features, and so may be known to be optional."""
    outputs = {}
    for output, value in _named(result if isinstance(result, Mapping | list | tuple) else [result], ""):
        for name, tensor in _dense(output, value, kinds.get(output)).items():
            if name in outputs:
                raise SpecError(f"The exported model would have two outputs named {show(name)}. Rename one.")
            outputs[name] = tensor
    if not outputs:
        raise SpecError("The model returns no tensor. Return a tensor, or a list or a dict of them.")
    return outputs


def _named(result: Any, name: str) -> Iterator[tuple[str, Any]]:
    result = result._asdict() if hasattr(result, "_asdict") else result
    if isinstance(result, Mapping):
        for key, value in result.items():
            yield from _named(value, f"{name}/{key}" if name else str(key))
    elif isinstance(result, list | tuple):
        for index, value in enumerate(result):
            yield from _named(value, f"{name or 'output'}_{index}")
    elif result is not None:
        yield name, result


def _dense(name: str, value: Any, kind: Kind | None) -> dict[str, Tensor]:
    if isinstance(value, tf.SparseTensor):
        return {name: tf.sparse.to_dense(tf.sparse.reorder(value))}
    if not isinstance(value, tf.RaggedTensor):
        return {name: tf.convert_to_tensor(value)}
    if kind and kind.optional and None not in kind.shape and value.ragged_rank == 1:
        whole = value.to_tensor(shape=[None, (*kind.shape, 1)[0], *value.shape[2:]])
        return {name: whole if kind.shape else whole[:, 0], name + PRESENT: value.row_lengths() > 0}
    outputs = {name: value.to_tensor()}
    for depth, lengths_name in length_names(name, tuple(value.shape[1 : value.ragged_rank + 1])).items():
        lengths = tf.cast(value.row_lengths(depth + 1), tf.int64)
        outputs[lengths_name] = lengths.to_tensor() if isinstance(lengths, tf.RaggedTensor) else lengths
    return outputs
