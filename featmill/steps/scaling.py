"""The steps that shift and divide."""

from abc import abstractmethod

import numpy as np
import pyarrow as pa

from featmill.steps.base import Context, Fit, FitContext, Observed, Positional, Tensor, ValueStep
from featmill.steps.rounding import is_rounding_noise, noise_warning
from featmill.summaries.extremes import Extremes
from featmill.summaries.moments import Moments
from featmill.values.arrays import null_where, numbers, with_gaps_of
from featmill.values.kinds import Kind


class _Scaling(ValueStep, Positional):
    accepts = ("int", "float", "timestamp")
    failure = "too large to scale"

    @abstractmethod
    def _origin_and_unit(self, fit: Fit) -> tuple[float, float]: ...

    @property
    def learns(self) -> bool:
        return True

    def output(self, kind: Kind, fit: Fit | None) -> Kind:
        return kind.holding("float", inexact=kind.inexact)

    def apply(self, values: pa.Array, context: Context) -> pa.Array:
        origin, unit = self._origin_and_unit(context.fit)
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (numbers(values) - float(origin)) / (unit or 1.0)
        return null_where(with_gaps_of(values, scaled), ~np.isfinite(scaled))

    def serve(self, values: Tensor, context: Context) -> Tensor:
        import tensorflow as tf

        origin, unit = self._origin_and_unit(context.fit)
        # TensorFlow's optimizer turns a plain division into a product, whose last bit may differ.
        return tf.math.divide_no_nan(tf.cast(values, tf.float64) - np.float64(origin), np.float64(unit or 1.0))


class ZScore(_Scaling):
    """Subtracts the mean and divides by the population's standard deviation, unless that is 0 but for rounding."""

    keyword = "zscore"

    def summarize(self, observed: Observed) -> Moments:
        return Moments.of(observed.numbers())

    def fit(self, summary: Moments, context: FitContext) -> Fit:
        context.require_values(summary.count, self)
        mean, deviation = summary.mean, summary.deviation
        if is_rounding_noise(deviation, mean):
            return Fit({"mean": mean, "deviation": 0.0, "count": summary.count}, warnings=noise_warning(context))
        return Fit({"mean": mean, "deviation": deviation, "count": summary.count})

    def _origin_and_unit(self, fit: Fit) -> tuple[float, float]:
        return fit["mean"], fit["deviation"]


class MinMax(_Scaling):
    """Maps the range of `train` onto 0 to 1; a constant becomes 0. Values of other splits may lie outside."""

    keyword = "minmax"

    def summarize(self, observed: Observed) -> Extremes:
        return Extremes.of(observed.numbers())

    def fit(self, summary: Extremes, context: FitContext) -> Fit:
        context.require_values(summary.count, self)
        if is_rounding_noise(summary.greatest - summary.least, summary.least):
            return Fit({"min": summary.least, "max": summary.least}, warnings=noise_warning(context))
        return Fit({"min": summary.least, "max": summary.greatest})

    def _origin_and_unit(self, fit: Fit) -> tuple[float, float]:
        return fit["min"], float(fit["max"] - fit["min"])
