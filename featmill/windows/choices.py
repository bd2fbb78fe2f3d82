"""The results that choose among a row's events: `min`, `max`, `distinct`, and the items of a `list`."""

import numpy as np
import pyarrow as pa

from featmill.values.arrays import flags, numbers, offsets_of
from featmill.values.kinds import INT64_RANGE
from featmill.windows.entries import comparable
from featmill.windows.ordering import codes_of, sort_order
from featmill.windows.timeline import NO_EVENT, Spans


def extremes(values: pa.Array, spans: Spans, is_least: bool) -> np.ndarray:
    """Returns the least or the greatest value in each span. Where none is present, the result means nothing."""
    choose = np.minimum if is_least else np.maximum
    if pa.types.is_floating(values.type):
        neutral: float = np.inf if is_least else -np.inf
        best = numbers(comparable(values), neutral)
    else:
        neutral = INT64_RANGE[is_least]
        best = numbers(values.cast(pa.int64()), neutral)
    start, stop = spans.start, spans.stop
    if spans.own is not None:  # Each span is then two: before the row's own event, and after it.
        own = np.where(spans.own == NO_EVENT, stop, spans.own)
        start, stop = np.concatenate([start, np.minimum(own + 1, stop)]), np.concatenate([own, stop])
    # Two runs whose length is a power of two cover any span. `best` holds the result for each run of that length.
    results, levels = np.full(len(start), neutral, best.dtype), np.frexp(stop - start)[1].astype(np.int8)
    for level in range(levels.max(initial=0)):
        length, rows = 1 << level, np.flatnonzero(levels == level + 1)
        results[rows] = choose(best[start[rows]], best[stop[rows] - length])
        best = choose(best[:-length], best[length:])
    return results if spans.own is None else choose(*np.split(results, 2))


def distinct_counts(values: pa.Array, spans: Spans) -> np.ndarray:
    """Returns how many different values are present in each span."""
    is_present = flags(values.is_valid())
    present, present_before = np.flatnonzero(is_present), offsets_of(is_present)
    codes = codes_of([comparable(values.drop_null())], len(present))
    by_value = sort_order([codes])
    is_repeat = codes[by_value[1:]] == codes[by_value[:-1]]
    earlier, later = present[by_value[:-1][is_repeat]], present[by_value[1:][is_repeat]]

    counts = present_before[spans.stop] - present_before[spans.start]
    if spans.own is None:
        return counts - _pairs_inside(earlier, later, spans.start, spans.stop)
    has_own = spans.own != NO_EVENT
    for rows in (has_own, ~has_own):  # A span around its own event is one longer, so only each sort keeps rising.
        counts[rows] -= _pairs_inside(earlier, later, spans.start[rows], spans.stop[rows])
    previous, following = np.full(len(values), -1), np.full(len(values), len(values))
    previous[later], following[earlier] = earlier, later
    is_alone = (previous[spans.own] < spans.start) & (following[spans.own] >= spans.stop)
    return counts - (has_own & is_present[spans.own] & is_alone)


def _pairs_inside(earlier: np.ndarray, later: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """Counts the pairs of places that lie in each span. Starts and stops never fall, so a pair's spans are a run."""
    places = int(later.max(initial=0)) + 1
    first = np.cumsum(np.bincount(stop, minlength=places))[later]
    end = np.maximum(first, np.cumsum(np.bincount(start, minlength=places))[earlier])
    return np.cumsum(np.bincount(first, minlength=len(start) + 1) - np.bincount(end, minlength=len(start) + 1))[:-1]


def items_of(start: np.ndarray, sizes: np.ndarray, own: np.ndarray | None) -> np.ndarray:
    """Returns the place of each event of each span, span after span."""
    offsets = offsets_of(sizes)
    places = np.repeat((start - offsets[:-1]).astype(np.int32), sizes)
    places += np.arange(len(places), dtype=np.int32)
    if own is not None:
        places += places >= np.repeat(np.where(own == NO_EVENT, start + sizes, own).astype(np.int32), sizes)
    return places
