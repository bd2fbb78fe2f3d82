"""For the tests of a plugin."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from featmill.errors import OptionError, StepError, show
from featmill.plugins.calls import applied, served
from featmill.plugins.files import facts_of
from featmill.plugins.step import Step
from featmill.values.arrays import flags, plain, whole
from featmill.values.arrow_kinds import kind_of
from featmill.values.kinds import ARROW_TYPES

__all__ = ["check_step"]

Values: TypeAlias = Sequence[object] | np.ndarray | pa.Array | pa.ChunkedArray


def check_step(step: Step, values: Values, *others: Values) -> list[object]:
    """Runs a step as a build would, and returns its results, with None where there is none.

    Raises `AssertionError` if it fails, if a result depends on the other values, or if `serve` differs from `apply`.
    `others` are the columns of `with`.
    """
    columns = [_column(given) for given in (values, *others)]
    present = np.logical_and.reduce([flags(column.is_valid()) for column in columns])
    columns = [column.filter(present) for column in columns]
    if not present.any():
        raise AssertionError("There is no value to check the step on. Give some.")
    try:
        in_graph = facts_of(type(step)).in_graph
        results = applied(step, columns)
        if in_graph:
            kept = results.is_valid()
            _require_same_in_graph(step, [column.filter(kept) for column in columns], results.drop_null())
    except OptionError as error:
        raise AssertionError(str(error)) from None
    except StepError as error:
        value = "" if error.row is None else f"For {show(columns[0][error.row].as_py())}, "
        raise AssertionError(f"{value}{type(step).__name__} {error}") from None
    return list(results.take(pa.array(np.cumsum(present) - 1, mask=~present)).to_pylist())


def _column(given: Values) -> pa.Array:
    column = plain(whole(given) if isinstance(given, pa.Array | pa.ChunkedArray) else pa.array(given, from_pandas=True))
    kind = kind_of(column.type)
    if kind is None or kind.shape:
        raise AssertionError(f"A step takes single numbers, text, bytes or times, but these are {column.type}.")
    if kind.type == "timestamp":
        column = column.cast(pa.timestamp("s"), safe=False)
    return column.cast(ARROW_TYPES[kind.type])


def _require_same_in_graph(step: Step, columns: list[pa.Array], expected: pa.Array) -> None:
    import tensorflow as tf

    from featmill.serving.skew import STEPS_TOLERANCE

    tensors = [tf.constant(column.to_numpy(zero_copy_only=False)) for column in columns]
    signature = [[tf.TensorSpec([None], tensor.dtype) for tensor in tensors]]
    try:
        found = tf.function(lambda given: served(step, given), signature, autograph=False)(tensors).numpy()
    except tf.errors.OpError as error:
        raise StepError(f"fails in `serve`: {error.message}") from None
    wanted = (expected.cast(pa.binary()) if expected.type == pa.string() else expected).to_numpy(zero_copy_only=False)
    if step.result_type == "float":  # As the records hold them.
        same = np.isclose(found.astype(np.float32), wanted.astype(np.float32), *STEPS_TOLERANCE)
    else:
        same = found == wanted
    for row in np.flatnonzero(~same)[:1]:
        differing = f"gives {show(wanted.tolist()[row])} in `apply`, but {show(found.tolist()[row])} in `serve`."
        raise StepError(differing, row)
