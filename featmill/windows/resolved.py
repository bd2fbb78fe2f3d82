"""A window of the spec once the types of its columns are known."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from featmill.errors import OptionError, show
from featmill.spec.durations import Duration
from featmill.spec.model import Spec, mistakes_at
from featmill.spec.windows import MAX_LIST_WITHIN, Aggregate, Ties, Window, WindowColumn
from featmill.values.kinds import Kind, TypeName
from featmill.windows.times import MICROS, NANOS, TimeType

_LONGEST_SECONDS = 10_000 * 366 * 86_400
_TO_ADD: tuple[TypeName, ...] = ("int", "float", "bool")
_TO_COMPARE: tuple[TypeName, ...] = (*_TO_ADD, "timestamp")
_ACCEPTED: dict[Aggregate, tuple[TypeName, ...]] = {
    "sum": _TO_ADD,
    "mean": _TO_ADD,
    "std": _TO_ADD,
    "min": _TO_COMPARE,
    "max": _TO_COMPARE,
    "distinct": (*_TO_COMPARE, "string", "bytes"),
}


@dataclass(frozen=True)
class ResolvedColumn:
    """One column of a window.

    Attributes:
        name: `WINDOW.COLUMN`.
        source: the events' column that it reads, of `source_kind`.
        kind: the result's.
        nearest: how many events, or slots, it looks at; None for all.
        sees_itself: a row may be its own event.
    """

    name: str
    aggregate: Aggregate
    source: str | None
    source_kind: Kind | None
    kind: Kind
    looks_ahead: bool
    nearest: int | None
    within: Fraction | None
    min_count: int
    has_where: bool
    ties: Ties
    sees_itself: bool

    @property
    def most_events(self) -> int | None:
        """The most events that a result can depend on, if there is such a limit."""
        return self.nearest or (MAX_LIST_WITHIN if self.aggregate == "list" else None)

    @property
    def offset(self) -> Fraction | None:
        """From a row's time to the far end of `within`: negative for the past."""
        return self.within if self.within is None or self.looks_ahead else -self.within


@dataclass(frozen=True)
class ResolvedWindow:
    """Columns that look at the same events.

    Attributes:
        events: equal for windows that have the same keys, times and events, and so can be `merged`.
        has_two_times: the input's rows are events at another time than their own.
    """

    name: str
    events: Hashable
    time_type: TimeType
    has_two_times: bool
    delay: Fraction
    every: Fraction | None
    columns: tuple[ResolvedColumn, ...]

    @property
    def sources(self) -> dict[str, Kind]:
        """The events' columns whose values are read."""
        return {column.source: column.source_kind for column in self.columns if column.source and column.source_kind}


def resolve(spec: Spec, name: str, row_time: Kind, event_time: Kind, kinds: Mapping[str, Kind]) -> ResolvedWindow:
    """Returns the window of that name, or raises `SpecError` where it doesn't suit its columns.

    Args:
        row_time: the kind of `order_by`.
        event_time: the kind of `known_at`, or of the events' `order_by`.
        kinds: that of each column whose values it reads.
    """
    window = spec.windows[name]
    with mistakes_at(spec, "windows", name, "order_by"):
        time_type = _time_type(window.order_by, row_time)
    with mistakes_at(spec, "windows", name, "known_at" if window.known_at else "order_by"):
        time_type = _common_type(window, time_type, _time_type(window.event_time, event_time))
    for where, text in window.durations():
        with mistakes_at(spec, "windows", name, *where):
            _check_duration(text, window.order_by, time_type, is_step=where == ("every",))
    delay, every = _length(window.delay) or Fraction(0), _length(window.every)
    has_whole_ages = time_type == "int" and delay.denominator == 1
    columns = []
    for key, column in window.columns.items():
        source = kinds[column.source] if column.source else None
        nearest = _nearest(column, window)
        with mistakes_at(spec, "windows", name, "columns", key, column.aggregate):
            kind = _result_kind(column, source, nearest if every else None, has_whole_ages)
        columns.append(
            ResolvedColumn(
                name=f"{name}.{key}",
                aggregate=column.aggregate,
                source=column.source,
                source_kind=source,
                kind=replace(kind, optional=True),
                looks_ahead=column.looks_ahead,
                nearest=nearest,
                within=_length(column.within),
                min_count=column.min_count or 0,
                has_where=column.where is not None,
                ties=window.ties,
                sees_itself=window.ties == "include" and not window.known_at,
            )
        )
    table = window.model_dump_json(exclude={"columns", "ties", "known_at", "delay", "every"})
    events = (table, window.event_time, time_type, delay, every)
    has_two_times = not window.files and window.event_time != window.order_by
    return ResolvedWindow(name, events, time_type, has_two_times, delay, every, tuple(columns))


