"""Gives each `zscore`, `minmax` and `fill` with a `name` the options that the others of that name state."""

from collections.abc import Iterable, Sequence

from featmill.spec.features import Feature
from featmill.steps.base import Step
from featmill.steps.per_key import PerKey


class SharedOptions:
    """Where two steps state an option differently, each keeps its own, and planning their fit refuses them."""

    def __init__(self, features: Iterable[Feature]) -> None:
        self._stated: dict[tuple[str, str | None], PerKey] = {}
        for step in (step for feature in features for step in feature.steps):
            if isinstance(step, PerKey) and step.name:
                name = step.keyword, step.name
                self._stated[name] = self._stated.get(name, step).taking_options_of(step)

    def completed(self, steps: Sequence[Step]) -> list[Step]:
        return [
            step.taking_options_of(self._stated.get((step.keyword, step.name), step))
            if isinstance(step, PerKey)
            else step
            for step in steps
        ]
