"""Refuses the steps by key that would bring a row's own label into a feature."""

from collections.abc import Collection, Sequence

from featmill.errors import show
from featmill.plan.declarations import declared, source_names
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


def require_no_label_as_key(spec: Spec, features: Sequence[PlannedFeature], labels: Collection[str]) -> None:
    """A column that is a feature too is known when the model predicts, so it may be a key."""
    sources = {name: source_names(one, name) for name, (one, _) in declared(spec, "features", spec.features).items()}
    known = {column for name, columns in sources.items() if name not in labels for column in columns}
    label_of = {column: label for label in labels for column in sources.get(label, ()) if column not in known}
    for planned in (planned for feature in features if feature.name not in labels for planned in feature.steps):
        for column in filter(label_of.__contains__, planned.step.columns() if _learns_by_key(planned) else ()):
            found = f"`per` has {show(column)}, the column of the label {show(label_of[column])}"
            advice = "Use columns that are known when the model predicts."
            raise spec_error(spec, planned.where, f"{found}, so the values would give the label away. {advice}")


def _learns_by_key(planned: PlannedStep) -> bool:
    return isinstance(planned.step, TargetMean) or (isinstance(planned.step, PerKey) and bool(planned.step.per))
