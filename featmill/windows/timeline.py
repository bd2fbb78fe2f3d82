"""Sorts rows and events by key and time, and finds the run of events that each row looks at."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

import numpy as np

from featmill.values.arrays import offsets_of
from featmill.windows.entries import Entries
from featmill.windows.failures import WindowFailure
from featmill.windows.ordering import packed, run_starts, sort_order
from featmill.windows.resolved import ResolvedColumn
from featmill.windows.times import Times, sort_columns

Side = Literal["left", "right"]
NO_EVENT = -1


@dataclass(frozen=True, eq=False)
class Spans:
    """For each sorted row, the events that a column looks at: `events[start:stop]`, less `events[own]`.

    Attributes:
        events: the entries that are events for this column, sorted.
        own: the row's own event where that lies in its span, and else `NO_EVENT`. None if that goes for all rows.
    """

    events: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    own: np.ndarray | None = None

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.stop - self.start if self.own is None else self.stop - self.start - (self.own != NO_EVENT)

    def end(self, is_newest: bool) -> np.ndarray:
        """Returns the entry of each row's newest or oldest event, or `NO_EVENT`."""
        places, inwards = (self.stop - 1, -1) if is_newest else (self.start, 1)
        if self.own is not None:
            places = places + inwards * (places == self.own)
        return np.append(self.events, NO_EVENT)[np.where(self.sizes > 0, places, NO_EVENT)]


def sorted_entries(entries: Entries, keys: np.ndarray, times: Times, is_chosen: np.ndarray) -> np.ndarray:
    """Returns the indices of the chosen entries, by key, time and the input's order."""
    order = entries.order
    if is_chosen.all() and (order[1:] >= order[:-1]).all():
        return sort_order([keys, *sort_columns(times)])
    chosen = np.flatnonzero(is_chosen)
    chosen = chosen[np.argsort(order[chosen], kind="stable")]
    return chosen[sort_order([keys[chosen], *sort_columns(times[chosen])])]


