"""Reads rows that a pipeline hands over, as dicts, named tuples or Arrow batches, like those of a file."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from featmill.errors import DataError, show
from featmill.readers.base import RawBatch, Wanted
from featmill.readers.nested import pick, reach
from featmill.readers.spelling.of_file import with_options
from featmill.readers.spelling.time_forms import TimeForm
from featmill.spec.inputs import ReaderOptions
from featmill.values.convert import Conventions
from featmill.values.floats import widened
from featmill.values.kinds import Kind
from featmill.values.loose import nested_text, number_type
from featmill.values.time_counts import TICKS_IN_SECOND
from featmill.values.typed import with_logical_types

# Stands where the path of a file would.
SOURCE = "<rows>"
_LONGEST_RAW = 10_000
_BYTES_OF_LIST_ITEM = 16
_UNFIT = (TypeError, ValueError, pa.ArrowException)


@dataclass(frozen=True)
class GivenBatch:
    """`absent` are the wanted columns that none of its rows has; `rows_at` gives rows as they came."""

    raw: RawBatch
    absent: frozenset[str]
    rows_at: Callable[[np.ndarray], list[Any]]

    def texts_at(self, rows: np.ndarray) -> pa.Array:
        encode = json.JSONEncoder(default=str, skipkeys=True).encode
        return pa.array([encode(dict(row))[:_LONGEST_RAW] for row in self.rows_at(rows)], pa.large_string())


def as_row_or_table(element: Any) -> Mapping[str, Any] | pa.Table:
    if isinstance(element, Mapping | pa.Table):
        return element
    if isinstance(element, pa.RecordBatch):
        return pa.Table.from_batches([element])
    if hasattr(element, "_asdict"):  # A beam.Row, or the named tuple that JDBC gives.
        return {name: _as_dicts(value) for name, value in element._asdict().items()}
    advice = "Give dicts, named tuples, beam.Rows or Arrow batches."
    raise DataError(f"An element of type {type(element).__name__} is no row: {show(str(element))}. {advice}")


def _as_dicts(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return as_row_or_table(value)
    if hasattr(value, "to_utc_datetime"):  # The Timestamp of Beam's schemas.
        return value.to_utc_datetime()
    return list(map(_as_dicts, value)) if isinstance(value, list) else value


def rough_size(value: Any) -> int:
    """About the bytes that a row or a table takes."""
    if isinstance(value, pa.Table | np.ndarray):
        return value.nbytes
    if isinstance(value, Mapping):
        return sum(map(rough_size, value.values()), _BYTES_OF_LIST_ITEM)
    if isinstance(value, list | tuple) and value and not isinstance(value[0], int | float):
        return sum(map(rough_size, value))
    return sys.getsizeof(value)


def conventions_of(options: ReaderOptions) -> Conventions:
    """Returns what the options say. Rows come in no order, so there is no sample to infer more from."""
    base = Conventions(tuple(options.missing), decimal=options.decimal or ".", grouped=bool(options.decimal))
    earlier = {} if isinstance(options.time_format, str) else options.inferred.time_format
    forms = {name: TimeForm(form, checks_unit=form in TICKS_IN_SECOND) for name, form in earlier.items()}
    return with_options(base, options, forms=forms)


def given_batches(elements: Sequence[Any], wanted: Wanted, options: ReaderOptions) -> Iterator[GivenBatch]:
    """One batch of all the dicts, and one for the tables of each schema."""
    conventions = conventions_of(options)
    rows: list[Mapping[str, Any]] = []
    by_schema: dict[bytes, list[pa.Table]] = {}
    for element in elements:
        if not isinstance(element, pa.Table):
            rows.append(element)
        elif len(element):
            by_schema.setdefault(element.schema.serialize().to_pybytes(), []).append(element)
    if rows:
        yield _from_rows(rows, wanted, conventions)
    for tables in by_schema.values():
        yield _from_table(pa.concat_tables(tables), wanted, conventions)


def _from_table(table: pa.Table, wanted: Wanted, conventions: Conventions) -> GivenBatch:
    cells, logical = {}, pa.Table.from_batches(map(with_logical_types, table.to_batches()))
    for name in wanted:
        try:
            cells[name] = reach(logical, name)
        except KeyError:
            has = ", ".join(map(show, table.column_names[:50]))
            raise DataError(f"An Arrow batch has no single column {show(name)}. Its columns are {has}.") from None
    raw = _raw_batch(cells, [None] * len(table), conventions)
    return GivenBatch(raw, frozenset(), lambda at: table.take(at).to_pylist())


def _from_rows(rows: list[Mapping[str, Any]], wanted: Wanted, conventions: Conventions) -> GivenBatch:
    cells, absent = {}, set()
    broken: list[str | None] = [None] * len(rows)
    for name, kinds in wanted.items():
        values = [pick(row, name) for row in rows] if "." in name else [row.get(name) for row in rows]
        if not any(_has(row, name) for row in rows):
            absent.add(name)
        kind = kinds[0] or Kind("string")
        try:
            cells[name] = _column(values, kind)
        except _UNFIT:
            unfit = [not _fits(value, kind) for value in values]
            cells[name] = _column([None if bad else value for value, bad in zip(values, unfit, strict=True)], kind)
            for row in np.flatnonzero(unfit):
                broken[row] = broken[row] or f"the value of {show(name)} doesn't have the form of {kind}"
    return GivenBatch(_raw_batch(cells, broken, conventions), frozenset(absent), lambda at: [rows[row] for row in at])


def _has(row: Any, name: str) -> bool:
    """A field counts as there if what would hold it is missing."""
    if isinstance(row, list):
        return not row or any(_has(item, name) for item in row)
    if not isinstance(row, Mapping):
        return row is None
    first, dot, rest = name.partition(".")
    return name in row or bool(dot and first in row and _has(row[first], rest))


def _column(values: list[Any], kind: Kind) -> pa.Array:
    """Arrow would choose one type for the whole list, and so read a value by the company that it is in."""
    types = set(map(type, values)) - {type(None)}
    if not kind.shape and kind.type == "float" and types <= {float}:
        return pa.array(values, pa.float64())
    if types == {np.ndarray} and len(kind.shape) == 1 and _are_alike_vectors(values):
        return pa.array(values)
    if np.ndarray in types:
        values = [_as_lists(value) if isinstance(value, np.ndarray) else value for value in values]
    if types & {bytearray, memoryview}:
        values = [bytes(value) if isinstance(value, bytearray | memoryview) else value for value in values]
    if (
        kind.type in ("bytes", "image", "tensor")
        and not kind.shape
        and not types <= {bytes, bytearray, memoryview, str}
    ):
        raise TypeError("not bytes")
    return nested_text(values, len(kind.shape), number_type([kind]))


def _are_alike_vectors(arrays: list[np.ndarray | None]) -> bool:
    forms = {(array.ndim, array.dtype) for array in arrays if array is not None}
    return len(forms) == 1 and all(ndim == 1 and dtype.kind == "f" for ndim, dtype in forms)


def _as_lists(array: np.ndarray) -> Any:
    """Returns Python values that stand for what the array's do. `tolist` alone would make 0.1 into 0.100000001."""
    if array.dtype in (np.float16, np.float32):
        array = widened(pa.array(array.ravel())).to_numpy().reshape(array.shape)
    elif array.dtype.kind == "M":
        array = np.where(np.isnat(array), "", array.astype(str))
    elif array.dtype.kind == "m":
        array = array / np.timedelta64(1, "s")
    return array.tolist()


def _fits(value: Any, kind: Kind) -> bool:
    try:
        _column([value], kind)
    except _UNFIT:
        return False
    return True


def _raw_batch(cells: dict[str, Any], broken: list[str | None], conventions: Conventions) -> RawBatch:
    count = len(broken)
    places = {
        "path": source_column(count),
        "record": np.arange(count),
        "raw": pa.nulls(count, pa.large_binary()),
        "broken": pa.array(broken, pa.string()),
    }
    return RawBatch(pa.table(cells), pa.table(places), conventions, ())


def source_column(count: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [SOURCE])
