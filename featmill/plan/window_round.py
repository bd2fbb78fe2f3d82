"""The round that gives rows the columns of their windows. `featmill.windows` has the arithmetic."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from featmill.columns.rows import Column, Problems
from featmill.plan.windows import PlannedWindow, columns_of
from featmill.rounds.base import POSITION, Added, Answers, ExchangedRound, Range, Report
from featmill.rounds.typed_batch import TypedBatch, with_cells
from featmill.splitting.base import Key
from featmill.values.arrays import flags, leaves, null_where, numbers, whole, with_leaves
from featmill.values.fractions import time_ordinals, times_of_ordinals
from featmill.values.kinds import Kind
from featmill.windows import pieces
from featmill.windows.carry import Carry
from featmill.windows.entries import ORDER, entries
from featmill.windows.evaluate import evaluate
from featmill.windows.failures import WindowFailure
from featmill.windows.no_future import require_no_future
from featmill.windows.resolved import merged
from featmill.windows.times import with_nanos

if TYPE_CHECKING:
    from featmill.plan.plan import Plan

_CHECKED = "rows_checked"
# Sorting and searching take about this for each entry, beside the entry and its results.
_WORKING_BYTES = 96
_BYTES_OF_VALUE, _BYTES_OF_TEXT = 8, 32
# Stands for the length of a list that only `within` bounds.
_USUAL_LIST_LENGTH = 100


@dataclass(frozen=True)
class _Events:
    """What one window has read of a batch's events. `conditions` are by the names of all its columns."""

    keys: list[pa.Array]
    time: pa.Array
    is_event: np.ndarray
    values: dict[str, pa.Array]
    conditions: dict[str, np.ndarray]


