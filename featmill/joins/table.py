"""A small table that each worker holds in memory, and whose columns it adds to the input's rows by a key."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import DataError, show
from featmill.joins.keys import KeyColumn, inferred_key, nanoseconds, whole_key
from featmill.readers.base import RawBatch, Wanted
from featmill.readers.batch_cuts import cut_batch, taken_bytes
from featmill.readers.inference import common_type, infer_type
from featmill.readers.limits import MAX_EXPANDED_BYTES, mebibytes
from featmill.readers.spelling.across_files import require_alike
from featmill.values.arrays import flags, leaves, null_where, plain, whole, with_leaves
from featmill.values.convert import Conventions, convert, is_present
from featmill.values.kinds import Kind
from featmill.values.text_values import Bad


@dataclass(frozen=True, eq=False)
class JoinedTable:
    """`columns` are converted already, as the table's files may spell values in another way than the input's do.

    Attributes:
        key_columns: how each of the input's key columns is read.
        facts: what the manifest says of each file.
    """

    key_columns: dict[str, KeyColumn]
    keys: pa.Array
    columns: dict[str, tuple[pa.Array, Conventions]]
    facts: list[dict[str, Any]]

    def add_columns(self, batches: Iterable[RawBatch], limit: int) -> Iterator[RawBatch]:
        """Yields the batches with the table's columns. A batch is divided where those would add over `limit` bytes."""
        for batch, rows in map(self._matched, batches):
            sizes = taken_bytes((values for values, _ in self.columns.values()), rows)
            for place, part in cut_batch(batch, sizes, limit):
                yield self._with_columns(part, rows[place])

    def _matched(self, batch: RawBatch) -> tuple[RawBatch, pa.Array]:
        """Returns the batch, whose rows with an unreadable key are broken, and each row's match in the table."""
        parts, broken = [], whole(batch.places["broken"])
        for name, column in self.key_columns.items():
            keys, bad = column.read(batch, name)
            parts.append(keys)
            # Where the spec reads the column too, it rejects the row itself.
            for reason, mask in bad.items() if column.is_only_key else ():
                found = f"the join's key {show(name)} is {reason}; `input.types` can give the key another type"
                broken = pc.coalesce(broken, null_where(pa.repeat(found, len(batch)), ~mask))
        places = batch.places.set_column(batch.places.column_names.index("broken"), "broken", broken)
        return replace(batch, places=places), pc.index_in(whole_key(parts), self.keys, skip_nulls=True)

    def _with_columns(self, batch: RawBatch, rows: pa.Array) -> RawBatch:
        cells, own = batch.cells, batch.conventions.own
        for name, (values, conventions) in self.columns.items():
            cells, own = cells.append_column(name, values.take(rows)), (*own, (name, conventions))
        return replace(batch, cells=cells, conventions=replace(batch.conventions, own=own))


def load_table(
    read: Callable[[Wanted], Iterable[RawBatch]],
    keys: dict[str, tuple[str, KeyColumn | None]],
    columns: dict[str, str],
    wanted: Wanted,
) -> JoinedTable:
    """`keys` and `columns` lead from the names that the spec uses to the table's own."""
    needed: dict[str, list[Kind | None]] = {own: [Kind(key.type) if key else None] for own, key in keys.values()}
    for name, own in columns.items():
        needed.setdefault(own, []).extend(wanted[name])
    batches = _whole_table(read(needed))
    key_columns = {name: key or inferred_key(batches, own) for name, (own, key) in keys.items()}
    all_keys = whole_key([_keys(batches, own, key_columns[name]) for name, (own, _) in keys.items()])
    _require_distinct(all_keys, batches, [own for own, _ in keys.values()])
    values = {name: _values(batches, own, wanted[name]) for name, own in columns.items()}
    facts: dict[str, dict[str, Any]] = {}
    for tally in (tally for batch in batches for tally in batch.tallies):
        blank = {"path": tally.file.path, "bytes": tally.file.size, "modified": tally.file.modified}
        blank |= {"rows": 0, "settings": tally.settings}
        facts.setdefault(tally.file.path, blank)["rows"] += tally.rows
        if tally.footer:
            facts[tally.file.path]["footer"] = list(tally.footer)
    require_alike(list(facts.values()))
    return JoinedTable(key_columns, all_keys, values, list(facts.values()))


