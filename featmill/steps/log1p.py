import numpy as np
import pyarrow as pa

from featmill.steps.base import Context, Fit, Tensor, ValueStep
from featmill.values.arrays import null_where, numbers, with_gaps_of
from featmill.values.kinds import NUMBERS, Kind


class Log1p(ValueStep):
    """The natural logarithm of 1 + x."""

    keyword = "log1p"
    accepts = NUMBERS
    failure = "log1p needs a value above -1"
    cure = "Put `clip: {min: 0}` before it, or move it before the steps that learn."

    def output(self, kind: Kind, fit: Fit | None) -> Kind:
        return kind.holding("float", inexact=True)

    def apply(self, values: pa.Array, context: Context) -> pa.Array:
        plain = numbers(values)
        with np.errstate(divide="ignore", invalid="ignore"):
            return null_where(with_gaps_of(values, np.log1p(plain, dtype=np.float64)), plain <= -1)

    def serve(self, values: Tensor, context: Context) -> Tensor:
        import tensorflow as tf

        return tf.math.log1p(tf.cast(values, tf.float64))
