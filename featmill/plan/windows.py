"""Finds the columns behind each window of a spec."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from featmill.columns.rows import Column
from featmill.columns.sources import InputColumn, Source
from featmill.errors import OptionError, show, suggest
from featmill.expressions.compiler import Compiler
from featmill.expressions.syntax import columns_in, parse
from featmill.plan.nanoseconds import nanoseconds_of
from featmill.readers.base import FILE_COLUMN
from featmill.rounds.base import Table
from featmill.spec.model import Spec, mistakes_at, spec_error
from featmill.spec.windows import Window
from featmill.spec.yaml_text import Where
from featmill.splitting.base import Key, time_key
from featmill.values.kinds import MEDIA, Kind, TypeName
from featmill.windows.evaluate import reach_name
from featmill.windows.resolved import ResolvedWindow, resolve

if TYPE_CHECKING:
    from featmill.plan.planner import Planner


@dataclass(frozen=True)
class Events:
    """What a window reads of each event: of the input's rows, or of those of its table.

    Attributes:
        values: by the names that the window's columns give.
        conditions: the `where` of each column that has one, by that column's whole name.
    """

    keys: list[Key]
    time: Key
    where: Key | None
    values: dict[str, Key]
    conditions: dict[str, Key]

    def all(self) -> list[Key]:
        return [*self.keys, self.time, *filter(None, [self.where]), *self.conditions.values(), *self.values.values()]


@dataclass(frozen=True, eq=False)
class PlannedWindow:
    """`keys` and `time` are those of the row."""

    name: str
    spec: Window
    resolved: ResolvedWindow
    keys: list[Key]
    time: Key
    events: Events

    def column(self, name: str) -> InputColumn:
        """Returns one of its results by its whole name. A round adds those to the rows as cells."""
        kind = next(column.kind for column in self.resolved.columns if column.name == name)
        return InputColumn(name, replace(kind, optional=False))

    def reach(self, name: str) -> InputColumn:
        """Returns the latest time that a `next` column looks at, as a number; for timestamps as `time_ordinals`."""
        return InputColumn(reach_name(name), Kind("float" if self.resolved.time_type == "float" else "int"))

    def results(self) -> list[InputColumn]:
        """Returns all that it adds to a row."""
        columns = self.resolved.columns
        return [
            *(self.column(one.name) for one in columns),
            *(self.reach(one.name) for one in columns if one.looks_ahead),
        ]

    def reads(self, name: str | None = None) -> list[Key]:
        """Returns what it reads of the input's rows: for all its results, or for the one of that name."""
        events = self.events
        if self.spec.files:
            return [*self.keys, self.time]
        if name is None:
            return [*self.keys, self.time, *events.all()]
        return [*self.keys, self.time, events.time, *self.values_read(name)]

    def values_read(self, name: str) -> list[Key]:
        """Returns what the column of that name reads of each event, beside its key and its time."""
        events = self.events
        source = next(column.source for column in self.resolved.columns if column.name == name)
        return list(filter(None, [events.where, events.conditions.get(name), events.values.get(source or "")]))

    def only(self, names: Container[str]) -> Self:
        """Returns the window with just the columns of these names."""
        resolved = replace(self.resolved, columns=tuple(one for one in self.resolved.columns if one.name in names))
        values = {name: key for name, key in self.events.values.items() if name in resolved.sources}
        conditions = {name: key for name, key in self.events.conditions.items() if name in names}
        return replace(self, resolved=resolved, events=replace(self.events, values=values, conditions=conditions))

    @property
    def table(self) -> Table | None:
        if not self.spec.files:
            return None
        wanted: dict[str, list[Kind | None]] = {}
        for column in columns_of(self.events.all()):
            wanted.setdefault(column.name, []).append(column.kind)
        return Table(self.spec.files, self.spec.reader, wanted, ("windows", self.name))


def columns_of(keys: list[Key]) -> list[Column]:
    return list(dict.fromkeys(column for key in keys for source in key.sources for column in source.columns()))


def behind(windows: Mapping[str, PlannedWindow], columns: Iterable[Column], with_events: bool = True) -> set[Column]:
    """Returns the columns, and all of the input's that the windows among them are made from.

    Without `with_events`, those are only the row's own key and time.
    """
    givers = {column.name: window for window in windows.values() for column in window.resolved.columns}
    found, left = set(), list(columns)
    while left:
        if (column := left.pop()) not in found:
            found.add(column)
            if window := givers.get(column.name):
                left += columns_of(window.reads(column.name) if with_events else [*window.keys, window.time])
    return found


def window_columns(spec: Spec) -> dict[str, str]:
    """Returns the window that gives each column, by that column's whole name."""
    found: dict[str, str] = {}
    for name, window in spec.windows.items():
        for key in window.columns:
            if found.setdefault(whole_name := f"{name}.{key}", name) != name or whole_name in spec.derive:
                place = ("windows", name, "columns", key)
                raise spec_error(spec, place, f"another column is named {show(whole_name)} too. Rename one.")
    return found


def no_such_column(spec: Spec, name: str) -> str | None:
    """Returns what to say of a name that nothing gives, if it starts with that of a window."""
    window, _, key = name.rpartition(".")
    if window not in spec.windows:
        return None
    return f"the window {show(window)} has no column {show(key)}. {suggest(key, spec.windows[window].columns)}"


