"""Hands to each range what it needs of the events of other ranges, beside those that `cut` has copied to it."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from featmill.errors import BadData, show
from featmill.spec.windows import MAX_DISTINCT
from featmill.values.arrays import flags, numbers
from featmill.windows.carry import Carry
from featmill.windows.entries import Entries, comparable, key_names, with_rows
from featmill.windows.limbs import BITS, MASK
from featmill.windows.ordering import at_ends_of_runs, codes_of, packed, run_starts, sort_order, sortable
from featmill.windows.placement import FIRST_TICK, Placement
from featmill.windows.resolved import ResolvedColumn, ResolvedWindow
from featmill.windows.timeline import sorted_entries
from featmill.windows.times import sort_columns
from featmill.windows.totals import terms_of

_TOTALS = {"column": pa.string(), "series": pa.string(), "position": pa.int64(), "total": pa.int64()}


def needs_survey(window: ResolvedWindow, borders: np.ndarray) -> bool:
    """Returns whether any range needs to know of another."""
    return bool((borders["value"] > FIRST_TICK).any() or (len(borders) and _needs_last_event(window)))


def outline(window: ResolvedWindow, table: pa.Table, index: int, borders: np.ndarray) -> Carry:
    """Returns what other ranges need of the entries of one."""
    entries = Entries(window, table)
    placement = Placement(entries, borders)
    shared = _Shared(
        Entries(window, table.filter(entries.is_event & placement.is_cut & (placement.of_events == index))), borders
    )
    events = [shared.standing_for(index + 1, looks_ahead=False), shared.standing_for(index - 1, looks_ahead=True)]
    return Carry(index, _around(borders, index), _union([*events, _last_event(entries)]), shared.totals())


def survey(window: ResolvedWindow, outlines: Iterable[Carry], borders: np.ndarray) -> Iterator[tuple[int, Carry]]:
    """Yields the index and the carry of each range that has an outline, in their order."""
    ranges = sorted(outlines, key=lambda one: one.index)
    if not ranges:
        return
    last_event = _last_event(
        Entries(window, pa.concat_tables(_last_event(Entries(window, one.events)) for one in ranges))
    )
    totals = pa.concat_tables(one.totals for one in ranges).combine_chunks()
    first, last = totals["first"].to_numpy(), totals["last"].to_numpy()
    later = list(_sweep(window, ranges[::-1], borders, looks_ahead=True))
    for one, earlier in zip(ranges, _sweep(window, ranges, borders, looks_ahead=False), strict=True):
        terms = [*key_names(totals), "column", "series", "position"]
        summed = totals.filter((first <= one.index) & (one.index <= last)).group_by(terms).aggregate([("total", "sum")])
        events = _union([earlier, later.pop(), last_event])
        yield one.index, Carry(one.index, one.borders, events, summed.rename_columns({"total_sum": "total"}))


def _sweep(window: ResolvedWindow, ranges: list[Carry], borders: np.ndarray, looks_ahead: bool) -> Iterator[pa.Table]:
    """Yields for each range the events that stand for those of the ranges listed before it."""
    events = ranges[0].events.slice(0, 0)
    for one in ranges:
        if events.num_rows:
            events = _Shared(Entries(window, events), borders).standing_for(one.index, looks_ahead)
        yield events
        events = _union([events, one.events])


def _around(borders: np.ndarray, index: int) -> np.ndarray:
    return borders[max(index - 1, 0) : index + 1]


def _union(tables: list[pa.Table]) -> pa.Table:
    """Returns each of the tables' events once, and as no row."""
    table = pa.concat_tables(tables)
    _, firsts = np.unique(table["order"].to_numpy(), return_index=True)
    return with_rows(table.take(firsts), np.zeros(len(firsts), bool))


def _needs_last_event(window: ResolvedWindow) -> bool:
    return any(column.looks_ahead and column.within for column in window.columns)


def _last_event(entries: Entries) -> pa.Table:
    """Returns the latest event of all keys, if a column needs to know how far the future is known."""
    if not _needs_last_event(entries.window) or not entries.is_event.any():
        return entries.table.slice(0, 0)
    events = np.flatnonzero(entries.is_event)
    return entries.table.take([events[packed(sort_columns(entries.event_times[events])).argmax()]])


