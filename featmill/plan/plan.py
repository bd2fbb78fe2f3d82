"""Everything that follows from a spec alone."""

from dataclasses import dataclass
from typing import Self

from featmill.errors import show, suggest
from featmill.files import Files
from featmill.plan.feature import PlannedFeature
from featmill.plan.learners import Learner, plan_learners
from featmill.plan.planner import Planner
from featmill.plan.rows import Column
from featmill.plan.sources import Fits
from featmill.readers.batches import InputReader
from featmill.spec.model import Spec, spec_error
from featmill.spec.options import expand_ranges
from featmill.spec.yaml_text import Where
from featmill.splitting.plan import SplitPlan, plan_splits
from featmill.values.kinds import Kind


@dataclass(frozen=True)
class ColumnUse:
    """A column, and the first feature (or section) that needs it."""

    column: Column
    user: str
    where: Where


@dataclass(frozen=True, eq=False)
class Plan:
    spec: Spec
    features: list[PlannedFeature]
    labels: list[str]
    learners: dict[str, Learner]
    splits: SplitPlan

    @classmethod
    def of(cls, spec: Spec) -> Self:
        """Raises `SpecError` for any mistake that can be found without reading the input."""
        planner = Planner(spec)
        features = planner.features()
        labels = expand_ranges(spec.labels)
        plan = cls(spec, features, labels, plan_learners(spec, features), plan_splits(spec, planner))
        _require_known(spec, ("labels",), labels, list(planner.declared), "feature")
        _require_known(spec, ("unlabeled",), spec.unlabeled, plan.splits.names, "split")
        for key, option in spec.output:
            if isinstance(option, dict):
                _require_known(spec, ("output", key), list(option), plan.splits.names, "split")
        if "train" in spec.unlabeled:
            raise spec_error(spec, ("unlabeled",), "train can't be unlabeled. Remove `labels` instead.")
        if plan.learners and "train" not in plan.splits.names:
            where = next(one.where for feature in features for one in feature.steps if one.fit_keys)
            raise spec_error(spec, where, "this step learns from the split named train, but there is none. Add one.")
        return plan

    @property
    def phases(self) -> int:
        """How many passes over `train` the fits take."""
        return max((learner.phase + 1 for learner in self.learners.values()), default=0)

    def features_of(self, split: str) -> list[PlannedFeature]:
        if split not in self.spec.unlabeled:
            return self.features
        return [feature for feature in self.features if feature.name not in self.labels]

    def columns_of(self, given_split: str) -> list[ColumnUse]:
        """The input columns that the files of this split must have."""
        uses: dict[Column, ColumnUse] = {}
        for feature in self.features_of(given_split):
            for column in feature.columns():
                uses.setdefault(column, ColumnUse(column, feature.name, feature.where))
        for source, where in self.splits.sources_of(given_split):
            for column in source.columns():
                uses.setdefault(column, ColumnUse(column, column.name, where))
        return list(uses.values())

    def reader(self, given_split: str, files: Files) -> InputReader:
        wanted: dict[str, list[Kind | None]] = {}
        for use in self.columns_of(given_split):
            wanted.setdefault(use.column.name, []).append(use.column.kind)
        return InputReader(files, self.spec.input, wanted)

    def kinds(self, fits: Fits) -> dict[str, Kind]:
        """What the records hold."""
        return {feature.name: feature.kinds(fits)[-1] for feature in self.features}


def _require_known(spec: Spec, where: Where, names: list[str], known: list[str], noun: str) -> None:
    for name in names:
        if name not in known:
            raise spec_error(spec, where, f"there is no {noun} {show(name)}. {suggest(name, known)}")


def check_spec(spec: Spec) -> None:
    """Raises `SpecError` for the mistakes that show with no look at the input."""
    if not Planner(spec).untyped_columns():
        Plan.of(spec)
