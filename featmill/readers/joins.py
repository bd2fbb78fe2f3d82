"""A small table that each worker holds in memory, and whose columns it adds to the input's rows by a key."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import DataError, show
from featmill.readers.base import RawBatch, Wanted
from featmill.readers.inference import infer_type
from featmill.readers.limits import MAX_EXPANDED_BYTES, mebibytes
from featmill.values.arrays import flags, plain, whole
from featmill.values.convert import Conventions, convert
from featmill.values.kinds import Kind

_KEY_TYPES = ("int", "string", "timestamp", "bool", "float")


@dataclass(frozen=True, eq=False)
class JoinedTable:
    """`columns` are converted already, as the table's files may spell values in another way than the input's do.

    Attributes:
        key_kinds: how each of the input's key columns is read.
        facts: what the manifest says of each file.
    """

    key_kinds: dict[str, Kind]
    keys: pa.Array
    columns: dict[str, tuple[pa.Array, Conventions]]
    facts: list[dict[str, Any]]

    def added_to(self, batch: RawBatch) -> RawBatch:
        keys = [_converted(batch, name, kind)[0] for name, kind in self.key_kinds.items()]
        rows = pc.index_in(_one_key(keys), self.keys, skip_nulls=True)
        cells, own = batch.cells, batch.conventions.own
        for name, (values, conventions) in self.columns.items():
            cells, own = cells.append_column(name, values.take(rows)), (*own, (name, conventions))
        return replace(batch, cells=cells, conventions=replace(batch.conventions, own=own))


def key_kind(kinds: Sequence[Kind | None]) -> Kind | None:
    """The kind that the spec gives a key column, if any."""
    return next((Kind(kind.type) for kind in kinds if kind and not kind.shape and kind.type in _KEY_TYPES), None)


def load_table(
    read: Callable[[Wanted], Iterable[RawBatch]],
    keys: dict[str, tuple[str, Kind | None]],
    columns: dict[str, str],
    wanted: Wanted,
) -> JoinedTable:
    """`keys` and `columns` lead from the names that the spec uses to the table's own."""
    needed: dict[str, list[Kind | None]] = {own: [kind] for own, kind in keys.values()}
    for name, own in columns.items():
        needed.setdefault(own, []).extend(wanted[name])
    batches = _whole_table(read(needed))
    key_kinds = {name: kind or _inferred(batches, own) for name, (own, kind) in keys.items()}
    all_keys = _one_key([_column(batches, own, key_kinds[name]) for name, (own, _) in keys.items()])
    _require_distinct(all_keys, batches, [own for own, _ in keys.values()])
    values = {name: _values(batches, own, wanted[name]) for name, own in columns.items()}
    facts: dict[str, dict[str, Any]] = {}
    for tally in (tally for batch in batches for tally in batch.tallies):
        blank = {"path": tally.file.path, "bytes": tally.file.size, "modified": tally.file.modified}
        blank |= {"rows": 0, "settings": tally.settings}
        facts.setdefault(tally.file.path, blank)["rows"] += tally.rows
    return JoinedTable(key_kinds, all_keys, values, list(facts.values()))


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


def _inferred(batches: list[RawBatch], name: str) -> Kind:
    """A key of unknown type is compared as text, unless all its cells are integers or all are times."""
    types = {infer_type(batch.cells[name], batch.conventions.of(name)) for batch in batches if len(batch)}
    return Kind(types.pop() if types in ({"int"}, {"timestamp"}) else "string")


def _converted(batch: RawBatch, name: str, kind: Kind) -> tuple[pa.Array, dict[str, np.ndarray]]:
    converted = convert(batch.cells[name], kind, batch.conventions.of(name))
    return plain(converted.values), converted.bad


def _column(batches: list[RawBatch], name: str, kind: Kind) -> pa.Array:
    parts = []
    for batch in batches:
        values, bad = _converted(batch, name, kind)
        for reason, mask in bad.items():
            row = int(mask.argmax())
            found = f"{show(batch.cells[name][row].as_py())} in the column {show(name)} is {reason}"
            raise DataError(f"{_place(batch, row)}: {found}. Mend it, or list it in the join's `missing`.")
        parts.append(values)
    return pa.concat_arrays(parts)


def _values(batches: list[RawBatch], name: str, kinds: Sequence[Kind | None]) -> tuple[pa.Array, Conventions]:
    """As the one kind that it is read as; else as text, from which each kind can be read."""
    kind = kinds[0]
    if kind and kind.type in ("image", "tensor"):
        return pa.concat_arrays([whole(batch.cells[name]) for batch in batches if len(batch)]), Conventions()
    if kind is None:
        types = {infer_type(batch.cells[name], batch.conventions.of(name)) for batch in batches if len(batch)}
        kind = Kind(types.pop() if len(types) == 1 else "string")
    spelled = next(filter(len, batches)).conventions.of(name)
    if len(set(kinds)) > 1:
        return _column(batches, name, Kind("string", kind.shape)), spelled
    values = _column(batches, name, kind)
    if kind.type in ("string", "int", "float"):
        return values, spelled  # Applied again they change nothing, and the serving graph learns the gaps from them.
    return values, Conventions()


def _one_key(parts: list[pa.Array]) -> pa.Array:
    """Null where any part is. Lengths go in with the parts, so that no two keys run together into the same text."""
    if len(parts) == 1:
        return parts[0]
    texts = [part.cast(pa.string()) for part in parts]
    return pc.binary_join_element_wise(*(pc.binary_length(text).cast(pa.string()) for text in texts), *texts, ",")


def _require_distinct(keys: pa.Array, batches: list[RawBatch], names: list[str]) -> None:
    first = pc.index_in(keys, keys, skip_nulls=True)
    for row in np.flatnonzero(flags(pc.not_equal(first, pa.array(np.arange(len(keys))))))[:1]:
        (batch, at), (earlier, earlier_at) = _locate(batches, row), _locate(batches, first[row].as_py())
        key = ", ".join(f"{name} = {show(batch.cells[name][at].as_py())}" for name in names)
        found = f"{_place(batch, at)} repeats the key of {_place(earlier, earlier_at)} ({key})"
        raise DataError(f"{found}. A joined table has one row for each key: remove one, or add a column to `key`.")


def _locate(batches: list[RawBatch], row: int) -> tuple[RawBatch, int]:
    starts = np.cumsum([0, *map(len, batches)])
    index = int(np.searchsorted(starts, row, side="right")) - 1
    return batches[index], int(row - starts[index])
