"""The tests' plugin."""

import numpy as np
import pyarrow.compute as pc

import featmill


class Distance(featmill.Step):
    keyword = "distance"
    accepts = ("float",)
    result_type = "float"

    unit: float = 1.0

    def apply(self, x, y):
        return np.hypot(x, y) / self.unit

    def serve(self, x, y):
        import tensorflow as tf

        return tf.sqrt(x * x + y * y) / self.unit


class Vowels(featmill.Step):
    keyword = "vowels"
    accepts = ("string",)
    result_type = "int"

    def apply(self, words):
        return pc.count_substring_regex(words, "[aeiou]")


class Root(featmill.Step):
    keyword = "root"
    result_type = "float"

    def apply(self, values):
        return np.sqrt(values)
