"""Finds the steps to undo, and undoes each. It imports TensorFlow only when it is given tensors."""

import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from featmill.errors import SpecError, listing, show, suggest
from featmill.manifest.stored import DatasetFiles
from featmill.plan.earlier import EarlierBuild
from featmill.plan.feature import PlannedFeature, PlannedStep
from featmill.serving.inputs import ServingInput, saved_inputs
from featmill.serving.inverse.predictions import Array, InNumpy, Predictions
from featmill.serving.raw_columns import GivenColumn, find_given
from featmill.steps.base import Fit
from featmill.steps.clip import Clip
from featmill.steps.fill import Fill
from featmill.steps.label import Label
from featmill.steps.lists import ListStep
from featmill.steps.log1p import Log1p
from featmill.steps.negatives import Negatives
from featmill.steps.quantile import Quantile
from featmill.steps.scaling import Scaling
from featmill.steps.skip_grams import SkipGrams
from featmill.steps.subsample import Subsample
from featmill.steps.tfidf import TfIdf
from featmill.steps.vocabulary import Vocabulary
from featmill.vocabulary.vocabulary import oov_token

_KEEP_THE_UNIT = Fill | Clip | ListStep | Negatives | SkipGrams | Subsample | TfIdf
_GIVE_IDS = Vocabulary | Label
_CHANGE_THE_UNIT = Scaling | Log1p | Quantile


class _Undone(NamedTuple):
    """A step to undo, with a fit for each position."""

    planned: PlannedStep
    fits: list[Fit | None]


class Inverse:
    """Takes a feature's values, or a model's predictions of them, back to the unit of its raw column."""

    def __init__(self, stored: DatasetFiles, name: str) -> None:
        built = EarlierBuild(stored)
        if built.spec.preprocessing_fn:
            raise SpecError(f"{stored.path} was built with a `preprocessing_fn`, which has no inverse.")
        features = {name: feature for feature in built.plan.features for name in _names(feature)}
        if name not in features:
            raise SpecError(f"The data set has no feature {show(name)}. {suggest(name, features)}")
        self._name = name
        self._steps = [
            _Undone(planned, [built.fit(key) for key in planned.fit_keys] or [None])
            for planned in _steps_to_undo(features[name])
        ]
        saved = {one.name: one for one in saved_inputs(stored.manifest)} if "serving" in stored.manifest else {}
        self._keys = {
            column: saved.get(column) or ServingInput(column, column, source.kind.type)
            for planned, _ in self._steps
            for column, source in zip(planned.step.columns(), planned.others, strict=True)
        }

    def __call__(self, values: Array, columns: Any = None, /, **named: GivenColumn) -> Array:
        """Returns an array of the same shape: float64, or the classes or tokens of ids. A tensor gives a tensor.

        The first dimension is the batch. Where a step has `per`, give those columns by name, or in a batch of raw
        rows such as `serving_fn` takes.
        """
        if isinstance(values, Mapping):
            raise SpecError(f"The inverse takes one array, not a dict of {listing(values)}. Pass one of them.")
        given = (find_given(columns, self._keys)[0] if self._keys and columns is not None else {}) | named
        if lacking := [name for name in self._keys if name not in given]:
            found = f"{show(self._name)} is scaled for each key, so its inverse needs the columns {listing(lacking)}"
            raise SpecError(f"{found}. Give the raw rows as a second argument.")
        if (width := max((len(step.fits) for step in self._steps), default=1)) > 1:
            self._require_width(values, width)
        if _is_tensor(values) or any(map(_is_tensor, given.values())):
            from featmill.serving.inverse.in_graph import InGraph

            return self._undo(InGraph(values, given, self._keys))
        return self._undo(InNumpy(values, given, self._keys))

    def _require_width(self, values: Array, width: int) -> None:
        shape = tuple(values.shape if _is_tensor(values) else np.shape(values))
        if width not in np.cumprod([size or 0 for size in reversed(shape[1:])]):
            found = f"{show(self._name)} has a fit for each of its {width} positions, but the values' shape is {shape}"
            raise SpecError(f"{found}. Give whole vectors.")

    def _undo(self, batch: Predictions) -> Array:
        flat = batch.flat
        for planned, fits in self._steps:
            if len(fits) == 1:
                flat = _undo_step(planned, fits[0], flat, batch.rows, batch)
                continue
            at = [slice(position, None, len(fits)) for position in range(len(fits))]
            columns = [
                _undo_step(planned, fit, flat[one], batch.rows[one], batch) for fit, one in zip(fits, at, strict=True)
            ]
            flat = batch.math.reshape(batch.math.stack(columns, axis=1), [-1])
        return batch.shaped(flat)


def _is_tensor(values: object) -> bool:
    tf = sys.modules.get("tensorflow")
    return tf is not None and (tf.is_tensor(values) or isinstance(values, tf.RaggedTensor))


def _names(feature: PlannedFeature) -> list[str]:
    """Returns the names under which the records hold its values or their ids."""
    last = feature.steps[-1].step if feature.steps else None
    fields = ("ids",) if isinstance(last, TfIdf) else last.fields if isinstance(last, SkipGrams) else ()
    return [f"{feature.name}/{field}" for field in fields] or [feature.name]


def _steps_to_undo(feature: PlannedFeature) -> list[PlannedStep]:
    """Returns them last first. Raises `SpecError` rather than stop half way, which would give another unit."""
    steps: list[PlannedStep] = []
    for planned in reversed(feature.steps):
        if isinstance(planned.step, _GIVE_IDS):
            return [*steps, planned]
        if isinstance(planned.step, _CHANGE_THE_UNIT):
            steps.append(planned)
        elif not isinstance(planned.step, _KEEP_THE_UNIT):
            found = f"{show(feature.name)} has the step `{planned.step.keyword}`, which has no inverse"
            raise SpecError(f"{found}. These have one: zscore, minmax, log1p, quantile, vocabulary and label.")
    return steps


def _undo_step(planned: PlannedStep, fit: Fit | None, flat: Array, rows: Array, batch: Predictions) -> Array:
    step, math = planned.step, batch.math
    if isinstance(step, Label):
        return batch.tokens(flat, pa.array(step.output(planned.kind, fit).classes), None)
    if isinstance(step, Log1p) or fit is None:
        return math.expm1(batch.floats(flat))
    if isinstance(step, Scaling):
        origin, unit = step.origin_and_unit(batch.figures(fit, step.columns(), rows) if step.per else fit)
        return batch.floats(flat) * math.where(unit == 0, 1.0, unit) + origin
    if isinstance(step, Quantile):
        ranks = batch.normal_ranks(batch.floats(flat)) if step.to == "normal" else batch.floats(flat)
        return _at_ranks(np.array(fit["quantiles"], np.float64), ranks, math)
    return batch.tokens(flat, fit.token_ids.tokens, oov_token(planned.kind.type))


def _at_ranks(quantiles: np.ndarray, ranks: Array, math: ModuleType) -> Array:
    places = math.clip(ranks, 0.0, 1.0) * (len(quantiles) - 1)
    below = math.floor(math.where(math.isnan(places), 0.0, places))
    at, rises = math.asarray(below, np.int64), np.append(np.diff(quantiles), 0)
    return math.take(quantiles, at) + math.take(rises, at) * (places - below)
