"""Each operator's NumPy and TensorFlow form, and the operands for which it has no result."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# Floats up to this size convert to int64, and are close enough to a true sum or product to tell whether it wrapped.
_INT64_LIMIT = 2.0**63


@dataclass(frozen=True)
class Operator:
    """`tensorflow` is a name in `tf.math`. `undefined` marks the rows that fail, for the reason `failure`."""

    numpy: Callable[..., np.ndarray]
    tensorflow: str
    undefined: Callable[..., np.ndarray] | None = None
    failure: str = ""
    guard: str = "a / b if b != 0 else 0"
    inexact: bool = False

    def overflows(self, result: np.ndarray, *operands: np.ndarray) -> np.ndarray:
        return has_overflowed(result, lambda: self.numpy(*(one.astype(np.float64) for one in operands)))


def has_overflowed(result: np.ndarray, in_floats: Callable[[], np.ndarray]) -> np.ndarray:
    """Marks the results that are infinite or have wrapped around. `in_floats` works them out again in float64."""
    if result.dtype == np.float64:
        return ~np.isfinite(result)
    if result.dtype == np.int64:
        return np.abs(in_floats() - result) > _INT64_LIMIT
    return np.zeros(len(result), bool)


def _zero_divisor(_: np.ndarray, divisor: np.ndarray) -> np.ndarray:
    return divisor == 0


def _beyond_one(values: np.ndarray) -> np.ndarray:
    return np.abs(values) > 1


# The two libraries have each their own approximation of these.
APPROXIMATED = {
    "log": Operator(np.log, "log", lambda x: x <= 0, "the log of 0 or less", "log(x) if x > 0 else 0", inexact=True),
    "exp": Operator(np.exp, "exp", guard="exp(min(x, 80))", inexact=True),
    "sin": Operator(np.sin, "sin", inexact=True),
    "cos": Operator(np.cos, "cos", inexact=True),
    "tan": Operator(np.tan, "tan", inexact=True),
    "asin": Operator(np.arcsin, "asin", _beyond_one, "`asin` outside -1 to 1", "asin(min(x, 1))", inexact=True),
    "acos": Operator(np.arccos, "acos", _beyond_one, "`acos` outside -1 to 1", "acos(min(x, 1))", inexact=True),
    "atan2": Operator(np.arctan2, "atan2", inexact=True),
}
OPERATORS = APPROXIMATED | {
    "+": Operator(np.add, "add"),
    "-": Operator(np.subtract, "subtract"),
    "*": Operator(np.multiply, "multiply"),
    "/": Operator(np.divide, "divide", _zero_divisor, "division by zero"),
    "//": Operator(np.floor_divide, "floordiv", _zero_divisor, "division by zero"),
    "%": Operator(np.mod, "floormod", _zero_divisor, "division by zero"),
    "**": Operator(np.power, "pow", inexact=True),
    "negative": Operator(np.negative, "negative"),
    "abs": Operator(np.abs, "abs"),
    "min": Operator(np.minimum, "minimum"),
    "max": Operator(np.maximum, "maximum"),
    "sqrt": Operator(np.sqrt, "sqrt", lambda x: x < 0, "the square root of a negative number", "sqrt(max(x, 0))"),
    "floor": Operator(np.floor, "floor"),
    "ceil": Operator(np.ceil, "ceil"),
    "round": Operator(np.rint, "rint"),
    "not": Operator(np.logical_not, "logical_not"),
    "==": Operator(np.equal, "equal"),
    "!=": Operator(np.not_equal, "not_equal"),
    "<": Operator(np.less, "less"),
    "<=": Operator(np.less_equal, "less_equal"),
    ">": Operator(np.greater, "greater"),
    ">=": Operator(np.greater_equal, "greater_equal"),
}


def is_whole(values: np.ndarray) -> np.ndarray:
    """Which floats are exactly a 64-bit integer."""
    return (values == np.floor(values)) & (values >= -_INT64_LIMIT) & (values < _INT64_LIMIT)
