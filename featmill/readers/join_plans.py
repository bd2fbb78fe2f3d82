"""Finds which of the wanted columns each `input.join` gives, and keeps its table once it is read."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass

from cachetools import LRUCache, cached

from featmill.errors import SpecError
from featmill.files import Files
from featmill.readers.base import InputFile, RawBatch, Wanted, loose_name, missing_column
from featmill.readers.file_rows import FileRows
from featmill.readers.joins import JoinedTable, key_kind, load_table
from featmill.readers.units import WorkUnit
from featmill.spec.inputs import Join

_BATCH_BYTES = 32 << 20


@dataclass(frozen=True, eq=False)
class JoinPlan:
    """`columns` leads from the names that the spec uses to the table's own."""

    files: Files
    join: Join
    table_files: tuple[InputFile, ...]
    columns: dict[str, str]
    wanted: Wanted

    def _identity(self) -> str:
        used = {name: self.wanted[name] for name in (*self.join.keys, *self.columns)}
        return repr((self.join, self.table_files, used))

    @cached(LRUCache(maxsize=8), key=_identity, lock=threading.Lock())
    def table(self) -> JoinedTable:
        """Read once in each process."""
        keys = {name: (own, key_kind(self.wanted[name])) for name, own in self.join.keys.items()}
        return load_table(self._read, keys, self.columns, self.wanted)

    def _read(self, needed: Wanted) -> Iterator[RawBatch]:
        return FileRows(self.files, self.join, needed).batches(WorkUnit(self.table_files), _BATCH_BYTES)


def plan_joins(files: Files, joins: list[Join], wanted: Wanted) -> tuple[Wanted, list[JoinPlan]]:
    """What is left for the input's files to give, and the joins needed. A key may come from an earlier join."""
    left, plans = dict(wanted), []
    for join in reversed(joins):
        table_files = _listed(files, join)
        if columns := _given_by(files, join, table_files, left):
            left = {name: [None] for name in join.keys} | left
            plans.append(JoinPlan(files, join, table_files, columns, left))
            left = {name: kinds for name, kinds in left.items() if name not in columns}
    return left, plans[::-1]


def _listed(files: Files, join: Join) -> tuple[InputFile, ...]:
    found = []
    for pattern in join.files:
        if not (matches := files.match(pattern)):
            raise SpecError(f"input.join: no file matches {pattern}. Paths in a spec start from its folder.")
        found += matches
    return tuple(InputFile(one.path, one.name, one.size, one.modified, "", index) for index, one in enumerate(found))


def _given_by(files: Files, join: Join, table_files: tuple[InputFile, ...], wanted: Wanted) -> dict[str, str]:
    keys = FileRows(files, join, dict.fromkeys(join.keys.values(), ()))
    file = max(table_files, key=lambda one: one.size)
    layout = keys.whole(file).layout
    for name in layout.unseen:
        raise missing_column(name, layout.columns, file.path)
    names = set(map(loose_name, [*layout.columns, *layout.from_folders]))
    if join.prefix is None:
        return {name: name for name in wanted if loose_name(name) in names and name not in join.keys}
    columns = {name: name.removeprefix(f"{join.prefix}.") for name in wanted if name.startswith(f"{join.prefix}.")}
    for name in FileRows(files, join, dict.fromkeys(columns.values(), ())).whole(file).layout.unseen:
        raise missing_column(name, layout.columns, file.path)
    return columns
