"""Finds which of the wanted columns each `input.join` gives, and keeps its table once it is read."""

import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cachetools import LRUCache, cached

from featmill.errors import SpecError
from featmill.joins.keys import KeyColumn, declared_key
from featmill.joins.table import JoinedTable, load_table
from featmill.readers.base import InputFile, RawBatch, Wanted, loose_name, missing_column
from featmill.readers.input_reader import InputReader
from featmill.readers.listing.lake_tables import delta_entry, live_files
from featmill.readers.listing.units import WorkUnit
from featmill.spec.inputs import Join
from featmill.storage.base import Files
from featmill.values.kinds import Kind, TypeName

_BATCH_BYTES = 32 << 20


@dataclass(frozen=True, eq=False)
class JoinPlan:
    """`columns` leads from the names that the spec uses to the table's own."""

    files: Files
    join: Join
    table_files: tuple[InputFile, ...]
    columns: dict[str, str]
    wanted: Wanted
    keys: dict[str, tuple[str, KeyColumn | None]]

    def _identity(self) -> str:
        used = {name: self.wanted[name] for name in self.columns}
        return repr((self.join, self.table_files, self.keys, used))

    @cached(LRUCache(maxsize=8), key=_identity, lock=threading.Lock())
    def table(self) -> JoinedTable:
        """Read once in each process."""
        return load_table(self._read, self.keys, self.columns, self.wanted)

    def _read(self, needed: Wanted) -> Iterator[RawBatch]:
        return InputReader(self.files, self.join, needed).batches(WorkUnit(self.table_files), _BATCH_BYTES)


def plan_joins(
    files: Files, joins: list[Join], wanted: Wanted, types: Mapping[str, TypeName]
) -> tuple[Wanted, list[JoinPlan]]:
    """What is left for the input's files to give, and the joins needed. A key may come from an earlier join."""
    left, plans = dict(wanted), []
    for join in reversed(joins):
        table_files = _listed(files, join)
        if columns := _given_by(files, join, table_files, left):
            keys = {name: (own, declared_key(wanted.get(name, ()), types.get(name))) for name, own in join.keys.items()}
            plans.append(JoinPlan(files, join, table_files, columns, left, keys))
            left = {name: kinds for name, kinds in left.items() if name not in columns}
            for name, key in plans[-1].table().key_columns.items():
                kinds = [*left.get(name, ())] or [None]
                if key.is_only_key and key.type != "string":  # So that each file's spelling of it is decided.
                    kinds = list(dict.fromkeys([*kinds, None, Kind(key.type)]))
                left[name] = kinds
    return left, plans[::-1]


def _listed(files: Files, join: Join) -> tuple[InputFile, ...]:
    found = []
    for pattern in join.files:
        if not (matches := files.match(pattern)):
            raise SpecError(f"input.join: no file matches {pattern}. Paths in a spec start from its folder.")
        found += live_files(pattern, matches, join, files)
    return tuple(
        InputFile(file.path, file.name, file.size, file.modified, "", index, delta=delta_entry(file))
        for index, file in enumerate(found)
    )


def _given_by(files: Files, join: Join, table_files: tuple[InputFile, ...], wanted: Wanted) -> dict[str, str]:
    keys = InputReader(files, join, dict.fromkeys(join.keys.values(), ()))
    file = max(table_files, key=lambda file: file.size)
    layout = keys.whole(file).layout
    for name in layout.unseen:
        raise missing_column(name, layout.columns, file.path)
    names = set(map(loose_name, [*layout.columns, *layout.from_folders]))
    if join.prefix is None:
        return {name: name for name in wanted if loose_name(name) in names and name not in join.keys}
    columns = {name: name.removeprefix(f"{join.prefix}.") for name in wanted if name.startswith(f"{join.prefix}.")}
    for name in InputReader(files, join, dict.fromkeys(columns.values(), ())).whole(file).layout.unseen:
        raise missing_column(name, layout.columns, file.path)
    return columns
