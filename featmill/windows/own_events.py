"""Finds new rows among the events that are given with them, so that each treats its own event as a build would."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values.arrays import flags, numbers, plain, whole
from featmill.windows.entries import IS_EVENT, ORDER, with_rows
from featmill.windows.ordering import codes_of, run_starts
from featmill.windows.resolved import ResolvedWindow


def with_own_events(
    window: ResolvedWindow, events: pa.Table, rows: pa.Table, others: Sequence[pa.Array]
) -> tuple[pa.Table, np.ndarray]:
    """Returns the entries of both, and the `order` that each of `rows` has there.

    A row that equals an event takes that one's place. Any other is no event, unless the window lets a row see itself.

    Args:
        events, rows: the entries of each, as a build would make them. Only the latter are rows in the result.
        others: more columns in which the two must be equal, with a value for each event and then for each row.
    """
    both = pa.concat_tables([events, rows])
    columns = [*(whole(both[name]) for name in both.column_names if name != ORDER), *others]
    codes = codes_of([_codes(column) for column in columns if not pa.types.is_nested(column.type)], len(both))
    own = numbers(pc.index_in(_numbered(codes[len(events) :]), _numbered(codes[: len(events)])), gap=-1)
    is_found, order = own >= 0, rows[ORDER].to_numpy().copy()
    order[is_found] = events[ORDER].to_numpy()[own[is_found]]
    is_event = flags(whole(rows[IS_EVENT])) & (is_found | window.columns[0].sees_itself)
    for name, values in ((ORDER, order), (IS_EVENT, is_event)):
        rows = rows.set_column(rows.column_names.index(name), name, pa.array(values))
    events = events.filter(flags(whole(events[IS_EVENT])) & ~np.isin(np.arange(len(events)), own))
    return pa.concat_tables([with_rows(events, np.zeros(len(events), bool)), rows]), order


def _codes(values: pa.Array) -> pa.Array:
    return plain(values).dictionary_encode(null_encoding="encode").indices


def _numbered(codes: np.ndarray) -> pa.Array:
    """Returns each code together with how often it came before, so that copies pair off in their order."""
    order = np.argsort(codes, kind="stable")
    starts, earlier = run_starts(codes[order]), np.empty(len(codes), np.int64)
    earlier[order] = np.arange(len(codes)) - np.repeat(starts[:-1], np.diff(starts))
    return pa.array(codes.astype(np.int64) << 32 | earlier)
