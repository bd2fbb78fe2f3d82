"""The features as the serving graph has them. It starts after a plugin that has no TensorFlow form."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from featmill.columns.rows import Column, Problems, Rows
from featmill.columns.sources import Fits, InputColumn
from featmill.errors import show
from featmill.plan.feature import PlannedFeature
from featmill.plan.joins import Embedded, graph_columns
from featmill.plan.plan import Plan
from featmill.plan.planner import Planner
from featmill.spec.features import Feature
from featmill.spec.model import spec_error
from featmill.spec.yaml_text import Where
from featmill.steps.plugin import PluginStep
from featmill.values.kinds import Kind


def _steps_outside(feature: PlannedFeature) -> int:
    """Returns how many of the feature's steps the graph can't do: all up to the last that has no TensorFlow form."""
    steps = enumerate((planned.step for planned in feature.steps), 1)
    return max((count for count, step in steps if isinstance(step, PluginStep) and not step.facts.in_graph), default=0)


class _Result(InputColumn):
    def columns(self) -> list[Column]:
        return [Column(self.name, self.kind, is_result=True)]


def _result_of(feature: PlannedFeature) -> _Result:
    kind = feature.kinds({})[_steps_outside(feature)]
    return _Result(feature.name, Kind(kind.type, kind.shape))


class _GraphPlanner(Planner):
    def _feature(self, name: str, feature: Feature, where: Where) -> PlannedFeature:
        planned = super()._feature(name, feature, where)
        if not (outside := _steps_outside(planned)):
            return planned
        kind = planned.kinds({})[outside]
        return replace(planned, source=_result_of(planned), kind=kind, steps=planned.steps[outside:])


@dataclass(frozen=True)
class GraphFeatures:
    """`supplied` has, for each input that is a plugin's result, the feature or derived column that makes it."""

    features: list[PlannedFeature]
    supplied: dict[Column, PlannedFeature]
    embedded: Embedded

    @classmethod
    def of(cls, plan: Plan) -> Self:
        makers = [*plan.features, *(derived.feature for derived in plan.derived.values())]
        results = [(_result_of(maker).columns()[0], maker) for maker in makers if _steps_outside(maker)]
        planned, embedded = plan.features, plan.embedded
        if results:
            planner = _GraphPlanner(plan.spec)
            planned, embedded = planner.features(), planner.joins.embedded()
        features = [feature for feature in planned if feature.serves]
        inputs = {column for feature in features for column in graph_columns(feature.columns(), embedded)}
        results = [(column, maker) for column, maker in results if column in inputs]
        names = Counter(column.name for column in inputs if not column.is_result)
        names.update(column.name for column, _ in results)
        for maker in (maker for _, maker in results if names[maker.name] > 1):
            found = f"the serving graph takes this plugin's result as {show(maker.name)}, and another input too"
            raise spec_error(plan.spec, maker.where, f"{found}. Rename this one, or give the plugin a `serve`.")
        return cls(features, dict(results), embedded)

    def supplied_values(self, rows: Rows, fits: Fits) -> dict[str, pa.Array]:
        """Returns those inputs for staged rows, by their keys. Unlabeled rows have none of a label's."""
        return {
            column.key: maker.value(rows, fits, Problems(len(rows)), _steps_outside(maker))
            for column, maker in self.supplied.items()
            if all(read.key in rows.arrays for read in maker.columns())
        }

    def warnings(self) -> Iterator[str]:
        """Yields a warning for each input that a caller could mistake for the raw column, with no error."""
        for column, maker in self.supplied.items():
            if any(read.name == column.name for read in maker.columns()):
                keyword = maker.steps[_steps_outside(maker) - 1].step.keyword
                found = f"The serving graph's input {show(column.name)} is the result of `{keyword}`"
                advice = "Rename the feature, so that no caller mixes them up, or give the plugin a `serve`."
                yield f"{found}, and not the raw column of that name. {advice}"