def _whole_table(batches: Iterable[RawBatch]) -> list[RawBatch]:
    kept, size = [], 0
    for batch in batches:
        path = batch.tallies[0].file.path
        if (size := size + batch.cells.nbytes) > MAX_EXPANDED_BYTES:
            found = f"the joined columns are over {mebibytes(MAX_EXPANDED_BYTES)}, the most that a worker holds"
            raise DataError(f"{path}: {found}. Join a table of this size before the build.")
        for row in np.flatnonzero(flags(whole(batch.places["broken"]).is_valid()))[:1]:
            raise DataError(
                f"{_place(batch, row)}: {batch.places['broken'][row]}. A joined table must have no bad rows."
            )
        kept.append(replace(batch, places=batch.places.select(["path", "record"])))
    if not any(map(len, kept)):
        raise DataError(f"{kept[0].tallies[0].file.path} has no rows to join. Check `input.join`.")
    return kept


def _place(batch: RawBatch, row: int) -> str:
    return f"{batch.places['path'][row].as_py()}, record {batch.places['record'][row]}"


def _require_readable(batch: RawBatch, name: str, bad: Bad) -> None:
    for reason, mask in bad.items():
        row = int(mask.argmax())
        found = f"{show(batch.cells[name][row].as_py())} in the column {show(name)} is {reason}"
        advice = "Fix it, or list it in the join's `missing`. A join takes its own reader options."
        raise DataError(f"{_place(batch, row)}: {found}. {advice}")


def _keys(batches: list[RawBatch], name: str, column: KeyColumn) -> pa.Array:
    parts = []
    for batch in batches:
        keys, bad = column.read(batch, name)
        _require_readable(batch, name, bad)
        parts.append(keys)
    return pa.concat_arrays(parts)


def _column(batches: list[RawBatch], name: str, kind: Kind) -> pa.Array:
    """Returns the values in a form that converting again leaves as it is."""
    parts = []
    for batch in batches:
        cells, conventions = batch.cells[name], batch.conventions.of(name)
        converted = convert(cells, kind, conventions)
        _require_readable(batch, name, converted.bad)
        values = plain(converted.values)
        if kind.type == "timestamp":
            microseconds = pc.multiply(leaves(values), 10**6)
            if not kind.shape:  # It may be the key of a later join.
                microseconds = pc.add(microseconds, pa.array(nanoseconds(cells, conventions) // 1000))
            values = with_leaves(values, microseconds.cast(pa.timestamp("us")))
        parts.append(values)
    return pa.concat_arrays(parts)


def _values(batches: list[RawBatch], name: str, kinds: Sequence[Kind | None]) -> tuple[pa.Array, Conventions]:
    """Returns a column as the one kind that it is read as, or else in a form from which each kind can be read.

    The conventions go with it for the serving function, which is given the column as the table spells it.
    """
    batches = list(filter(len, batches))
    kind, spelled = next(filter(None, kinds), None), batches[0].conventions.of(name)
    if kind and kind.type in ("image", "tensor"):
        return pa.concat_arrays([whole(batch.cells[name]) for batch in batches]), Conventions()
    if kind and len(set(kinds)) == 1:
        return _column(batches, name, kind), spelled
    columns = [(whole(batch.cells[name]), batch.conventions.of(name)) for batch in batches]
    if len({(cells.type, conventions) for cells, conventions in columns}) == 1:
        return pa.concat_arrays([cells for cells, _ in columns]), spelled
    if kind is None:
        type = common_type(infer_type(*column) for column in columns if is_present(*column).any())
        return _column(batches, name, Kind(type)), spelled
    if set(kinds) == {kind, None}:
        return _column(batches, name, kind), spelled
    for batch, (_, conventions) in zip(batches, columns, strict=True):
        if (conventions.decimal, conventions.time_format) != (spelled.decimal, spelled.time_format):
            found = f"{show(name)} is read as several types, and {batches[0].places['path'][0].as_py()} spells it"
            raise DataError(f"{_place(batch, 0)}: {found} in another way. Read it as one type, or save both alike.")
    return _column(batches, name, Kind("string", kind.shape)), spelled


def _require_distinct(keys: pa.Array, batches: list[RawBatch], names: list[str]) -> None:
    first = pc.index_in(keys, keys, skip_nulls=True)
    for row in np.flatnonzero(flags(pc.not_equal(first, pa.array(np.arange(len(keys))))))[:1]:
        (batch, at), (earlier, earlier_at) = _locate(batches, row), _locate(batches, first[row].as_py())
        key = ", ".join(f"{name} = {show(batch.cells[name][at].as_py())}" for name in names)
        found = f"{_place(batch, at)} repeats the key of {_place(earlier, earlier_at)} ({key})"
        advice = "Remove one, add a column to `key`, or compare keys as text by `input.types`."
        raise DataError(f"{found}. A joined table has one row for each key. {advice}")


def _locate(batches: list[RawBatch], row: int) -> tuple[RawBatch, int]:
    starts = np.cumsum([0, *map(len, batches)])
    index = int(np.searchsorted(starts, row, side="right")) - 1
    return batches[index], int(row - starts[index])
