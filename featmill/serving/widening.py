"""Widens float32 tensors as the build widens float32 columns: 0.7 stays 0.7, and doesn't become 0.699999988."""

import numpy as np
import pyarrow as pa
import tensorflow as tf

from featmill.values import floats
from featmill.values.tensors import Tensor

# Any decimal of 6 digits survives a float32, and 9 digits tell any two float32s apart.
_DIGITS = (9, 8, 7, 6)
_EXACT_POWERS = 22
_POWERS_OF_TEN = np.array([float(10**power) for power in range(64)])


def widened(narrow: Tensor) -> Tensor:
    """Returns the shortest decimal that rounds to each float32 or float16, as a float64."""
    if narrow.dtype == tf.float32:
        return _from_float32(narrow)
    every_float16 = pa.array(np.arange(1 << 16, dtype=np.uint16).view(np.float16))
    return tf.gather(floats.widened(every_float16).to_numpy(), tf.cast(tf.bitcast(narrow, tf.uint16), tf.int32))


@tf.function(input_signature=[tf.TensorSpec([None], tf.float32)], autograph=False)
def _from_float32(narrow: Tensor) -> Tensor:
    """One function for all columns, so that a graph holds its ops once."""
    is_ordinary = tf.math.is_finite(narrow) & tf.not_equal(narrow, 0)
    exact = tf.cast(tf.where(is_ordinary, narrow, 1), tf.float64)
    exponents = tf.cast(tf.floor(tf.math.log(tf.abs(exact)) * np.log10(np.e)), tf.int32)
    shortest, shortest_places = exact, exponents
    for digits in _DIGITS:
        places = digits - 1 - exponents
        rounded = _shifted(tf.math.rint(_shifted(exact, places)), -places)
        fits = tf.equal(tf.cast(rounded, tf.float32), narrow)
        shortest, shortest_places = tf.where(fits, rounded, shortest), tf.where(fits, places, shortest_places)
    # Past 1e22 a power of ten is not exact, and the last bit may be wrong. Those few values go through text.
    at = tf.where(tf.abs(shortest_places) > _EXACT_POWERS)
    texts = tf.strings.as_string(tf.gather_nd(shortest, at), precision=_DIGITS[0] - 1, scientific=True)
    shortest = tf.tensor_scatter_nd_update(shortest, at, tf.strings.to_number(texts, tf.float64))
    return tf.where(is_ordinary, shortest, tf.cast(narrow, tf.float64))


def _shifted(values: Tensor, places: Tensor) -> Tensor:
    """Returns values * 10**places with one rounding, which a product with 10**-3 would not give."""
    powers = tf.gather(_POWERS_OF_TEN, tf.abs(places))
    return tf.where(places >= 0, values * powers, values / powers)
