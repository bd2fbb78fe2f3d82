"""Checks each feature of a spec against its steps, and finds the columns behind it."""

import math
from dataclasses import replace

from featmill.errors import OptionError, show
from featmill.plan.feature import PlannedFeature, PlannedStep
from featmill.plan.learners import fit_key
from featmill.plan.sources import Gathered, InputColumn, Source
from featmill.readers.batches import FILE_COLUMN
from featmill.spec.features import Feature
from featmill.spec.model import Spec, mistakes_at, spec_error
from featmill.spec.options import expand_range, expand_ranges, is_range
from featmill.spec.yaml_text import Where
from featmill.steps.base import GapStep, Positional, Step
from featmill.values.kinds import Kind


def declared_features(spec: Spec) -> dict[str, tuple[Feature, Where]]:
    """The features with each range of names written out."""
    declared: dict[str, tuple[Feature, Where]] = {}
    for pattern, feature in spec.features.items():
        where = ("features", pattern)
        try:
            names = expand_range(pattern)
        except ValueError as error:
            raise spec_error(spec, where, str(error)) from None
        if is_range(pattern) and feature.source is not None:
            sources = _source_names(feature, pattern)
            if len(sources) != len(names):
                found = f"{len(names)} features are declared here, but `from` has {len(sources)} columns"
                raise spec_error(spec, (*where, "from"), f"{found}. Give one column for each.")
            features = [feature.model_copy(update={"source": source}) for source in sources]
        else:
            features = [feature] * len(names)
        for name, one in zip(names, features, strict=True):
            if name in declared or "$row_lengths_" in name:
                raise spec_error(spec, where, f"the name {show(name)} is taken. Rename this feature.")
            declared[name] = one, where
    return declared


def _gathers(feature: Feature) -> bool:
    return isinstance(feature.source, list) or is_range(feature.source or "")


def _source_names(feature: Feature, name: str) -> list[str]:
    if feature.source is None:
        return [name]
    return expand_ranges(feature.source if isinstance(feature.source, list) else [feature.source])


class Planner:
    """Resolves the names that a spec uses."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.declared = declared_features(spec)
        self._kinds = {FILE_COLUMN: Kind("string")} | {name: Kind(type) for name, type in spec.input.types.items()}
        for name, (feature, _) in reversed(self.declared.items()):
            kind = Kind(feature.type, () if _gathers(feature) else tuple(feature.shape))
            self._kinds |= dict.fromkeys(_source_names(feature, name), kind)

    def untyped_columns(self) -> dict[str, Where]:
        """The columns that the spec uses without saying their type, and where it does."""
        used = {
            column: (*where, "steps", index)
            for feature, where in self.declared.values()
            for index, step in enumerate(feature.steps)
            for column in step.columns()
        }
        return {name: where for name, where in used.items() if name not in self._kinds}

    def column(self, name: str, kind: Kind | None = None) -> Source:
        """A column as `kind`; by default, as a feature reads it or as `input.types` says."""
        if kind is None and name not in self._kinds:
            raise OptionError(f"the type of the column {show(name)} is not known. Add it to `input.types`.")
        return InputColumn(name, kind or self._kinds[name])

    def features(self) -> list[PlannedFeature]:
        return [self.feature(name, feature, where) for name, (feature, where) in self.declared.items()]

    def feature(self, name: str, feature: Feature, where: Where) -> PlannedFeature:
        with mistakes_at(self.spec, *where):
            source = self._source(name, feature)
        with mistakes_at(self.spec, *where, "check"):
            feature.check.value_rules(source.kind)
            fills = any(isinstance(step, GapStep) for step in feature.steps)
            raw = replace(source.kind, optional=feature.optional or fills, bounds=feature.check.bounds(source.kind))
        steps, kind = [], raw
        for index, step in enumerate(feature.steps):
            place = (*where, "steps", index)
            with mistakes_at(self.spec, *place):
                others = tuple(self._operand(step, column) for column in step.columns())
                steps.append(PlannedStep(step, kind, place, _fit_keys(name, feature, index, kind), others))
                kind = _output(step, kind)
                if others and feature.optional:
                    kind = replace(kind, optional=True)
        return PlannedFeature(name, source, raw, feature.check, tuple(steps), feature.optional, where)

    def _source(self, name: str, feature: Feature) -> Source:
        names, shape = _source_names(feature, name), tuple(feature.shape)
        if not _gathers(feature):
            return self.column(names[0], Kind(feature.type, shape))
        shape = (len(names),) if shape in ((), (None,)) else shape
        if None in shape or math.prod(size or 0 for size in shape) != len(names):
            raise OptionError(f"`from` has {len(names)} columns, which don't fill the shape {list(shape)}. Change one.")
        return Gathered(tuple(self.column(one, Kind(feature.type)) for one in names), Kind(feature.type, shape))

    def _operand(self, step: Step, name: str) -> Source:
        source = self.column(name)
        if source.kind.shape or source.kind.type not in step.accepts:
            allowed = ", ".join(step.accepts)
            raise OptionError(f"`{step.keyword}` takes columns of {allowed}, but {show(name)} is {source.kind}.")
        return source


def _output(step: Step, kind: Kind) -> Kind:
    if kind.type not in step.accepts:
        found = f"`{step.keyword}` takes {', '.join(step.accepts)}, but the value here is {kind.type}"
        raise OptionError(f"{found}. Change the feature's `type`, or the steps.")
    return step.output(kind, None)


def _fit_keys(name: str, feature: Feature, index: int, kind: Kind) -> tuple[str, ...]:
    step = feature.steps[index]
    if not step.learns:
        return ()
    per_position = step.per_position if isinstance(step, Positional) else False
    if per_position is None and kind.shape and isinstance(feature.source, list):
        raise OptionError(
            f"`from` lists columns, so say whether `{step.keyword}` learns for each of them "
            "(per_position: true) or from all together (per_position: false)."
        )
    if not per_position:
        return (fit_key(step, name, index, None),)
    if not kind.shape or None in kind.shape:
        raise OptionError(f"`per_position` needs a fixed shape, but the value here is {kind}. Remove it.")
    return tuple(fit_key(step, name, index, at) for at in range(kind.values_in_row))
