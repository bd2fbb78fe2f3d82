"""The dense inputs of `serving_default`, and how they become what the serving graph takes."""

from collections.abc import Mapping

import tensorflow as tf

from featmill.serving.feeding import require, without
from featmill.serving.model.iso_times import read_times
from featmill.serving.model.signature import NO_LIST, DenseInput
from featmill.values.tensors import TF_TYPES, Tensor, Tensors


def input_specs(one: DenseInput) -> dict[str, tf.TensorSpec]:
    column = one.column
    shape = [None, *column.shape]
    forms: dict[str | None, tuple[list[int | None], tf.DType]] = {
        one.name: (shape, tf.string if column.type == "timestamp" else TF_TYPES[column.type]),
        one.present: ([None], tf.bool),
        one.item_present: (shape, tf.bool),
        **{name: (shape[: depth + 1], tf.int64) for depth, name in one.lengths.items()},
    }
    return {name: tf.TensorSpec(*forms[name], name) for name in one.names}


def from_dense(one: DenseInput, tensors: Mapping[str, Tensor]) -> Tensors:
    """Returns the input without its padding. The graph fails where the tensors' shapes or lengths don't fit."""
    column, values = one.column, tensors[one.name]
    sizes = tf.shape(values, tf.int64)
    for name in one.names[1:]:  # Or one flag would be spread over all rows.
        fits = tf.equal(tf.shape(tensors[name], tf.int64), sizes[: tensors[name].shape.rank])
        require(fits, column, f"has a {name} whose shape is not the start of its own")
    if 0 in one.lengths:
        present = tf.not_equal(tensors[one.lengths[0]], NO_LIST)
    else:
        present = tensors[one.present] if one.present else tf.fill(sizes[:1], True)
    if column.shape:
        given = _lists(one, tensors, present)
    else:
        given = Tensors.single(values, present)
        given = given if column.required else without(given, ~present)
    return read_times(given, column) if column.type == "timestamp" else given


def _lists(one: DenseInput, tensors: Mapping[str, Tensor], present: Tensor) -> Tensors:
    values = tensors[one.name]
    sizes = tf.shape(values, tf.int64)
    # Which places are no padding, and which belong to a row that is present.
    is_real, in_present_row, nesting = tf.ones_like(present), present, []
    for depth in range(len(one.column.shape)):
        width = sizes[depth + 1]
        if name := one.lengths.get(depth):
            lengths = tf.where(is_real & in_present_row, tensors[name], tf.zeros((), tf.int64))
            require((lengths >= 0) & (lengths <= width), one.column, f"has a {name} that its values don't fit")
        else:
            lengths = tf.cast(is_real, tf.int64) * width
        nesting.append(tf.boolean_mask(lengths, is_real))
        is_real, in_present_row = tf.sequence_mask(lengths, width), in_present_row[..., None]
    known = is_real & in_present_row
    if one.item_present:
        known &= tensors[one.item_present]
    leaves, known = (tf.boolean_mask(tf.reshape(part, [-1]), tf.reshape(is_real, [-1])) for part in (values, known))
    return without(Tensors(leaves, known, present, tuple(nesting)), ~known)
