"""Calls a plugin's two forms, and turns whatever goes wrong into an error with the plugin's file and line."""

import inspect
import traceback
from collections.abc import Callable, Sequence
from types import CodeType
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import StepError, counted, show
from featmill.plugins.step import Step
from featmill.values.arrays import null_where, numbers, plain, whole
from featmill.values.kinds import ARROW_TYPES

if TYPE_CHECKING:
    from featmill.values.tensors import Tensor

_FITTING_TYPES: dict[str, tuple[Callable[[pa.DataType], bool], ...]] = {
    "int": (pa.types.is_integer,),
    "float": (pa.types.is_floating, pa.types.is_integer),
    "bool": (pa.types.is_boolean,),
    "string": (pa.types.is_string, pa.types.is_large_string),
    "bytes": (pa.types.is_binary, pa.types.is_large_binary),
    "timestamp": (pa.types.is_integer,),
}
# Vectorized and scalar loops may round differently.
_SAME_FLOAT = 1e-6
_SHOWN_CHARACTERS = 400


def raised(error: Exception, path: str) -> str:
    """Returns "raised X at FILE, line N: ...", for the last line of that file which the error passed through."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    message = str(error).strip()
    if isinstance(error, SyntaxError) and error.filename == path:
        lines, message = [error.lineno], error.msg
    where = f"{path}, line {lines[-1]}" if lines else path
    return f"raised {type(error).__name__} at {where}: {message[:_SHOWN_CHARACTERS]!r}."


def _code(method: Callable[..., object]) -> CodeType:
    return inspect.unwrap(method).__code__


def _fault(method: Callable[..., object], found: str, row: int | None = None) -> StepError:
    code = _code(method)
    return StepError(f"({code.co_filename}, line {code.co_firstlineno}) {found}", row)


def applied(step: Step, columns: Sequence[pa.Array]) -> pa.Array:
    """Returns the step's result for flat columns with no missing value, and a null where it has none."""
    if not len(columns[0]):
        return pa.array([], ARROW_TYPES[step.result_type])
    try:
        results = _call(step, columns)
    except Exception as error:
        raise StepError(raised(error, _code(step.apply).co_filename), _first_to_raise(step, columns)) from None
    results = _checked(step, results, len(columns[0]))
    for row in {0, len(results) - 1} if len(results) > 1 else ():
        _require_same_alone(step, columns, results, row)
    return results


def _call(step: Step, columns: Sequence[pa.Array]) -> object:
    # Copies, since a plugin may write to its arrays.
    given = [one if one.type in (pa.string(), pa.binary()) else numbers(one).copy() for one in columns]
    with np.errstate(all="ignore"):  # Such a result rejects its row, which says more than a warning.
        return step.apply(*given)


def _first_to_raise(step: Step, columns: Sequence[pa.Array]) -> int:
    """Returns the first row that makes the step raise, found by halving."""
    start, stop = 0, len(columns[0])
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            _call(step, [column[start:middle] for column in columns])
            start = middle
        except Exception:
            stop = middle
    return start


def _checked(step: Step, returned: object, count: int) -> pa.Array:
    try:
        results = plain(whole(returned) if isinstance(returned, pa.Array | pa.ChunkedArray) else pa.array(returned))
    except (pa.ArrowException, TypeError, OverflowError) as error:
        found = f"returned a {type(returned).__name__} that is not one column ({error})"
        raise _fault(step.apply, f"{found}. Return an Arrow or NumPy array with a result for each value.") from None
    if len(results) != count:
        found = f"returned {counted(len(results), 'result')} for {counted(count, 'value')}"
        raise _fault(step.apply, f"{found}. Return one for each, and a null for a value that has none.")
    if results.type != pa.null() and not any(fits(results.type) for fits in _FITTING_TYPES[step.result_type]):
        raise _fault(step.apply, f"returned {results.type}, but `result_type` is {step.result_type!r}. Change one.")
    try:
        results = results.cast(ARROW_TYPES[step.result_type], safe=step.result_type != "float")
    except pa.ArrowInvalid as error:
        raise _fault(step.apply, f"returned a value that is no {step.result_type} ({error}). Clip it.") from None
    return null_where(results, pc.invert(pc.is_finite(results))) if step.result_type == "float" else results


def _require_same_alone(step: Step, columns: Sequence[pa.Array], results: pa.Array, row: int) -> None:
    """A result that depends on its batch, or on chance, would change with the workers and could leak across splits."""
    alone, in_batch = applied(step, [column[row : row + 1] for column in columns])[0].as_py(), results[row].as_py()
    are_floats = isinstance(alone, float) and isinstance(in_batch, float)
    if alone != in_batch and not (are_floats and np.isclose(alone, in_batch, _SAME_FLOAT, _SAME_FLOAT**2)):
        found = f"gives {show(in_batch)} for this value among others, but {show(alone)} for it alone"
        raise _fault(step.apply, f"{found}. Make each result depend on its own row only.", row)


def served(step: Step, columns: Sequence["Tensor"]) -> "Tensor":
    """Returns the result of the step's TensorFlow form for flat tensors with no missing value."""
    import tensorflow as tf

    from featmill.values.tensors import TF_TYPES

    try:
        results = tf.convert_to_tensor(step.serve(*columns))
    except Exception as error:
        raise StepError(raised(error, _code(step.serve).co_filename)) from None
    wanted = TF_TYPES[step.result_type]
    widens = results.dtype.is_integer or (results.dtype.is_floating and wanted.is_floating)
    if results.dtype != wanted and not (wanted.is_numeric and widens):
        found = f"returned {results.dtype.name}, but `result_type` is {step.result_type!r}"
        raise _fault(step.serve, f"{found}. Change one.")
    other_shape = _fault(step.serve, "returned another shape than it was given. Return one result for each value.")
    if results.shape.rank not in (None, 1):
        raise other_shape
    with tf.control_dependencies([tf.Assert(tf.size(results) == tf.size(columns[0]), [str(other_shape)])]):
        return tf.cast(tf.reshape(results, [-1]), wanted)