class Timeline:
    """The indices of the entries that are `rows`, and of those that are `events`, each sorted."""

    def __init__(self, entries: Entries, keys: np.ndarray) -> None:
        """Takes a code for each entry's key."""
        self.entries, self.window = entries, entries.window
        self._all: np.ndarray | None = None
        if entries.event_times is entries.row_times:
            self._all = sorted_entries(entries, keys, entries.row_times, np.ones(len(entries), bool))
            self.rows, self.events = (
                self._all if mask.all() else self._all[mask[self._all]] for mask in (entries.is_row, entries.is_event)
            )
        else:
            self.rows = sorted_entries(entries, keys, entries.row_times, entries.is_row)
            self.events = sorted_entries(entries, keys, entries.event_times, entries.is_event)
        self.row_keys, self.row_times = keys[self.rows], entries.row_times[self.rows]
        self.event_keys, self.event_times = self.row_keys, self.row_times
        if self.events is not self.rows:
            self.event_keys, self.event_times = keys[self.events], entries.event_times[self.events]
        self._key_starts = offsets_of(np.bincount(self.event_keys, minlength=keys.max(initial=0) + 1))
        self._found: dict[tuple[Fraction | int, Side], np.ndarray] = {}
        if self.window.every:
            self.row_slots = self.row_times.slots(self.window.every, self.window.time_type)
            self.slots = entries.event_times.slots(self.window.every, self.window.time_type)
            self._check_slots()

    def spans(self, column: ResolvedColumn) -> Spans:
        """Returns the events that a column looks at."""
        events, near, far = self.events, self._near_edge(column), self._far_edge(column)
        if column.has_where:
            is_met = self.entries.meets_where(column)[events]
            met_before = offsets_of(is_met)
            events, near, far = events[is_met], met_before[near], met_before[far]

        def holding(count: int | np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
            if column.looks_ahead:
                return near, np.maximum(near, far if count is None else np.minimum(far, near + count))
            return np.minimum(near, far if count is None else np.maximum(far, near - count)), near

        count = None if self.window.every else column.nearest
        start, stop = holding(count)
        if column.sees_itself or (self._all is not None and column.ties != "include"):
            return Spans(events, start, stop)
        places = np.full(len(self.entries), NO_EVENT)
        places[events] = np.arange(len(events))
        own = places[self.rows]
        has_own = (start <= own) & (own < stop)
        if not has_own.any():
            return Spans(events, start, stop)
        return Spans(events, *holding(None if count is None else count + has_own), np.where(has_own, own, NO_EVENT))

    def _near_edge(self, column: ResolvedColumn) -> np.ndarray:
        """Where in `events` each row's past ends, or its future starts."""
        side: Side = "right" if column.looks_ahead else "left"
        if column.ties == "include" and not column.looks_ahead:
            return self._at_time(0, "right")
        if self.window.every:
            return self._at_slot(0, side)
        return self._at_row(side) if column.ties == "input_order" else self._at_time(0, side)

    def _far_edge(self, column: ResolvedColumn) -> np.ndarray:
        """Where in `events` each row's key, `within` or slots end, whichever is nearest."""
        side: Side = "right" if column.looks_ahead else "left"
        if column.offset:
            edge = self._at_time(column.offset, side)
        else:
            edge = self._key_starts[self.row_keys + column.looks_ahead]
        if not (self.window.every and column.nearest):
            return edge
        oldest, newest = slots_seen(column)
        if column.looks_ahead:
            return np.minimum(edge, self._at_slot(newest, side))
        return np.maximum(edge, self._at_slot(oldest, side))

    def _at_time(self, offset: Fraction | int, side: Side) -> np.ndarray:
        if (offset, side) in self._found:
            return self._found[offset, side]
        if not offset and self.events is self.rows:  # The edges are then those of each row's own run of ties.
            starts = run_starts(self.row_keys, *sort_columns(self.row_times))
            edges = np.repeat(starts[:-1] if side == "left" else starts[1:], np.diff(starts))
        else:
            edges = self._search(sort_columns(self.event_times, self.row_times.plus(offset)), side)
        return self._found.setdefault((offset, side), edges)

    def _at_slot(self, offset: int, side: Side) -> np.ndarray:
        return self._search(sort_columns(Times(self.slots[self.events]), Times(self.row_slots).plus(offset)), side)

    def _at_row(self, side: Side) -> np.ndarray:
        if self._all is not None:  # Sorted together, so the events before a row only need counting.
            events_before = offsets_of(self.entries.is_event[self._all])
            return (events_before[:-1] if side == "left" else events_before[1:])[self.entries.is_row[self._all]]
        order = self.entries.order[np.concatenate([self.events, self.rows])]
        return self._search([*sort_columns(self.event_times, self.row_times), order], side)

    def _search(self, columns: list[np.ndarray], side: Side) -> np.ndarray:
        """Finds each row's place among its key's events, by columns that hold the events' values and then the rows'."""
        both = packed([np.concatenate([self.event_keys, self.row_keys]), *columns])
        return np.searchsorted(both[: len(self.events)], both[len(self.events) :], side)

    def _check_slots(self) -> None:
        keys, slots = self.event_keys, self.slots[self.events]
        for first in np.flatnonzero((keys[1:] == keys[:-1]) & (slots[1:] == slots[:-1]))[:1]:
            raise WindowFailure(
                f"windows.{self.window.name}: two events of one key lie in one slot of `every`",
                "Remove one, leave it out with the window's `where`, add to `per` what tells them apart, or shorten "
                "`every`.",
                self.entries.order[self.events[first : first + 2]].tolist(),
            )


def slots_seen(column: ResolvedColumn) -> tuple[int, int]:
    """Returns the oldest and the newest of a column's `nearest` slots, counted from the row's own."""
    count = column.nearest or 0
    if column.looks_ahead:
        return 1, count
    return (1 - count, 0) if column.ties == "include" else (-count, -1)
