"""Adds the columns of the tables in `input.join` to the input's rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from featmill.errors import SpecError, show
from featmill.joins.plans import JoinPlan, plan_joins
from featmill.readers.base import Block, InputFile, Piece, RawBatch, Wanted, loose_name
from featmill.readers.input_reader import InputReader
from featmill.readers.listing.units import WorkUnit
from featmill.spec.inputs import Input
from featmill.storage.base import Files


def input_reader(files: Files, options: Input, wanted: Wanted) -> InputReader:
    """Returns the reader of a spec's input: a `JoiningReader` if the input has joins, and else a plain one."""
    reader_class = JoiningReader if options.join else InputReader
    return reader_class(files, options, wanted, allows_absent=True)


@dataclass(frozen=True)
class JoiningReader(InputReader):
    """Reads the joins' keys from the input's files, and looks the joined columns up. Tables are read on first use."""

    options: Input

    def batches(self, unit: WorkUnit, batch_bytes: int) -> Iterator[RawBatch]:
        batches = super().batches(unit, batch_bytes)
        for join in self._joins:
            batches = join.table().add_columns(batches, batch_bytes)
        return batches

    def joined_files(self) -> list[dict[str, Any]]:
        """Reads and checks each joined table, and returns what the manifest says of its files."""
        return [facts for join in self._joins for facts in join.table().facts]

    @cached_property
    def _planned(self) -> tuple[Wanted, list[JoinPlan]]:
        return plan_joins(self.files, self.options.join, self.wanted, self.options.types)

    @property
    def _to_read(self) -> Wanted:
        return self._planned[0]

    @property
    def _joins(self) -> list[JoinPlan]:
        return self._planned[1]

    def _open(self, file: InputFile) -> tuple[Piece, Iterable[Block]]:
        """Also raises if the file has a column that a join gives."""
        piece, blocks = super()._open(file)
        own = set(map(loose_name, [*piece.layout.columns, *piece.layout.from_folders]))
        for join in self._joins:
            for name in join.columns:
                if loose_name(name) in own:
                    found = f"{file.path} and the joined {join.table_files[0].path} both have the column {show(name)}"
                    raise SpecError(f"{found}. Give the join a name with `as`; its columns are then NAME.column.")
        return piece, blocks
