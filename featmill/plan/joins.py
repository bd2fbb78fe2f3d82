"""Finds the columns behind each join's key, and the kinds of the columns that it gives."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from featmill.columns.rows import Column
from featmill.columns.sources import InputColumn, Source
from featmill.errors import OptionError, show
from featmill.joins.asking import KeyPart
from featmill.joins.base import JoinRound
from featmill.joins.keys import KEY_TYPES, KeyReading
from featmill.joins.large import LargeJoin
from featmill.joins.small import SmallJoin
from featmill.joins.table import JoinedTable
from featmill.plan.nanoseconds import nanoseconds_of
from featmill.readers.base import Wanted
from featmill.spec.inputs import Join, Survey
from featmill.spec.model import Spec, mistakes_at, spec_error
from featmill.values.kinds import Kind, Shape, TypeName

if TYPE_CHECKING:
    from featmill.plan.planner import Planner

# For each column that the serving graph looks up itself: the index of its join, and the sources of that one's key.
Embedded = Mapping[str, tuple[int, Sequence[Source]]]

NAME_THE_JOIN = "If the input has a column of that name too, give the join a name with `as`."


class JoinPlanner:
    """The part of a `Planner` that knows the joins. `of_features` has the kinds that features read columns as."""

    def __init__(self, planner: "Planner", of_features: Mapping[str, Kind]) -> None:
        self._planner, self._spec, self._of_features = planner, planner.spec, of_features
        self._surveys = [join.survey or Survey() for join in planner.spec.input.join]
        self._givers = {name: index for index, survey in enumerate(self._surveys) for name in survey.columns}
        self._shapes = {name: tuple(shape) for survey in self._surveys for name, shape in survey.shapes.items()}
        self._keys: dict[int, list[KeyPart]] = {}
        self._planning: list[int] = []

    def brings_type(self, name: str) -> bool:
        """Returns whether a feature may read the column without stating a type."""
        return name in self._planner.kinds and (name in self._givers or name in self._shapes)

    def has_key_type(self, name: str) -> bool:
        """Returns whether the spec says how to read a key's column. If not, the table's keys tell."""
        return self._planner.is_worked_out(name) or self._stated_key(name) is not None

    def with_shape(self, name: str, kind: Kind) -> Kind:
        """Returns a column's kind with the lists that its table, a key that is a list, and `many` make of it."""
        lists = self._lists(self._givers[name]) if name in self._givers else ()
        if not kind.shape:
            return replace(kind, shape=(*lists, *self._shapes.get(name, ())))
        if len(kind.shape) < len(lists):
            found = f"its join makes {show(name)} {Kind(kind.type, lists)}, but this has fewer levels"
            raise OptionError(f"{found}. Remove the `shape`, or change it.")
        return kind

    def keys(self) -> dict[int, list[KeyPart]]:
        """Returns the key of each join that gives a column, by the join's index."""
        return {index: self._key(index) for index, survey in enumerate(self._surveys) if survey.columns}

    def embedded(self) -> Embedded:
        given = ((name, index) for name, index in self._givers.items() if self.embeds(name))
        return {name: (index, [part.source for part in self._key(index)]) for name, index in given}

    def gives(self, name: str) -> bool:
        return name in self._givers

    def embeds(self, name: str) -> bool:
        return name in self._givers and self._spec.input.join[self._givers[name]].serving == "embed"

    def as_given(self) -> list[Join]:
        """Returns the joins for rows that have their columns already: they give none, and only tell their shapes."""
        joins = []
        for join, survey in zip(self._spec.input.join, self._surveys, strict=True):
            typed = filter(self._planner.kinds.__contains__, survey.columns)
            shapes = survey.shapes | {name: list(self._planner.column(name).kind.shape) for name in typed}
            joins.append(join.model_copy(update={"survey": Survey(shapes=shapes)}))
        return joins

    def _lists(self, index: int) -> Shape:
        of_key = next((part.source.kind.shape for part in self._key(index) if part.source.kind.shape), ())
        return (*of_key, None) if self._spec.input.join[index].many else of_key

    def _key(self, index: int) -> list[KeyPart]:
        if index not in self._keys:
            join, where = self._spec.input.join[index], ("input", "join", index, "key")
            if index in self._planning:
                found = "this key is made from a column that the join itself gives. Break this circle."
                raise spec_error(self._spec, where, f"{found} {NAME_THE_JOIN}")
            self._planning.append(index)
            with mistakes_at(self._spec, *where):
                self._keys[index] = key = [self._part(join, self._surveys[index], name) for name in join.keys]
                if join.serving == "embed" and sum(bool(part.source.kind.shape) for part in key) > 1:
                    raise OptionError("with `serving: embed`, only one of the key's columns can be a list.")
            self._planning.pop()
        return self._keys[index]

    def _stated_key(self, name: str) -> Kind | None:
        kinds = (self._of_features.get(name), self._planner.kinds.get(name))
        return next((kind for kind in kinds if kind and kind.type in KEY_TYPES), None)

    def _part(self, join: Join, survey: Survey, name: str) -> KeyPart:
        embeds = join.serving == "embed"
        if self._planner.is_worked_out(name):
            source = self._planner.column(name)
            reading = KeyReading(source.kind.type)
        elif kind := self._stated_key(name):
            source, reading = InputColumn(name, self.with_shape(name, kind)), KeyReading(kind.type)
        elif key := survey.keys.get(name):
            source = InputColumn(name, self.with_shape(name, Kind(key.type)))
            reading = KeyReading(key.type, is_inferred=not embeds, has_words=key.has_words and not embeds)
        else:
            raise OptionError(f"the type of the key {show(name)} is not known. Add it to `input.types`.")
        if source.kind.type not in KEY_TYPES or len(source.kind.shape) > 1:
            allowed = f"A key is one of {', '.join(KEY_TYPES)}, or a plain list of those."
            raise OptionError(f"{show(name)} is {source.kind}. {allowed}")
        nanoseconds = None if isinstance(source, InputColumn) else nanoseconds_of(source)
        whole_seconds = embeds and reading.type == "timestamp"
        return KeyPart(name, join.keys[name], source, reading, nanoseconds, whole_seconds=whole_seconds)


