"""Refuses the steps that would bring a row's own label back into its `target_mean`."""

from collections.abc import Sequence

from featmill.errors import show
from featmill.plan.feature import PlannedFeature, PlannedStep
from featmill.spec.model import Spec, spec_error
from featmill.steps.per_key import PerKey
from featmill.steps.target_mean import TargetMean


def require_no_label_leak(spec: Spec, features: Sequence[PlannedFeature]) -> None:
    """A key's mean, less that of its other folds, is a function of the row's own fold alone."""
    leak = "would bring each row's own label into its value"
    for feature in features:
        for index, planned in enumerate(feature.steps):
            if not isinstance(planned.step, TargetMean):
                continue
            for later in filter(_learns_by_key, feature.steps[index + 1 :]):
                found = f"after `target_mean`, a step that learns for each key {leak}"
                raise spec_error(spec, later.where, f"{found}. Remove it, or its `per`.")
            for of_label in filter(_learns_by_key, planned.label.steps if planned.label else ()):
                found = f"{show(planned.step.of)} has a `{of_label.step.keyword}` with `per`, which {leak}"
                raise spec_error(spec, planned.where, f"{found}. Let `of` name a label without that step.")


def _learns_by_key(planned: PlannedStep) -> bool:
    return isinstance(planned.step, TargetMean) or (isinstance(planned.step, PerKey) and bool(planned.step.per))
