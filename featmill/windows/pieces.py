"""Cuts a window's entries into ranges of bounded size, so that a key may be larger than memory.

Small keys share a range and a large one is cut by time. For the rows of one range, an event of an earlier range is
either out of sight, or in sight of some, or in sight of all. `cut` copies those in sight of some, and each event is
that to about one range. Of the rest, `survey` hands on exact totals and a few events that stand for all. The future
is the same, mirrored. So no result depends on the borders.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from featmill.values.arrays import offsets_of, places_in_lists
from featmill.values.hashing import mix
from featmill.windows.entries import Entries, with_rows
from featmill.windows.ordering import run_starts
from featmill.windows.placement import BORDER, FIRST_TICK, Placement, crossing_ticks, far_edges, key_hashes, ticks
from featmill.windows.resolved import ResolvedWindow
from featmill.windows.survey import needs_survey, outline, survey

__all__ = ["cut", "needs_survey", "outline", "range_borders", "sample", "survey"]

# A sample stands for `weight` entries, whose events add about `size` bytes each to the results, or NaN if none is one.
SAMPLE = np.dtype([*BORDER.descr, ("is_copy", bool), ("weight", np.int64), ("size", np.float32)])
_SAMPLES_IN_RANGE = 64
# Long lists and long texts make ranges smaller, so that a range's results take about this much.
_BYTES_IN_RANGE = 128 << 20
_FEWEST_ROWS = 256


def sample(window: ResolvedWindow, table: pa.Table, range_rows: int) -> np.ndarray:
    """Returns the places of a few entries of a batch, and of their copies, for `range_borders`."""
    batch = Entries(window, table)
    size = _result_bytes(batch)
    step = max(1, _affordable(range_rows, size) // _SAMPLES_IN_RANGE)
    entries = Entries(window, table.take(np.flatnonzero(mix(batch.order + 1) <= np.uint64((2**64 - 1) // step))))
    hashes, row_ticks = key_hashes(entries), ticks(window, entries.row_times)
    event_ticks = ticks(window, entries.event_times)

    def places(of_ticks: np.ndarray, is_chosen: np.ndarray, is_copy: np.ndarray | bool) -> np.ndarray:
        found = np.empty(len(entries), SAMPLE)
        found["group"], found["value"], found["is_copy"], found["weight"] = hashes, of_ticks, is_copy, step
        found["size"] = np.where(entries.is_event, size, np.nan)
        return found[is_chosen]

    is_apart = entries.is_event & (~entries.is_row | (event_ticks != row_ticks))
    samples = [places(row_ticks, entries.is_row, False), places(event_ticks, is_apart, entries.is_row)]
    for offset in far_edges(window):
        samples.append(places(crossing_ticks(window, entries.event_times, offset)[0], entries.is_event, True))
    return np.concatenate(samples)


def _result_bytes(entries: Entries) -> float:
    """Returns the size that a row's results can have, if they come from events such as these."""
    sizes = (
        entries.value_bytes(column) * ((column.most_events or 1) if column.aggregate == "list" else 1)
        for column in entries.window.columns
    )
    return sum(sizes)


def _affordable(range_rows: int, size: float) -> int:
    return min(range_rows, max(_FEWEST_ROWS, int(_BYTES_IN_RANGE / size)))


def range_borders(samples: Iterable[np.ndarray], range_rows: int) -> np.ndarray:
    """Returns where the second and later ranges start.

    A range holds about `range_rows` entries, and at most about twice that unless more have one key and time. A key that
    fits in a range is not cut, and so has no copies.
    """
    places = np.concatenate([np.zeros(0, SAMPLE), *samples])
    sized = places[~np.isnan(places["size"])]
    if len(sized):
        range_rows = _affordable(range_rows, np.average(sized["size"], weights=sized["weight"]))
    places = places[np.lexsort((places["value"], places["group"]))]
    starts = run_starts(places["group"])
    key_sizes = np.diff(offsets_of(places["weight"] * ~places["is_copy"])[starts])
    is_large = np.repeat(key_sizes > range_rows, np.diff(starts))
    places["value"][~is_large] = FIRST_TICK
    places = places[is_large | ~places["is_copy"]]
    firsts = run_starts(offsets_of(places["weight"])[:-1] // range_rows)[1:-1]
    return np.unique(places[firsts][["group", "value"]].astype(BORDER))


def cut(window: ResolvedWindow, table: pa.Table, borders: np.ndarray) -> Iterator[tuple[int, pa.Table]]:
    """Yields the index and the entries of each range that a batch has any for. A row is a row in one range only."""
    entries = Entries(window, table)
    placement = Placement(entries, borders)
    homes = np.where(entries.is_row, placement.of_rows, placement.of_events)
    bits = len(entries).bit_length()
    trips = [homes << bits | np.arange(len(entries))]
    if placement.is_cut.any():
        for first, last in [(placement.of_events,) * 2, *map(placement.crossings, far_edges(window))]:
            events = np.flatnonzero(entries.is_event & ((first != homes) | (last != homes)))
            counts = last[events] - first[events] + 1
            trips.append(
                (np.repeat(first[events], counts) + places_in_lists(counts)) << bits | np.repeat(events, counts)
            )
    both = np.sort(np.concatenate(trips))
    both = both[run_starts(both)[:-1]] if len(trips) > 1 else both
    ranges, chosen = both >> bits, both & ((1 << bits) - 1)
    table = table.take(chosen)
    if len(chosen) > len(entries):
        table = with_rows(table, entries.is_row[chosen] & (ranges == homes[chosen]))
    starts = run_starts(ranges).tolist()
    for start, stop in pairwise(starts):
        yield int(ranges[start]), table.slice(start, stop - start)