def graph_columns(columns: Iterable[Column], embedded: Embedded) -> Iterator[Column]:
    """Yields what the serving graph must be given for these columns: in place of an embedded one, its join's key."""
    for column in columns:
        if column.name in embedded and not column.is_result:
            yield from graph_columns((read for key in embedded[column.name][1] for read in key.columns()), embedded)
        else:
            yield column


def join_rounds(
    spec: Spec, keys: Mapping[int, Sequence[KeyPart]], checked: Wanted, of_rounds: Iterable[Column]
) -> dict[int, JoinRound]:
    """Returns the round of each join in use, by its index.

    Args:
        checked: how features, filters and the split read each column.
        of_rounds: the columns that windows and `dedup` read.
    """
    joins, labels = spec.input.join, _labels(spec.input.join)
    gives = {index: (joins[index].survey or Survey()).columns for index in keys}
    wanted = {name: list(kinds) for name, kinds in checked.items()}
    for column in of_rounds:
        wanted.setdefault(column.name, []).append(column.read_as)
    parsed_later: dict[str, TypeName] = {}
    in_use: set[int] = set()
    while new := [index for index in keys.keys() - in_use if not wanted.keys().isdisjoint(gives[index])]:
        in_use.update(new)
        for part in (part for index in sorted(new) for part in keys[index]):
            for column in part.columns()[: 1 if part.reading.is_inferred else None]:
                wanted.setdefault(column.name, []).append(column.read_as)
            parsed_later |= {part.name: part.reading.type} if part.reading.is_inferred else {}
    rounds: dict[int, JoinRound] = {}
    for index in sorted(in_use):
        survey = joins[index].survey or Survey()
        key = [replace(part, is_only_key=part.source.kind not in checked.get(part.name, ())) for part in keys[index]]
        given = {name: wanted[name] for name in gives[index] if name in wanted}
        arguments = JoinedTable(joins[index], key, given, parsed_later), index, labels[index]
        rounds[index] = SmallJoin(*arguments) if survey.in_memory else LargeJoin(*arguments, survey.match_bytes)
    return rounds


def _labels(joins: Sequence[Join]) -> list[str]:
    """Returns a name of its own for each: its `as`, or else that of its files."""
    names = [join.prefix or posixpath.basename(join.files[0].rstrip("/")) for join in joins]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(names, 1)]
