from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from featmill.errors import OptionError
from featmill.options import Scalar
from featmill.steps.base import Context, Fit, FitContext, GapStep, Observed, Positional, Tensor
from featmill.summaries.base import Summary
from featmill.summaries.counts import Counts
from featmill.summaries.moments import Moments
from featmill.summaries.sample import Sample
from featmill.values.kinds import ARROW_TYPES, NUMBERS, Kind
from featmill.values.literals import parse_literal


class Fill(GapStep, Positional):
    """Replaces each missing value."""

    keyword = "fill"
    shorthand = "value"
    accepts = ("int", "float", "bool", "string", "bytes", "timestamp")

    value: Scalar | None = None
    """The value to put in."""
    statistic: Literal["mean", "median", "mode"] | None = Field(None, alias="with")
    """Learns the value from `train`. A mean or a median makes the feature a float; of tied modes, the least wins."""

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if (self.value is None) == (self.statistic is None):
            raise ValueError('give either a value (fill: 0; for the text, fill: "null") or {with: mean|median|mode}.')
        return self

    @classmethod
    def spelled_out(cls, bare: Any) -> dict[str, Any]:
        if bare in ("mean", "median", "mode"):
            raise ValueError(f"to fill with the {bare}, write fill: {{with: {bare}}}; for the text, {{value: {bare}}}.")
        return {"value": bare}

    @property
    def learns(self) -> bool:
        return self.statistic is not None

    def output(self, kind: Kind, fit: Fit | None) -> Kind:
        if self.statistic in ("mean", "median"):
            if kind.type not in NUMBERS:
                raise OptionError(f"{kind.type} values have no {self.statistic}. Use {{with: mode}}, or give a value.")
            return Kind("float", kind.shape, inexact=kind.inexact)
        bounds = kind.bounds
        if self.value is not None:
            value = parse_literal(self.value, kind.type)
            bounds = bounds and (min(bounds[0], value), max(bounds[1], value))
        classes = kind.classes if bounds == kind.bounds else None  # A new id has no class.
        return replace(kind, optional=False, bounds=bounds, classes=classes)

    def summarize(self, observed: Observed) -> Summary:
        if self.statistic == "mean":
            return Moments.of(observed.numbers())
        return Sample.of(*observed.numbers_and_tickets()) if self.statistic == "median" else Counts.of(observed.values)

    def narrow(self, summary: Any, context: FitContext) -> Summary:
        if not isinstance(summary, Counts):
            return super().narrow(summary, context)
        order = pc.sort_indices(summary.table, [("count", "descending"), ("value", "ascending")])
        return replace(summary, table=summary.table.take(order[:1]))

    def fit(self, summary: Any, context: FitContext) -> Fit:
        context.require_values(summary.total if self.statistic == "mode" else summary.count, self)
        if self.statistic == "mean":
            return Fit({"value": summary.mean})
        if self.statistic == "median":
            return Fit({"value": float(np.median(summary.ordered()))})
        mode = summary.table["value"][0].as_py()
        return Fit({"value": mode.hex() if isinstance(mode, bytes) else mode})

    def _filler(self, context: Context) -> Any:
        if not self.learns:
            return parse_literal(self.value, context.kind.type)
        return bytes.fromhex(context.fit["value"]) if context.kind.type == "bytes" else context.fit["value"]

    def apply(self, values: pa.Array, context: Context) -> pa.Array:
        arrow_type = ARROW_TYPES[self.output(context.kind, None).type]
        filler = pa.array([self._filler(context)], arrow_type)
        if not pa.types.is_dictionary(values.type):
            return values.cast(arrow_type, safe=False).fill_null(filler[0])
        if not values.null_count:
            return values
        indices = values.indices.fill_null(len(values.dictionary))
        return pa.DictionaryArray.from_arrays(indices, pa.concat_arrays([values.dictionary, filler]), safe=False)

    def serve(self, values: Tensor, known: Tensor, context: Context) -> Tensor:
        import tensorflow as tf

        if self.statistic in ("mean", "median"):
            values = tf.cast(values, tf.float64)
        return tf.where(known, values, tf.constant(self._filler(context), values.dtype))
