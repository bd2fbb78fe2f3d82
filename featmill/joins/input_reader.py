"""Reads a unit of work: the rows of its files, and the columns that `input.join` adds to them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any

from featmill.errors import SpecError, show
from featmill.joins.plans import JoinPlan, plan_joins
from featmill.readers.base import InputFile, Piece, RawBatch, Reader, Wanted, loose_name
from featmill.readers.file_rows import FILE_COLUMN, FileRows
from featmill.readers.listing.units import WorkUnit
from featmill.spec.inputs import Input, ReaderOptions
from featmill.storage.base import Files

__all__ = ["FILE_COLUMN", "InputReader"]


@dataclass(frozen=True)
class InputReader:
    """Reads the wanted columns of any of an input's files."""

    files: Files
    options: ReaderOptions
    wanted: Wanted

    @cached_property
    def _planned(self) -> tuple[FileRows, list[JoinPlan]]:
        joins = self.options.join if isinstance(self.options, Input) else []
        types = self.options.types if isinstance(self.options, Input) else {}
        in_files, plans = plan_joins(self.files, joins, self.wanted, types)
        return FileRows(self.files, self.options, in_files, allows_absent=True), plans

    @property
    def asked_of_files(self) -> list[str]:
        """The columns that the input's own files should have: not the joined ones, but the keys of the joins."""
        return [name for name in self._planned[0].wanted if name != FILE_COLUMN]

    def reader(self, file: InputFile) -> Reader:
        return self._planned[0].reader(file)

    def whole(self, file: InputFile) -> Piece:
        rows, joins = self._planned
        piece = rows.whole(file)
        own = set(map(loose_name, [*piece.layout.columns, *piece.layout.from_folders])) if joins else set()
        for name, table in ((name, join.table_files[0]) for join in joins for name in join.columns):
            if loose_name(name) in own:
                found = f"{file.path} and the joined {table.path} both have the column {show(name)}"
                raise SpecError(f"{found}. Give the join a name with `as`; its columns are then NAME.column.")
        return piece

    def batches(self, unit: WorkUnit, batch_bytes: int) -> Iterator[RawBatch]:
        """Every file is in the tallies of some batch, even one with no rows."""
        rows, joins = self._planned
        for batch in rows.batches_of([unit.piece] if unit.piece else map(self.whole, unit.files), batch_bytes):
            parts: Iterable[RawBatch] = [batch]
            for join in joins:
                parts = chain.from_iterable(map(partial(join.table().added_in_parts, limit=batch_bytes), parts))
            yield from parts

    def joined_files(self) -> list[dict[str, Any]]:
        """Reads and checks each table that is joined, and gives what the manifest says of its files."""
        return [facts for join in self._planned[1] for facts in join.table().facts]
