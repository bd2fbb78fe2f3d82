"""Which range a row or an event belongs to, where ranges are cut by a hash of the key and by time.

Time is cut between ticks: slots with `every`, and else seconds, integers or floats. So ties always stay together.
Keys that share a hash share their ranges, and are told apart there by their values.
"""

from fractions import Fraction
from functools import cached_property

import numpy as np
import pyarrow as pa

from featmill.values.arrays import numbers
from featmill.values.hashing import hash_tokens, mix
from featmill.values.kinds import INT64_RANGE
from featmill.windows.entries import Entries
from featmill.windows.ordering import sortable
from featmill.windows.resolved import ResolvedColumn, ResolvedWindow
from featmill.windows.times import EPSILON, Times

# A range starts at each border: at the hash `group` and the tick `value`.
BORDER = np.dtype([("group", np.uint64), ("value", np.int64)])
FIRST_TICK, LAST_TICK = INT64_RANGE


def key_hashes(entries: Entries) -> np.ndarray:
    """Returns a hash of each entry's key."""
    hashes = np.zeros(len(entries), np.uint64)
    for key in entries.keys:
        is_number = pa.types.is_primitive(key.type)
        hashes = mix(hashes + (sortable(numbers(key)).view(np.uint64) if is_number else hash_tokens(key)))
    return hashes


def ticks(window: ResolvedWindow, times: Times) -> np.ndarray:
    """Returns the tick of each time."""
    return times.slots(window.every, window.time_type) if window.every else sortable(times.whole)


def far_edges(window: ResolvedWindow) -> set[Fraction]:
    """Returns the offsets of `within` for the columns whose events can be too many to hand from range to range."""
    return {column.offset for column in window.columns if column.offset and not column.most_events}


def crossing_ticks(window: ResolvedWindow, events: Times, offset: Fraction) -> tuple[np.ndarray, np.ndarray]:
    """Returns for each event the first and the last tick of the times that give the event's when `offset` is added."""
    moved = events.plus(-offset)
    if not events.is_float:
        return (exact := ticks(window, moved)), exact
    rounding = 4 * EPSILON * (np.abs(events.whole) + abs(float(offset)))
    return ticks(window, Times(moved.whole - rounding)), ticks(window, Times(moved.whole + rounding))


class Placement:
    """Places entries in the ranges that start at `borders`, the first range being the one before any border."""

    def __init__(self, entries: Entries, borders: np.ndarray) -> None:
        self._entries, self._window = entries, entries.window
        hashes, groups = key_hashes(entries), np.ascontiguousarray(borders["group"])
        self._last = np.searchsorted(groups, hashes, "right")
        is_inside = np.append(False, borders["value"] > FIRST_TICK)
        self.is_cut = is_inside[self._last] & (np.append(np.uint64(0), groups)[self._last] == hashes)
        # Only the entries of keys that are cut need their times looked at.
        self._cut = np.flatnonzero(self.is_cut)
        self._ticks = np.sort(borders["value"])
        self._borders = self._code(np.searchsorted(groups, groups, "right"), borders["value"])

    @cached_property
    def of_rows(self) -> np.ndarray:
        """The range of each entry as a row."""
        return self._at(ticks(self._window, self._entries.row_times[self._cut]))

    @cached_property
    def of_events(self) -> np.ndarray:
        """The range of each entry as an event."""
        if self._entries.event_times is self._entries.row_times:
            return self.of_rows
        return self._at(ticks(self._window, self._entries.event_times[self._cut]))

    def crossings(self, offset: Fraction) -> tuple[np.ndarray, np.ndarray]:
        """Returns for each event the first and last range in which the far edge of a window may pass it."""
        first, last = crossing_ticks(self._window, self._entries.event_times[self._cut], offset)
        ranges = self._at(first)
        return ranges, ranges if last is first else self._at(last)

    def spanned(self, column: ResolvedColumn) -> tuple[np.ndarray, np.ndarray]:
        """Returns for each event the first and last range that a column learns of it from the survey.

        Unless the column has `most_events`, all the key's rows in those ranges look at the event.
        """
        offset = None if column.most_events else column.offset
        if column.looks_ahead:
            first = self.crossings(offset)[1] + 1 if offset else self._at(np.full(len(self._cut), FIRST_TICK))
            return first, self.of_events - 1
        return self.of_events + 1, self.crossings(offset)[0] - 1 if offset else self._last

    def _at(self, cut_ticks: np.ndarray) -> np.ndarray:
        ranges = self._last.copy()
        ranges[self._cut] = np.searchsorted(self._borders, self._code(self._last[self._cut], cut_ticks), "right")
        return ranges

    def _code(self, last_ranges: np.ndarray, of_ticks: np.ndarray) -> np.ndarray:
        """One number that compares with those of the borders as the hash and the tick do."""
        return last_ranges * (len(self._ticks) + 1) + np.searchsorted(self._ticks, of_ticks, "right")
