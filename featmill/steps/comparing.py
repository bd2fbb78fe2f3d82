"""Comparisons with a limit, on which the Arrow and the TensorFlow form agree even at the limit itself."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from featmill.steps.base import Tensor
from featmill.values.kinds import INT64_RANGE, Kind


def comparable(values: np.ndarray, kind: Kind) -> np.ndarray:
    """Integers and exact floats stay as they are; a float whose last bit is in doubt is rounded to float32."""
    if not kind.inexact:
        return values
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def comparable_tensor(values: Tensor, kind: Kind) -> Tensor:
    import tensorflow as tf

    return tf.cast(values, tf.float32) if kind.inexact else values


def comparable_limits(
    limits: Sequence[float], kind: Kind, to_integer: Callable[[float], int] = math.ceil
) -> np.ndarray:
    """The limits in the values' own type, so that a large integer is never compared as a float."""
    if kind.type == "float":
        return comparable(np.array(limits, np.float64), kind)
    return np.array([max(INT64_RANGE[0], min(to_integer(limit), INT64_RANGE[1])) for limit in limits], np.int64)
