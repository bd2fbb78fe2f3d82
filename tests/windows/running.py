"""Runs featmill's windows on rows that are dicts, whole or cut into ranges."""

import math
from collections import defaultdict

import numpy as np
import pyarrow as pa

from featmill.spec.model import Spec
from featmill.staging import codec
from featmill.values.kinds import Kind
from featmill.windows import pieces
from featmill.windows.entries import entries
from featmill.windows.evaluate import evaluate
from featmill.windows.resolved import resolve
from featmill.windows.times import with_nanos
from tests.windows.brute_force import meets


def resolved(window, kinds):
    """`kinds` gives each column's Kind, or its type."""
    kinds = {name: kind if isinstance(kind, Kind) else Kind(kind) for name, kind in kinds.items()}
    spec = Spec(windows={"w": window}, features={"x": {"type": "int"}})
    return resolve(spec, "w", kinds[window["order_by"]], kinds[spec.windows["w"].event_time], kinds)


def entries_of(window, kinds, rows, table=None):
    ours = resolved(window, kinds)
    per = window.get("per", [])
    per = per if isinstance(per, dict) else {name: name for name in per}

    def column(of, name):
        kind = kinds[name] if isinstance(kinds[name], Kind) else Kind(kinds[name])
        return pa.array([row[name] for row in of], kind.arrow_type)

    def times(of, name, where=None):
        given = [row[name] if meets(where, row) else None for row in of]
        if kinds[name] != "timestamp":
            return pa.array(given, Kind(kinds[name]).arrow_type)
        seconds = pa.array([None if time is None else math.floor(time) for time in given], pa.int64())
        return with_nanos(seconds, np.array([int((time or 0) % 1 * 10**9) for time in given], np.int64))

    events = rows if table is None else table
    as_events = (
        times(events, window.get("known_at", window["order_by"]), window.get("where")),
        {name: column(events, name) for name in ours.sources},
        {
            f"w.{name}": np.array([meets(one.get("where"), event) for event in events], bool)
            for name, one in window["columns"].items()
        },
    )
    as_rows = [column(rows, name) for name in per], np.arange(len(rows)), times(rows, window["order_by"])
    if table is None:
        return ours, entries(ours, *as_rows, *as_events)
    others = entries(ours, [column(table, name) for name in per.values()], np.arange(len(table)), None, *as_events)
    return ours, pa.concat_tables([entries(ours, *as_rows, None, {}, {}), others])


def staged(value):
    return codec.decode(codec.to_bytes(value))


def ranges_of(window, batches, range_rows):
    """Returns each range's entries and carry, as a build would make them."""
    borders = pieces.range_borders([pieces.sample(window, batch, range_rows) for batch in batches], range_rows)
    shares = defaultdict(list)
    for batch in batches:
        for index, share in pieces.cut(window, batch, borders):
            shares[index].append(share)
    tables = {index: pa.concat_tables(share) for index, share in shares.items()}
    if not pieces.needs_survey(window, borders):
        return [(table, None) for table in tables.values()]
    outlines = [staged(pieces.outline(window, table, index, borders)) for index, table in tables.items()]
    carries = pieces.survey(window, outlines, borders)
    return [(tables[index], staged(carry)) for index, carry in carries]


def run(window, kinds, rows, table=None, range_rows=None, random=None):
    """Returns each result for each row, by its name less the window's. With `range_rows`, batches come shuffled."""
    ours, whole = entries_of(window, kinds, rows, table)
    results = [evaluate(ours, whole)] if range_rows is None else [evaluate(ours, whole.slice(0, 0))]
    if range_rows:
        batches = [whole.slice(start, 11) for start in range(0, len(whole), 11)]
        if random:
            random.shuffle(batches)
        results += [evaluate(ours, *one) for one in ranges_of(ours, batches, range_rows)]
    found = pa.concat_tables(results)
    for column in ours.columns:
        assert found[column.name].type == column.kind.arrow_type
    by_order = {row["order"]: row for row in found.to_pylist()}
    assert len(by_order) == len(found)
    return {name[2:]: [by_order.get(at, {}).get(name) for at in range(len(rows))] for name in found.column_names[1:]}