def column_meant(spec: Spec, name: str) -> str:
    """Returns a sentence on the window's column that has this name but for the window's own, or else nothing."""
    ending = f".{name.rpartition('.')[2]}"
    alike = [column for column in window_columns(spec) if column.endswith(ending)]
    return f" For the window's column, write {show(alike[0])}." if alike else ""


def advice_on_table(window: Window, column: str) -> str:
    """Returns a sentence for a column that the window's `files` lack, if it has the name of the row's."""
    if column == window.order_by and not window.known_at:
        return " Name the table's own time in `known_at`."
    if window.keys.get(column) == column:
        return f" If the table calls this key otherwise, write `per: {{{column}: ITS_NAME}}`."
    return ""


def names_in_input(name: str, window: Window) -> dict[str, Where]:
    """Returns the names that a window reads of the input's rows, and where it does."""
    names: dict[str, Where] = dict.fromkeys(window.keys, ("windows", name, "per"))
    names[window.order_by] = ("windows", name, "order_by")
    return names if window.files else names_in_events(name, window) | names


def names_in_events(name: str, window: Window) -> dict[str, Where]:
    """Returns the names that a window reads of its events, and where it does."""
    return dict(reversed(list(_event_names(("windows", name), window))))


def _event_names(where: Where, window: Window) -> Iterator[tuple[str, Where]]:
    yield from ((name, (*where, "per")) for name in window.keys.values())
    yield window.event_time, (*where, "known_at" if window.known_at else "order_by")
    yield from ((name, (*where, "where")) for name in _names_in(window.where))
    for key, column in window.columns.items():
        if column.source:
            yield column.source, (*where, "columns", key, column.aggregate)
        yield from ((name, (*where, "columns", key, "where")) for name in _names_in(column.where))


def _names_in(expression: str | None) -> Iterator[str]:
    return columns_in(parse(expression)) if expression else iter(())


def untyped_in_table(name: str, window: Window) -> dict[str, Where]:
    """Returns the columns of a window's `files` whose types must be inferred. A key has the type of the row's."""
    typed = {*window.types, *window.keys.values(), FILE_COLUMN}
    return {own: where for own, where in names_in_events(name, window).items() if window.files and own not in typed}


def plan_window(name: str, planner: "Planner") -> PlannedWindow:
    """Raises `SpecError` where the window doesn't suit its columns."""
    spec, window, where = planner.spec, planner.spec.windows[name], ("windows", name)
    keys = [_in_full(Key.of(planner, column, (*where, "per"))) for column in window.keys]
    time = time_key(planner, window.order_by, (*where, "order_by"))
    places = names_in_events(name, window)
    if window.files:
        column = _table_columns(spec, name, keys, time)
        event_keys = [_named(spec, own, column, (*where, "per")) for own in window.keys.values()]
        event_time = _named(spec, window.event_time, column, places[window.event_time])
    else:
        column, event_keys = planner.column, keys
        event_time = time_key(planner, window.known_at, (*where, "known_at")) if window.known_at else time
    values = {
        one.source: _in_full(_named(spec, one.source, column, places[one.source]))
        for one in window.columns.values()
        if one.source
    }
    conditions = {
        f"{name}.{key}": _condition(spec, f"{name}.{key}", one.where, column, (*where, "columns", key, "where"))
        for key, one in window.columns.items()
        if one.where
    }
    condition = _condition(spec, name, window.where, column, (*where, "where")) if window.where else None
    kinds = {own: key.source.kind for own, key in values.items()}
    resolved = resolve(spec, name, time.source.kind, event_time.source.kind, kinds)
    events = Events(list(map(_in_full, event_keys)), _in_full(event_time), condition, values, conditions)
    return PlannedWindow(name, window, resolved, keys, time, events)


def _in_full(key: Key) -> Key:
    return replace(key, nanoseconds=nanoseconds_of(key.source))


def _named(spec: Spec, name: str, column: Callable[[str], Source], where: Where) -> Key:
    with mistakes_at(spec, *where):
        source = column(name)
        if source.kind.type in MEDIA:
            raise OptionError(f"{show(name)} is {source.kind}, but a window takes numbers, text and times.")
    return Key(name, source, where)


def _condition(spec: Spec, user: str, text: str, column: Callable[[str], Source], where: Where) -> Key:
    with mistakes_at(spec, *where):
        source = Compiler(user, column).compile(parse(text))
        if source.kind.type != "bool" or source.kind.shape:
            raise OptionError(f"{show(text)} is {source.kind}, not true or false. Compare it, as in x != 0.")
    return Key(user, source, where)


def _table_columns(spec: Spec, name: str, keys: list[Key], time: Key) -> Callable[[str], Source]:
    """Returns what finds a column of the window's `files`."""
    window = spec.windows[name]
    types: dict[str, TypeName] = {FILE_COLUMN: "string", **window.types}
    if types.get(window.event_time, "string") == "string" and time.source.kind.type == "timestamp":
        types[window.event_time] = "timestamp"
    for key, own in zip(keys, window.keys.values(), strict=True):
        if types.setdefault(own, key.source.kind.type) != key.source.kind.type:
            found = f"the key {show(key.name)} is {key.source.kind} in the input, but {show(own)} is {types[own]} here"
            raise spec_error(spec, ("windows", name, "per"), f"{found}. Give both one type, here and in `input.types`.")

    def column(own: str) -> Source:
        if own not in types:
            raise OptionError(f"the type of the column {show(own)} is not known. Add it to this window's `types`.")
        return InputColumn(own, Kind(types[own]))

    return column