class _Shared:
    """Events of keys that several ranges share."""

    def __init__(self, events: Entries, borders: np.ndarray) -> None:
        self._entries, self._placement = events, Placement(events, borders)
        self._keys = codes_of(events.keys, len(events))
        self._sorted = sorted_entries(events, self._keys, events.event_times, events.is_event)
        # Where an event can lie in another range than its row, what is chosen may be a row's own, and needs a spare.
        self._with_spare = 2 if events.window.has_two_times or events.window.delay else 1

    def standing_for(self, index: int, looks_ahead: bool) -> pa.Table:
        """Returns a few of the events, from which a range and those beyond it choose as they would from all."""
        is_kept = np.zeros(len(self._entries), bool)
        for column in self._entries.window.columns:
            if column.looks_ahead == looks_ahead:
                first, last = self._placement.spanned(column)
                events = self._events(column, (first <= index) & (index <= last))
                is_kept[self._choose(column, events, (first if looks_ahead else last)[events])] = True
        return self._entries.table.filter(is_kept)

    def totals(self) -> pa.Table:
        """Returns exact sums over the events, each with the `first` and the `last` range that it is for."""
        keys = self._entries.table.select(key_names(self._entries.table))
        fields = [*keys.schema, *(_TOTALS | {"first": pa.int64(), "last": pa.int64()}).items()]
        tables = [pa.schema(fields).empty_table()]
        for column in self._entries.window.columns:
            if column.most_events:
                continue
            first, last = self._placement.spanned(column)
            events = self._events(column, first <= last)
            starts = run_starts(self._keys[events], first[events], last[events])[:-1]
            heads, count = events[starts], len(starts)
            head_keys = [key.take(heads) for key in self._entries.keys]
            for (series, position), term in terms_of(column, self._entries.values(column).take(events)).items():
                totals = np.add.reduceat(term, starts, dtype=np.int64)
                # Back to 32 bits, so that the limbs of any number of ranges can be added.
                limbs = [totals & MASK, totals >> BITS] if series in ("value", "square") else [totals]
                for place, limb in enumerate(limbs, position):
                    named = [[column.name] * count, [series] * count, [place] * count]
                    tables.append(pa.table([*head_keys, *named, limb, first[heads], last[heads]], tables[0].schema))
        return pa.concat_tables(tables).combine_chunks()

    def _events(self, column: ResolvedColumn, is_chosen: np.ndarray) -> np.ndarray:
        return self._sorted[(is_chosen & self._entries.meets_where(column))[self._sorted]]

    def _choose(self, column: ResolvedColumn, events: np.ndarray, exits: np.ndarray) -> np.ndarray:
        """Returns those of the sorted events that a result can come from, given the furthest range that sees each."""
        keys = self._keys[events]
        if column.most_events:  # One more shows that a list is too long.
            return events[_nearest(column, run_starts(keys), column.most_events + self._with_spare)]
        runs = run_starts(keys, exits)
        ends = events[at_ends_of_runs(runs, self._with_spare, self._with_spare)]
        if column.aggregate not in ("min", "max", "distinct"):
            return ends
        values = self._entries.values(column).take(events)
        is_present, values = flags(values.is_valid()), comparable(values.drop_null())
        events, keys, exits = events[is_present], keys[is_present], exits[is_present]
        if column.aggregate == "distinct":  # The nearest event of a value stays in sight the longest.
            codes = codes_of([values], len(values))
            order = sort_order([keys, codes])
            runs = run_starts(keys[order], codes[order])
            _check_distinct(column, len(runs) - 1)
            is_chosen = _nearest(column, runs, self._with_spare)
        else:
            ranks = sortable(numbers(values))
            order = sort_order([keys, exits, ranks if column.aggregate == "min" else ~ranks])
            is_chosen = at_ends_of_runs(run_starts(keys[order], exits[order]), self._with_spare, 0)
        return np.concatenate([ends, events[order[is_chosen]]])


def _nearest(column: ResolvedColumn, runs: np.ndarray, count: int) -> np.ndarray:
    """Marks so many events of each run, at the end that faces the rows."""
    return at_ends_of_runs(runs, count, 0) if column.looks_ahead else at_ends_of_runs(runs, 0, count)


def _check_distinct(column: ResolvedColumn, count: int) -> None:
    if count > MAX_DISTINCT:
        raise BadData(
            f"{column.name}: a row has over {MAX_DISTINCT:,} distinct values of {show(column.source)} in sight, which "
            "is too many to count. Add or shorten `within`, or add to `per`."
        )