class WindowRound(ExchangedRound[np.ndarray]):
    """Windows that have the same events, which are therefore sent and sorted once."""

    may_cut = False

    def __init__(self, plan: "Plan", windows: Sequence[PlannedWindow]) -> None:
        self.plan, self.windows, first = plan, windows, windows[0]
        self.name, self.where = f"windows.{first.name}", ("windows", first.name)
        self.table, self.needs_all_rows = first.table, not first.spec.files
        self.resolved = merged([window.resolved for window in windows])
        if len(windows) > 1:  # A cell that is bad for one of them hides no event from the others.
            columns = tuple(replace(column, has_where=True) for column in self.resolved.columns)
            self.resolved = replace(self.resolved, columns=columns)
        self._kinds = {source.name: source.kind for window in windows for source in window.results()}
        self.gives = list(self._kinds)
        self.answer_bytes = sum(map(_usual_bytes, self._kinds.values())) + self._list_bytes()

    def columns(self) -> list[Column]:
        return columns_of([key for window in self.windows for key in window.reads()])

    def columns_of(self, given_split: str) -> list[Column]:
        reads = (key for window in self.windows for key in window.reads())
        is_labeled = given_split not in self.plan.spec.unlabeled
        return columns_of([key for key in reads if is_labeled or not self.plan.reads_labels(key.source)])

    def check(self, batch: TypedBatch, problems: Problems) -> None:
        for window in self.windows:
            self._rows(window, batch, problems)
            if not self.table:
                own = Problems(len(batch))
                self._events(window, batch, own)
                problems.include(own)

    def send(self, batch: TypedBatch, as_rows: bool = True, as_events: bool = True) -> pa.Table:
        """A row of the input gets results, and is an event for the others, unless the arguments say otherwise."""
        problems = batch.problems()
        keys, time = self._rows(self.windows[0], batch, problems) if as_rows else ([], None)
        time = None if time is None else null_where(time, problems.settled)
        if self.table or not as_events:
            return entries(self.resolved, keys, batch.positions, time, None, {}, {})
        return self._entries(batch, time, [self._events(one, batch, batch.problems()) for one in self.windows])

    def send_table(self, batch: TypedBatch) -> pa.Table:
        problems = batch.problems()
        events = self._events(self.windows[0], batch, problems)
        advice = f"Fix it, or set `types` or `missing` in `{self.name}`, which takes its own reader options."
        batch.require_no(problems, advice)
        return self._entries(batch, None, [events])

    def sample(self, entries: pa.Table, range_bytes: int) -> np.ndarray:
        return pieces.sample(self.resolved, entries, self._range_rows(range_bytes))

    def borders(self, samples: list[np.ndarray], range_bytes: int) -> np.ndarray:
        return pieces.range_borders(samples, self._range_rows(range_bytes))

    def cut(self, entries: pa.Table, borders: np.ndarray) -> Iterable[tuple[int, pa.Table]]:
        return pieces.cut(self.resolved, entries, borders)

    def needs_survey(self, borders: np.ndarray) -> bool:
        return pieces.needs_survey(self.resolved, borders)

    def outline(self, entries: Range[np.ndarray]) -> Carry:
        return pieces.outline(self.resolved, _all_of(entries), entries.index, entries.borders)

    def survey(self, outlines: Iterable[Carry], borders: np.ndarray) -> Iterable[tuple[int, Carry]]:
        return pieces.survey(self.resolved, outlines, borders)

    def answer(self, entries: Range[np.ndarray]) -> Iterator[Answers]:
        table, carry = _all_of(entries), entries.surroundings
        try:
            results = evaluate(self.resolved, table, carry)
            checked = require_no_future(self.resolved, table, results, carry, is_first=entries.index == 0)
        except WindowFailure as failure:
            raise failure.naming(list(map(entries.place, failure.orders))) from None
        yield Answers(results.rename_columns({ORDER: POSITION}), {_CHECKED: checked})

    def report(self, counts: Mapping[str, int]) -> Report:
        facts = {}
        for window in self.windows:
            columns = {name: column.describe() for name, column in window.spec.columns.items()}
            facts[window.name] = {"events": window.spec.describe(), "columns": columns, _CHECKED: counts[_CHECKED]}
        return Report({"windows": facts})

    def add(self, batch: TypedBatch, answers: pa.Table | None) -> Iterator[Added]:
        if answers is None:
            results = {name: pa.nulls(len(batch), kind.arrow_type) for name, kind in self._kinds.items()}
        else:
            places = np.full(len(batch), -1)
            places[batch.rows_at(answers[POSITION].to_numpy())] = np.arange(len(answers))
            chosen = pa.array(places, mask=None if len(answers) == len(batch) else places < 0)
            results = {name: whole(answers[name]).take(chosen) for name in self.gives}
        yield Added(with_cells(batch.raw, {name: _as_cells(results[name], self._kinds[name]) for name in results}))

    def _rows(self, window: PlannedWindow, batch: TypedBatch, problems: Problems) -> tuple[list[pa.Array], pa.Array]:
        return self._keys(window.keys, batch, problems), self._time(window.time, batch, problems)

    def _events(self, window: PlannedWindow, batch: TypedBatch, problems: Problems) -> _Events:
        """A cell is read only where the event meets the conditions of a column that uses it."""
        events, is_met = window.events, np.ones(len(batch), bool)
        if events.where:
            is_met = flags(self._values(events.where, batch, problems))
        of_met = problems.limited_to(is_met)
        keys, time = self._keys(events.keys, batch, of_met), self._time(events.time, batch, of_met)
        own = {name: flags(self._values(key, batch, of_met)) & is_met for name, key in events.conditions.items()}
        conditions = {column.name: own.get(column.name, is_met) for column in window.resolved.columns}
        values = {}
        for name, key in events.values.items():
            users = [conditions[column.name] for column in window.resolved.columns if column.source == name]
            values[name] = self._event_values(key, batch, problems.limited_to(np.logical_or.reduce(users)))
        is_event = is_met & ~problems.settled
        return _Events(keys, time, is_event, values, {name: mask & is_event for name, mask in conditions.items()})

    def _entries(self, batch: TypedBatch, row_time: pa.Array | None, read: list[_Events]) -> pa.Table:
        event_time = null_where(read[0].time, ~np.logical_or.reduce([events.is_event for events in read]))
        values = {name: values for events in read for name, values in events.values.items()}
        conditions = {name: mask for events in read for name, mask in events.conditions.items()}
        return entries(self.resolved, read[0].keys, batch.positions, row_time, event_time, values, conditions)

    def _keys(self, keys: list[Key], batch: TypedBatch, problems: Problems) -> list[pa.Array]:
        """A time that is a key is two columns: its seconds, and the rest."""
        return [self._values(replace(key, source=source), batch, problems) for key in keys for source in key.sources]

    def _time(self, key: Key, batch: TypedBatch, problems: Problems) -> pa.Array:
        time, *rest = self._keys([key], batch, problems)
        return with_nanos(time, numbers(rest[0])) if rest else time

    def _event_values(self, key: Key, batch: TypedBatch, problems: Problems) -> pa.Array:
        """Times go through the window as `time_ordinals`, and so keep their parts of a second."""
        values, *rest = self._keys([key], batch, problems)
        if key.source.kind.type != "timestamp":
            return values
        seconds = leaves(values)
        ordinals = time_ordinals(numbers(seconds), numbers(rest[0]) if rest else np.zeros(len(seconds), np.int64))
        return with_leaves(values, pa.array(ordinals, mask=flags(seconds.is_null())))

    def _values(self, key: Key, batch: TypedBatch, problems: Problems) -> pa.Array:
        """An unlabeled row has no value from a label's column, whatever placeholder stands there."""
        if not batch.given_split or not self.plan.spec.unlabeled or not self.plan.reads_labels(key.source):
            return batch.evaluate(key.source, key.name, problems)
        if batch.given_split in self.plan.spec.unlabeled:
            return pa.nulls(len(batch), key.source.kind.arrow_type)
        is_unlabeled = self.plan.unlabeled_rows(batch)
        return null_where(batch.evaluate(key.source, key.name, problems.limited_to(~is_unlabeled)), is_unlabeled)

    def _list_bytes(self) -> int:
        lists = (one for one in self.resolved.columns if one.aggregate == "list" and one.kind.shape[0] is None)
        return sum(_usual_bytes(one.kind) * (one.nearest or _USUAL_LIST_LENGTH) for one in lists)

    def _range_rows(self, range_bytes: int) -> int:
        keys = (key.source.kind for key in self.windows[0].keys)
        entry_bytes = sum(map(_usual_bytes, (*keys, *self.resolved.sources.values())))
        return max(1, range_bytes // (_WORKING_BYTES + entry_bytes + self.answer_bytes))


def _all_of(entries: Range[np.ndarray]) -> pa.Table:
    return entries.of_input if entries.of_table is None else pa.concat_tables([entries.of_input, entries.of_table])


def _as_cells(values: pa.Array, kind: Kind) -> pa.Array:
    return with_leaves(values, times_of_ordinals(leaves(values))) if kind.type == "timestamp" else values


def _usual_bytes(kind: Kind) -> int:
    return kind.values_in_row * (_BYTES_OF_TEXT if kind.type in ("string", "bytes") else _BYTES_OF_VALUE)