def merged(windows: Sequence[ResolvedWindow]) -> ResolvedWindow:
    """Returns one window with the columns of several whose `events` are equal, so that those are sorted once."""
    return replace(windows[0], columns=tuple(column for window in windows for column in window.columns))


def _length(text: str | None) -> Fraction | None:
    return Duration.parse(text).length if text else None


def _time_type(column: str, kind: Kind) -> TimeType:
    if not kind.shape and (kind.type == "timestamp" or kind.type == "int" or kind.type == "float"):
        return kind.type
    raise OptionError(
        f"a time is one timestamp or number, but {show(column)} is {kind}. Name another column, or give this one the "
        "type timestamp in `types`."
    )


def _common_type(window: Window, of_rows: TimeType, of_events: TimeType) -> TimeType:
    if of_rows == of_events:
        return of_rows
    if "timestamp" in (of_rows, of_events):
        raise OptionError(
            f"the row's time {show(window.order_by)} is {of_rows}, but the events' time {show(window.event_time)} is "
            f"{of_events}. Give both the type timestamp in `types`."
        )
    return "float"


def _check_duration(text: str, column: str, time_type: TimeType, is_step: bool) -> None:
    duration = Duration.parse(text)
    if duration.has_unit and time_type != "timestamp":
        raise OptionError(
            f"{text} is a length of time, but {show(column)} is {time_type}. If it holds times, give it the type "
            "timestamp in `types`. Otherwise write a plain number, in the column's own units."
        )
    if duration.length and not duration.has_unit and time_type == "timestamp":
        raise OptionError(f"{show(column)} is a timestamp, so {text} needs a unit: s, m, h, d or w.")
    if time_type == "timestamp" and duration.length > _LONGEST_SECONDS:
        raise OptionError(f"{text} is over 10,000 years. For no limit, leave this key out.")
    if time_type == "int" and is_step and duration.length.denominator != 1:
        raise OptionError(f"{show(column)} is int, so a slot's length must be a whole number, not {text}.")
    places = MICROS if is_step else NANOS
    if time_type != "float" and (duration.length * places).denominator != 1:
        raise OptionError(f"{text} is too fine. Round it to {len(str(places)) - 1} decimal places.")


def _nearest(column: WindowColumn, window: Window) -> int | None:
    every, within = _length(window.every), _length(column.within)
    if column.nearest:
        return column.nearest
    if every and within and column.list:
        return int(within / every) + (window.ties == "include" and not column.looks_ahead)
    is_of_one_event = column.aggregate in ("age", "newest") and not (every or column.min_count or column.looks_ahead)
    return 1 if is_of_one_event else None


def _result_kind(column: WindowColumn, source: Kind | None, slots: int | None, has_whole_ages: bool) -> Kind:
    if source is None:
        return Kind("int" if column.count or has_whole_ages else "float")
    accepted = _ACCEPTED.get(column.aggregate)
    if accepted and (source.shape or source.type not in accepted):
        raise OptionError(
            f"`{column.aggregate}` takes single values of {', '.join(accepted)}, but {show(column.source)} is "
            f"{source}. Name another column, or give this one its type in `types`."
        )
    match column.aggregate:
        case "distinct":
            return Kind("int")
        case "sum":
            return Kind("float" if source.type == "float" else "int")
        case "mean" | "std":
            return Kind("float")
        case "list":
            return replace(source, shape=(slots, *source.shape))
    return source
