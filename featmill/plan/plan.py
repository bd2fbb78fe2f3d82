"""Everything that follows from a spec alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from featmill.errors import show, suggest
from featmill.files import Files
from featmill.plan.feature import PlannedFeature
from featmill.plan.filters import PlannedFilter
from featmill.plan.learners import Learner, plan_learners
from featmill.plan.planner import Planner
from featmill.plan.rows import Column
from featmill.plan.sources import Fits, InputColumn
from featmill.readers.batches import InputReader
from featmill.spec.model import Spec, spec_error
from featmill.spec.options import expand_ranges
from featmill.spec.yaml_text import Where
from featmill.splitting.plan import SplitPlan, plan_splits
from featmill.steps.vocabulary import Vocabulary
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
    filters: list[PlannedFilter]
    labels: list[str]
    learners: dict[str, Learner]
    splits: SplitPlan

    @classmethod
    def of(cls, spec: Spec) -> Self:
        """Raises `SpecError` for any mistake that can be found without reading the input."""
        planner = Planner(spec)
        features = planner.features()
        labels = expand_ranges(spec.labels)
        plan = cls(spec, features, planner.filters(), labels, plan_learners(spec, features), plan_splits(spec, planner))
        _require_known(spec, ("labels",), labels, _written_names(spec, features), "feature")
        _require_known(spec, ("unlabeled",), spec.unlabeled, plan.splits.names, "split")
        for key, option in spec.output:
            if isinstance(option, dict):
                _require_known(spec, ("output", key), list(option), plan.splits.names, "split")
        if "train" in spec.unlabeled:
            raise spec_error(spec, ("unlabeled",), "train can't be unlabeled. Remove `labels` instead.")
        if plan.to_fit and "train" not in plan.splits.names:
            where = next(
                one.where for feature in features for one in feature.steps if plan.to_fit.keys() & one.fit_keys
            )
            raise spec_error(spec, where, "this step learns from the split named train, but there is none. Add one.")
        return plan

    @cached_property
    def to_fit(self) -> dict[str, Learner]:
        """The fits that this build makes. An earlier build gives the others."""
        earlier = self.spec.fitted
        if earlier is None:
            return self.learners
        return {key: one for key, one in self.learners.items() if earlier.extend and isinstance(one.step, Vocabulary)}

    @property
    def phases(self) -> int:
        """How many passes over `train` the fits take."""
        return max((learner.phase + 1 for learner in self.to_fit.values()), default=0)

    @cached_property
    def expanding(self) -> PlannedFeature | None:
        """The feature that makes several records of a row, if there is one."""
        return next((feature for feature in self.features if feature.record_step), None)

    def features_of(self, split: str) -> list[PlannedFeature]:
        if split not in self.spec.unlabeled:
            return self.features
        return [feature for feature in self.features if feature.name not in self.labels]

    def columns_of(self, given_split: str) -> list[ColumnUse]:
        """The input columns that are staged for the files of this split."""
        uses: dict[Column, ColumnUse] = {}
        for feature in self.features_of(given_split):
            for column in feature.columns():
                uses.setdefault(column, ColumnUse(column, feature.name, feature.where))
        for source, where in self.splits.sources_of(given_split):
            for column in source.columns():
                uses.setdefault(column, ColumnUse(column, column.name, where))
        return list(uses.values())

    def filter_columns(self) -> list[ColumnUse]:
        return [ColumnUse(column, one.name, one.where) for one in self.filters for column in one.source.columns()]

    def reader(self, given_split: str, files: Files) -> InputReader:
        wanted: dict[str, list[Kind | None]] = {}
        columns = [use.column for use in self.columns_of(given_split)]
        for one in self.filters:
            if one.condition.tests_presence_only and isinstance(one.source, InputColumn):
                wanted[one.name] = [None]  # Any type will do, and a file of JSON may lack the key altogether.
            else:
                columns += one.source.columns()
        for column in columns:
            wanted.setdefault(column.name, []).append(
                Kind("string", column.kind.shape) if column.folder else column.kind
            )
        return InputReader(files, self.spec.input, wanted)

    @property
    def weight(self) -> str | None:
        """The feature that makes up for `sample`. It is not in the serving graph."""
        return self.spec.sample.weight if self.spec.sample else None

    def kinds(self, fits: Fits, split: str = "train") -> dict[str, Kind]:
        """What the records of a split hold."""
        absent = self.labels if split in self.spec.unlabeled else []
        written = (item for feature in self.features for item in feature.written_kinds(fits).items())
        weight = {self.weight: Kind("float")} if self.weight else {}
        return {name: kind for name, kind in written if name not in absent} | weight


def _written_names(spec: Spec, features: list[PlannedFeature]) -> list[str]:
    names: dict[str, None] = {}
    for feature in features:
        for name in feature.written_kinds({}):
            if name in names:
                raise spec_error(spec, feature.where, f"two features are written as {show(name)}. Rename one.")
            names[name] = None
    if spec.sample and spec.sample.weight in names:
        raise spec_error(spec, ("sample", "weight"), "a feature has this name. Give the weight another.")
    for second in [feature for feature in features if feature.record_step][1:]:
        raise spec_error(spec, second.where, "only one feature can make several records of a row. Remove this step.")
    return list(names)


def _require_known(spec: Spec, where: Where, names: list[str], known: list[str], noun: str) -> None:
    for name in names:
        if name not in known:
            raise spec_error(spec, where, f"there is no {noun} {show(name)}. {suggest(name, known)}")


def check_spec(spec: Spec) -> None:
    """Raises `SpecError` for the mistakes that show with no look at the input."""
    if not Planner(spec).untyped_columns():
        Plan.of(spec)
