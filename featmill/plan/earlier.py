"""An earlier build, whose fitted values encode new data."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Self

from featmill.dataset.manifest import MANIFEST, SPEC, Manifest, parse_manifest
from featmill.errors import DataError, show
from featmill.files import Files
from featmill.plan.feature import PlannedFeature, PlannedStep
from featmill.plan.plan import Plan
from featmill.spec.model import Spec, spec_error
from featmill.spec.yaml_text import parse_yaml
from featmill.steps.base import Fit
from featmill.vocabulary.storage import read_token_ids

_CURE = "Use the earlier build's steps (its spec.yaml has them), or build without --fitted."


@dataclass(frozen=True)
class EarlierBuild:
    folder: str
    manifest: Manifest
    files: Files

    @classmethod
    def of(cls, spec: Spec, files: Files) -> Self | None:
        if spec.fitted is None:
            return None
        folder = spec.fitted.dataset.rstrip("/")
        try:
            with files.open(f"{folder}/{MANIFEST}") as file:
                content = file.read()
        except DataError as error:
            raise spec_error(spec, ("fitted",), f"{error} --fitted takes the folder of a data set.") from None
        return cls(folder, parse_manifest(content, folder), files)

    def fit(self, key: str) -> Fit:
        values = dict(self.manifest["fitted"][key])
        if (name := values.pop("vocabulary", None)) is None:
            return Fit(values)
        facts = self.manifest["vocabularies"][name]
        with self.files.open(f"{self.folder}/{facts['parquet']}") as file:
            return Fit(values, read_token_ids(name, facts, file))

    def require_same_steps(self, plan: Plan) -> None:
        """Features may be left out, and those that need no new fit may be added. The rest must be as they were."""
        with self.files.open(f"{self.folder}/{SPEC}") as file:
            old_plan = Plan.of(Spec.load(parse_yaml(file.read().decode(), SPEC)[0]))
        if old_plan.spec.preprocessing_fn and not plan.spec.preprocessing_fn:
            raise spec_error(plan.spec, (), f"{self.folder} was built with a `preprocessing_fn`. {_CURE}")
        old_features = {feature.name: feature for feature in old_plan.features}
        for feature in plan.features:
            if feature.name in old_features:
                self._compare(plan.spec, feature, old_features[feature.name])
            for planned in feature.steps:
                for key in planned.fit_keys:
                    old = old_plan.learners.get(key)
                    if old is None or old.kind.type != planned.kind.type:
                        found = f"{self.folder} has no `{planned.step.keyword}` fitted for {show(feature.name)}"
                        raise spec_error(plan.spec, planned.where, f"{found}. {_CURE}")

    def _compare(self, spec: Spec, new: PlannedFeature, old: PlannedFeature) -> None:
        if str(new.kind) != str(old.kind):
            raise spec_error(spec, new.where, f"this is {new.kind}, but it was {old.kind} in {self.folder}. {_CURE}")
        for index, (step, old_step) in enumerate(zip_longest(new.steps, old.steps)):
            if difference := _difference(step, old_step):
                where = step.where if step else (*new.where, "steps")
                raise spec_error(spec, where, f"step {index + 1} {difference} in {self.folder}. {_CURE}")


def leak_warnings(plan: Plan) -> Iterator[str]:
    if plan.spec.fitted and plan.splits.rule and plan.splits.rule.moves_rows and len(plan.splits.rule.sizes or ()) > 1:
        yield (
            "This split rule can move a row that the earlier build trained on into another split. "
            "To keep old rows where they were, split by `group_by`, or by `order_by` with `cutoffs`."
        )


def _difference(new: PlannedStep | None, old: PlannedStep | None) -> str | None:
    keywords = [f"`{one.step.keyword}`" if one else "absent" for one in (new, old)]
    if new is None or old is None or keywords[0] != keywords[1]:
        return f"is {keywords[0]} here, but was {keywords[1]}"
    old_options = _options(old)
    for option, value in _options(new).items():
        if value != old_options[option]:
            return f"has `{option}` {show(value)} here, but had {show(old_options[option])}"
    return None


def _options(planned: PlannedStep) -> dict[str, Any]:
    """A file may have moved to another folder since."""
    options = planned.step.model_dump(mode="json")
    return options | ({"file": os.path.basename(options["file"])} if options.get("file") else {})
