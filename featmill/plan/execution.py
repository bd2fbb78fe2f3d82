"""The passes over validated rows: summarize for the fits, and encode."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from featmill.plan.learners import observe
from featmill.plan.plan import Plan
from featmill.plan.rejects import require_no_problems
from featmill.plan.rows import Problems, Rows
from featmill.plan.sources import Fits
from featmill.summaries.base import Summary

_VALUES_IN_BATCH = 16_000_000


def summarize(plan: Plan, phase: int, rows: Rows, train: np.ndarray, fits: Fits) -> Iterator[tuple[str, Summary]]:
    """A summary of the rows that `train` marks, for each fit of this phase."""
    problems = Problems(len(rows))
    for feature in plan.features:
        for index, planned in enumerate(feature.steps):
            due = {key for key in planned.fit_keys if key in plan.to_fit and plan.to_fit[key].phase == phase}
            if due and planned.step.adds_to_fit:
                for key, observed in observe(feature, index, rows, train, fits, problems):
                    require_no_problems(problems, rows)
                    yield key, plan.learners[key].step.summarize(observed)


def bounded_batches(plan: Plan, rows: Rows, fits: Fits) -> Iterator[tuple[slice, Rows]]:
    """The rows in slices that stay small even where a step, such as `one_hot`, makes them wide."""
    width = sum(kind.values_in_row for kind in plan.kinds(fits).values())
    return rows.slices(max(1, _VALUES_IN_BATCH // width))


def encode(plan: Plan, given_split: str, rows: Rows, fits: Fits) -> dict[str, pa.Array]:
    """Each feature after all its steps."""
    problems = Problems(len(rows))
    encoded = {feature.name: feature.value(rows, fits, problems) for feature in plan.features_of(given_split)}
    require_no_problems(problems, rows)
    return encoded


def count_records(plan: Plan, rows: Rows, fits: Fits) -> np.ndarray:
    """How many records each row makes."""
    feature = plan.expanding
    if feature is None or feature.record_step is None:
        return np.ones(len(rows), np.int64)
    return feature.record_step.count(feature.value(rows, fits, Problems(len(rows))), rows.tickets())


def as_records(
    plan: Plan, rows: Rows, encoded: dict[str, pa.Array], assignment: np.ndarray
) -> Iterator[tuple[dict[str, pa.Array], np.ndarray]]:
    """Batches of the records that encoded rows make, with each record's split."""
    feature = plan.expanding
    if feature is None or feature.record_step is None:
        yield encoded, assignment
        return
    names = list(feature.written_kinds({}))
    for row_of, fields in feature.record_step.records(encoded[feature.name], rows.tickets()):
        others = {name: values.take(row_of) for name, values in encoded.items() if name != feature.name}
        yield others | dict(zip(names, fields, strict=True)), assignment[row_of]


def weights(plan: Plan, given_split: str, rows: Rows, assignment: np.ndarray) -> dict[str, pa.Array]:
    """The feature that `sample.weight` names, if it names one."""
    sampler, values = plan.splits.sample, np.ones(len(rows))
    if plan.weight is None or sampler is None:
        return {}
    if given_split == "train":
        values = np.where(assignment == plan.splits.names.index("train"), 1 / sampler.rates_of(rows), values)
    return {plan.weight: pa.array(values)}
