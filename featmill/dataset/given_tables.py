"""Reads a table that a caller gives as the build read its own files: in their spellings, and to the nanosecond."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from featmill.columns.full_times import Fraction
from featmill.columns.rows import Column, Problems
from featmill.errors import DataError, OptionError, SpecError, counted, listing, show
from featmill.readers.base import RawBatch, table_of
from featmill.readers.spelling.of_file import with_options
from featmill.readers.spelling.time_forms import TimeForm
from featmill.rounds.typed_batch import Fault, TypedBatch, cell_name, with_cells
from featmill.serving.inputs import ServingInput, reading_of
from featmill.serving.raw_columns import READING_ERRORS, GivenColumn, find_given
from featmill.serving.raw_values import UnreadableValue, read_column
from featmill.spec.inputs import ReaderOptions
from featmill.storage.files import FILES
from featmill.values.arrays import flags, numbers, whole
from featmill.values.convert import Conventions, convert
from featmill.values.fractions import nanoseconds
from featmill.values.loose import loose_column
from featmill.values.time_counts import TICKS_IN_SECOND

_FORMATS_OF_CELLS = ("csv", "xlsx")


def spellings_of(options: ReaderOptions, files: Iterable[Mapping[str, Any]]) -> list[Conventions]:
    """Returns each way in which these files, as the manifest lists them, spelled their values."""
    found: dict[Conventions, None] = {}
    for settings in [file.get("settings", {}) for file in files] or [{}]:
        has_cells, formats = settings.get("format") in _FORMATS_OF_CELLS, settings.get("time_format", {})
        mark = options.decimal or settings.get("decimal")
        is_grouped = bool(mark) and not settings.get("decimal_assumed")
        base = Conventions(tuple(options.missing), has_cells, has_cells and options.trim, mark or ".", is_grouped)
        formats = {} if isinstance(options.time_format, str) else options.inferred.time_format | formats
        forms = {name: TimeForm(form, checks_unit=form in TICKS_IN_SECOND) for name, form in formats.items()}
        found[with_options(base, options, settings.get("currency"), forms)] = None
    return list(found)


def as_columns(given: Any, title: str) -> dict[str, pa.Array]:
    """Returns the columns of a dict, a frame, an Arrow table or a list of dicts, as Arrow holds them."""
    try:
        found, names = find_given(given, [name for name in find_given(given, ())[1] if isinstance(name, str)])
        columns = {name: _as_cells(name, found[name]) for name in names if name in found}
    except SpecError as error:
        raise SpecError(f"`{title}`: {error}") from None
    if len({len(cells) for cells in columns.values()}) > 1:
        sizes = ", ".join(f"{show(name)} has {counted(len(cells), 'row')}" for name, cells in columns.items())
        raise SpecError(f"The columns of `{title}` differ in length: {sizes}.")
    return columns


def _as_cells(name: str, column: GivenColumn) -> pa.Array:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return whole(column)
    if isinstance(column, Mapping):
        return pa.StructArray.from_arrays([_as_cells(name, field) for field in column.values()], list(column))
    if isinstance(column, str | bytes) or not isinstance(column, Iterable):
        raise SpecError(f"the column {show(name)} is a single value. Give a list, or a list of dicts for rows.")
    values = column.numpy() if hasattr(column, "numpy") else column
    values = list(values) if getattr(values, "ndim", 1) > 1 else values
    try:
        return whole(pa.array(values, from_pandas=True))
    except (pa.ArrowException, TypeError, OverflowError):
        return loose_column([value.tolist() if isinstance(value, np.ndarray) else value for value in values])


class LackingInput(SpecError):
    """The caller gave no such column, or no such events."""


class GivenTable(TypedBatch):
    """Raises `SpecError` for a cell that a build would reject, since there is no list of rejects to put it on.

    Attributes:
        title: the argument that it was given as.
        added: the columns that `add` has worked out for it, each with its spelling.
    """

    def __init__(
        self,
        columns: Mapping[str, pa.Array],
        title: str,
        spellings: Sequence[Conventions],
        add: Callable[["GivenTable", str], None] | None,
    ) -> None:
        self.columns, self.title, self._spellings, self._add = dict(columns), title, spellings, add
        self.added: dict[str, tuple[pa.Array, Conventions]] = {}
        count = len(next(iter(columns.values()), ()))
        places = {"path": pa.repeat(f"`{title}`", count), "record": np.arange(count) + 1}
        places |= {"raw": pa.nulls(count, pa.large_binary()), "broken": pa.nulls(count, pa.string())}
        raw = RawBatch(table_of({}, count), pa.table(places), spellings[0], ())
        super().__init__(raw, FILES)

    def keep(self, batches: Sequence[RawBatch], names: Iterable[str]) -> None:
        """Adds the cells of these names that a round has given its rows."""
        for name in names:
            cells = whole(pa.concat_tables([batch.cells.select([name]) for batch in batches])[name])
            self.added[name] = cells, batches[0].conventions.of(name)

    def with_only(self, columns: Sequence[Column]) -> TypedBatch:
        """Returns these columns as a batch of the input would hold them."""
        cells, spellings = {}, {}
        for column in reversed(columns):
            cells[column.name], (spelling, *_) = self.cells_of(column)
            spellings[column.name] = spelling.of(column.name)
        return TypedBatch(with_cells(self.raw, cells, spellings), FILES)

    def cells_of(self, column: Column) -> tuple[pa.Array, Sequence[Conventions]]:
        """Returns a column as it was given or worked out, and the ways in which it may be spelled."""
        name = column.name
        if name not in self.added:
            if found := find_given(table_of(self.columns, len(self)), [name])[0]:
                return whole(found[name]), self._spellings
            if self._add:
                self._add(self, name)
        if added := self.added.get(cell_name(name, column.read_as), self.added.get(name)):
            return added[0], [added[1]]
        if len(self):
            raise LackingInput(
                f"A window or a join needs {show(name)} in `{self.title}`, which has {listing(self.columns)}."
            )
        return pa.nulls(0), self._spellings

    def read(self, column: Column) -> list[Fault]:
        if column.key not in self.rows.arrays:
            cells, spellings = self.cells_of(column)
            kind = column.kind
            reading = ServingInput(column.name, column.name, kind.type, kind.shape, **reading_of(column, spellings))
            try:
                is_fraction = isinstance(column, Fraction)
                values = self._fractions(column, cells, reading) if is_fraction else read_column(cells, reading)
            except READING_ERRORS as error:
                found = str(error) if isinstance(error, OptionError) else f"can't be read ({error})"
                found += f" in row {error.row + 1:,}" if isinstance(error, UnreadableValue) else ""
                advice = f"Give {kind} values, or spell them as the input does."
                raise SpecError(f"The column {show(column.name)} of `{self.title}` {found}. {advice}") from None
            self.rows.arrays[column.key] = values
        return []

    def require_accepted(self, problems: Problems) -> None:
        """Raises `SpecError` for the first row that has a problem."""
        try:
            self.require_no(problems, "A build would reject this row.")
        except DataError as error:
            raise SpecError(str(error)) from None

    def _fractions(self, column: Column, cells: pa.Array, reading: ServingInput) -> pa.Array:
        """Each time's nanoseconds, by the spelling that gave its seconds."""
        seconds, found = Column(column.name, column.kind), np.zeros(len(cells), np.int64)
        self.read(seconds)
        for spelling in reading.conventions if cells.null_count < len(cells) else ():
            if (parts := nanoseconds(cells, replace(spelling, own=()))).any():
                as_spelled = convert(cells, column.kind, spelling).values
                is_same = flags(as_spelled.is_valid()) & (numbers(as_spelled) == numbers(self.rows.arrays[seconds.key]))
                found = np.where(is_same, parts, found)
        return pa.array(found)
