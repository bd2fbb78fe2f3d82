"""Compares what the serving graph gives with what the records hold."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from featmill.errors import DataError, show
from featmill.values.arrays import offsets_of
from featmill.values.tensors import Tensor

# Relative and absolute. The steps work in float64, so their two forms differ by a float32's last bit at most.
STEPS_TOLERANCE = (2.0**-22, 1e-9)
# A preprocessing_fn works in float32, where the order of a sum depends on the batch's size.
FUNCTION_TOLERANCE = (1e-5, 1e-6)
_SHOWN_VALUES = 8


def stored_lists(name: str, tensor: Tensor) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """The lists that an Example holds for a tensor: the name, each row's offset, and the values end to end."""
    if not isinstance(tensor, tf.RaggedTensor):
        dense = tensor.numpy()
        yield name, np.arange(len(dense) + 1) * int(np.prod(dense.shape[1:])), dense.ravel()
        return
    offsets, *inner = (splits.numpy() for splits in tensor.nested_row_splits)
    for depth, splits in enumerate(inner, 1):
        yield f"{name}$row_lengths_{depth}", offsets, np.diff(splits)
        offsets = splits[offsets]
    yield name, offsets, tensor.flat_values.numpy()


def require_no_skew(
    served: Mapping[str, Tensor],
    examples: Sequence[bytes],
    place: Callable[[int], str],
    tolerance: tuple[float, float] = STEPS_TOLERANCE,
) -> None:
    """Raises `DataError` at the first difference. `place` says where a row came from."""
    lists = [one for name, tensor in served.items() for one in stored_lists(name, tensor)]
    specs = {name: tf.io.VarLenFeature(tf.as_dtype(values.dtype)) for name, _, values in lists}
    parsed = tf.io.parse_example(tf.constant(examples, tf.string), specs)
    for name, offsets, values in lists:
        if len(offsets) != len(examples) + 1:
            raise DataError(f"The serving graph gives {len(offsets) - 1} rows of {show(name)} for {len(examples)}.")
        stored = parsed[name].values.numpy()
        stored_offsets = offsets_of(np.bincount(parsed[name].indices.numpy()[:, 0], minlength=len(examples)))
        rows = np.flatnonzero(np.diff(offsets) != np.diff(stored_offsets))
        if not len(rows):
            same = (
                np.isclose(values, stored, *tolerance, equal_nan=True) if values.dtype.kind == "f" else values == stored
            )
            rows = np.searchsorted(offsets, np.flatnonzero(~same), side="right") - 1
        for row in rows[:1]:
            in_graph = _shown(values[offsets[row] : offsets[row + 1]])
            in_record = _shown(stored[stored_offsets[row] : stored_offsets[row + 1]])
            raise DataError(
                f"Skew in the feature {show(name)} at {place(row)}: the record holds {in_record}, but the serving "
                f"graph gives {in_graph}. Nothing is published. `output.serving: false` builds without the graph."
            )


def _shown(values: np.ndarray) -> str:
    more = f", ... ({len(values):,} values)" if len(values) > _SHOWN_VALUES else ""
    return f"[{', '.join(map(show, values[:_SHOWN_VALUES].tolist()))}{more}]"
