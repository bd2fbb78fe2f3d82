"""Turns a column as a reader gave it into values of the type that the spec declares."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values import text_cells
from featmill.values.arrays import flags, map_distinct, null_where, whole
from featmill.values.kinds import ARROW_TYPES, Kind, TypeName

_NOT_AVAILABLE = pa.array(["", "na", "n/a", "nan", "null"])
_PARSERS = {"int": text_cells.parse_integers, "float": text_cells.parse_floats, "bool": text_cells.parse_booleans}
_REASONS = {
    "int": "not an integer of at most 64 bits",
    "float": "not a finite number",
    "bool": "not true or false",
}


@dataclass(frozen=True)
class Conventions:
    """How one file spells its values."""

    missing: tuple[str, ...] = ()
    empty_is_missing: bool = False
    trim: bool = False
    decimal: str = "."


@dataclass(frozen=True)
class Converted:
    """Typed values, null where a cell is missing or bad, and for each reason the rows that are bad."""

    values: pa.Array
    bad: dict[str, np.ndarray]


def convert(cells: pa.Array | pa.ChunkedArray, kind: Kind, conventions: Conventions) -> Converted:
    """Never guesses: a cell becomes exactly the value that it spells, or is missing, or is bad."""
    if kind.type in _PARSERS:
        return _parse(whole(cells), kind.type, conventions)
    if kind.type == "string":
        distinct = whole(cells.dictionary_encode())  # Hashed once; all later work touches distinct values only.
        return Converted(map_distinct(distinct, lambda values: _clean(values, conventions)), {})
    return Converted(_clean(whole(cells), conventions).cast(ARROW_TYPES[kind.type]), {})


def _clean(cells: pa.Array, conventions: Conventions) -> pa.Array:
    """The cells trimmed, with nulls for those that mean "missing"."""
    if conventions.trim and pa.types.is_string(cells.type):
        cells = pc.ascii_trim(cells, " \t")
    markers = conventions.missing + (("",) if conventions.empty_is_missing else ())
    return null_where(cells, pc.is_in(cells, pa.array(markers, cells.type))) if markers else cells


def _parse(cells: pa.Array, type: TypeName, conventions: Conventions) -> Converted:
    values = None
    if type != "bool" and conventions.decimal == ".":
        values = text_cells.cast_if_clean(cells, ARROW_TYPES[type])
    if values is None:
        cells = pc.utf8_trim_whitespace(_clean(cells, conventions))
        cells = null_where(cells, pc.is_in(pc.ascii_lower(cells), _NOT_AVAILABLE))
        values = _PARSERS[type](_with_decimal_point(cells, conventions))
    if type == "float":
        values = null_where(values, pc.is_inf(values))
    bad = {}
    if values.null_count > cells.null_count:
        bad[_REASONS[type]] = flags(pc.and_(values.is_null(), cells.is_valid()))
    if conventions.missing and type != "bool":  # -999 also marks -999.0.
        markers = _PARSERS[type](_with_decimal_point(pa.array(conventions.missing), conventions)).drop_null()
        values = null_where(values, pc.is_in(values, markers))
    return Converted(values, bad)


def _with_decimal_point(cells: pa.Array, conventions: Conventions) -> pa.Array:
    if conventions.decimal == ".":
        return cells
    without_points = null_where(cells, pc.match_substring(cells, "."))
    return pc.replace_substring(without_points, conventions.decimal, ".")
