"""The columns that the serving graph takes. The manifest lists them, so that serving needs no spec."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from featmill.values.convert import Conventions, convert
from featmill.values.kinds import NUMBERS, Kind, TypeName

if TYPE_CHECKING:
    from featmill.plan.feature import PlannedFeature
    from featmill.plan.plan import Plan
    from featmill.plan.rows import Column


@dataclass(frozen=True)
class ServingInput:
    """One input of the graph.

    Attributes:
        name: the column's name, or `column:type` where the spec reads that column in unrelated ways.
        required: the build rejected rows that lack it.
        label_only: only labels are made from it.
        trim: the build removed white space from both ends.
        markers: the values that the build took for missing.
    """

    name: str
    column: str
    type: TypeName
    shape: tuple[int | None, ...] = ()
    required: bool = False
    label_only: bool = False
    trim: bool = False
    markers: tuple[Any, ...] = ()

    @property
    def kind(self) -> Kind:
        return Kind(self.type, self.shape, optional=not self.required)

    def facts(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_facts(cls, facts: Mapping[str, Any]) -> Self:
        return cls(**{**facts, "shape": tuple(facts["shape"]), "markers": tuple(facts["markers"])})


@dataclass(frozen=True)
class Interface:
    """The features in the graph, and for each column that they read, by its key, the input that supplies it."""

    features: list["PlannedFeature"]
    labels: list[str]
    supplier: dict[str, ServingInput]
    staged_as: dict[str, str]

    @classmethod
    def of(cls, plan: "Plan", conventions: Sequence[Conventions] = ()) -> Self:
        """`conventions` are the ways in which the input files spelled their values."""
        features = [feature for feature in plan.features if feature.serves]
        unlabeled = [feature for feature in features if feature.name not in plan.labels]
        needed = _columns(unlabeled)
        columns = needed | _columns(features)
        origins = {key: _origin(column, needed if key in needed else columns) for key, column in columns.items()}
        own = [column for key, column in columns.items() if origins[key] == key]
        names = _input_names(own)
        required = _required(unlabeled) | (_required(features) - needed.keys())
        inputs = {
            column.key: ServingInput(
                names[column.key],
                names[column.key] if column.folder else column.name,  # A path can't stand in for its file.
                column.kind.type,
                column.kind.shape,
                required=column.key in required,
                label_only=column.key not in needed,
                **_spelling(column, [one.of(column.name) for one in conventions]),
            )
            for column in own
        }
        supplier = {key: inputs[origin] for key, origin in origins.items()}
        labels = [feature.name for feature in features if feature.name in plan.labels]
        return cls(features, labels, supplier, {one.name: key for key, one in inputs.items()})

    @property
    def inputs(self) -> list[ServingInput]:
        return [self.supplier[key] for key in self.staged_as.values()]

    def inputs_of(self, features: Iterable["PlannedFeature"]) -> list[str]:
        return sorted({self.supplier[key].name for key in _columns(features)})


def _columns(features: Iterable["PlannedFeature"]) -> dict[str, "Column"]:
    return {column.key: column for feature in features for column in feature.columns()}


def _input_names(columns: Sequence["Column"]) -> dict[str, str]:
    readings, names = Counter(column.name for column in columns), {}
    seen: Counter[str] = Counter()
    for column in columns:
        name = column.name if readings[column.name] == 1 else f"{column.name}:{column.kind}"
        seen[name] += 1
        names[column.key] = name if seen[name] == 1 else f"{name}:{seen[name]}"
    return names


def _origin(column: "Column", columns: Mapping[str, "Column"]) -> str:
    """A column that is read both as floats and as integers holds integers, so one input serves both."""
    as_integers = replace(column, kind=replace(column.kind, type="int")).key
    return as_integers if column.kind.type == "float" and as_integers in columns else column.key


def _required(features: Iterable["PlannedFeature"]) -> set[str]:
    from featmill.plan.sources import Gathered, InputColumn

    strict = (feature.source for feature in features if not feature.kind.optional)
    parts = (part for source in strict for part in (source.parts if isinstance(source, Gathered) else [source]))
    return {column.key for part in parts if isinstance(part, InputColumn) for column in part.columns()}


def _spelling(column: "Column", conventions: Sequence[Conventions]) -> dict[str, Any]:
    """Where files of several formats were read, only what held for them all."""
    kind = column.kind
    if kind.shape or column.folder or not conventions:
        return {}
    markers = reduce(set.intersection, (_markers(kind, one) for one in conventions))
    return {"trim": kind.type == "string" and all(one.trim for one in conventions), "markers": tuple(sorted(markers))}


def _markers(kind: Kind, conventions: Conventions) -> set[Any]:
    if kind.type == "string":
        return {*conventions.missing, *([""] if conventions.empty_is_missing else [])}
    if kind.type not in NUMBERS or not conventions.missing:
        return set()
    as_numbers = convert(pa.array(conventions.missing), Kind(kind.type), replace(conventions, missing=()))
    return set(as_numbers.values.drop_null().to_pylist())
