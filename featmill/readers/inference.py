"""Infers the type and the shape of a column from a sample of its cells."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.readers.base import RawBatch
from featmill.values import times, typed
from featmill.values.amounts import split_amounts
from featmill.values.arrays import flags, is_list, list_lengths, plain, whole
from featmill.values.convert import Conventions, convert, filled_text, is_present
from featmill.values.kinds import Kind, TypeName
from featmill.values.loose import JSON_TEXT

_CLEAR_BOOLEANS = ("true", "false", "yes", "no")
# A leading zero, or more digits than an integer holds.
_CODE = r"^(0\d+|0\d+[^\d].*|\+?\d{20,})$"
_CELLS_AT_A_GLANCE = 8


def infer_kind(cells: pa.Array | pa.ChunkedArray, conventions: Conventions) -> Kind | None:
    """Returns the narrowest kind that reads every cell. A list has a fixed length where all of several have the same.

    None where no kind does: for records, and for cells that are lists in some rows only.
    """
    cells, shape = plain(typed.usual_form(whole(cells))), []
    while is_list(cells) and not pa.types.is_map(cells.type):
        lengths = np.unique(list_lengths(cells.drop_null()))
        is_fixed = len(lengths) == 1 and lengths[0] > 1 and len(cells) - cells.null_count > 1
        shape.append(int(lengths[0]) if is_fixed else None)
        cells = plain(typed.usual_form(cells.flatten()))
    if pa.types.is_nested(cells.type) or cells.type == JSON_TEXT or typed.has_no_reading(cells.type):
        return None
    return Kind(_single_type(cells, conventions), tuple(shape))


def infer_type(cells: pa.Array | pa.ChunkedArray, conventions: Conventions) -> TypeName:
    """Returns the type of `infer_kind`. Codes with leading zeros stay text."""
    kind = infer_kind(cells, conventions)
    return kind.type if kind else "string"


def infer_usual_type(cells: pa.Array | pa.ChunkedArray, conventions: Conventions) -> TypeName:
    """Returns the type of most cells where those are numbers or times, and else what `infer_type` does.

    It is for columns whose order or size matters. As text, which one stray cell would make them, 10 is less than 9.
    """
    if (type := infer_type(cells, conventions)) != "string":
        return type
    text = filled_text(plain(convert(cells, Kind("string"), conventions).values), conventions).drop_null()
    for usual in (Kind("float"), Kind("timestamp")):
        is_read = flags(convert(text, usual, _lenient(conventions)).values.is_valid())
        if 2 * is_read.sum() > len(text):
            return infer_type(text.filter(is_read), _lenient(conventions))
    return "string"


def has_values(batch: RawBatch, name: str) -> bool:
    """Returns False also for nothing but `NA`, which says nothing of the type."""
    cells, conventions = whole(batch.cells[name]), batch.conventions.of(name)
    if cells.type == pa.string():
        return filled_text(cells, conventions).null_count < len(cells)
    return bool(is_present(cells, conventions).any())


def common_type(types: Iterable[TypeName]) -> TypeName:
    """Returns the type that reads what each of these does."""
    distinct = set(types)
    if distinct == {"int", "float"}:
        return "float"
    if len(distinct) == 1:
        return distinct.pop()
    return "bytes" if "bytes" in distinct else "string"


def _lenient(conventions: Conventions) -> Conventions:
    return replace(conventions, time_format=conventions.time_format or times.DAY_FIRST)


def _reads(cells: pa.Array, type: TypeName, conventions: Conventions) -> bool:
    return not convert(cells, Kind(type), conventions).bad


def _single_type(cells: pa.Array, conventions: Conventions) -> TypeName:
    type = cells.type
    if pa.types.is_boolean(type):
        return "bool"
    if typed.is_time(type):
        return "timestamp"
    if pa.types.is_integer(type) or (pa.types.is_decimal(type) and type.scale <= 0):
        return "int" if _reads(cells, "int", conventions) else "string"
    if pa.types.is_floating(type) or pa.types.is_decimal(type) or pa.types.is_duration(type):
        return "float"
    text = convert(cells, Kind("string"), conventions)
    if text.bad:
        return "bytes"
    filled = filled_text(plain(text.values), conventions).drop_null().unique()
    return _type_of_text(filled, conventions) if len(filled) else "string"


def _type_of_text(cells: pa.Array, conventions: Conventions) -> TypeName:
    if pc.all(pc.is_in(pc.ascii_lower(cells), pa.array(_CLEAR_BOOLEANS))).as_py():
        return "bool"
    if _reads(cells[:_CELLS_AT_A_GLANCE], "float", conventions) and _reads(cells, "float", conventions):
        return _type_of_numbers(cells, conventions)
    if not pc.match_substring_regex(cells[:1], r"\d\D+\d").true_count:  # Most text is told from a time at a glance.
        return "string"
    has_numbers = convert(cells, Kind("float"), conventions).values.null_count < len(cells)
    # A year in doubt is a time all the same, whose reject then names the option.
    in_any_century = replace(conventions, century_from=conventions.century_from or times.POSIX_CENTURY)
    return "timestamp" if not has_numbers and _reads(cells, "timestamp", in_any_century) else "string"


def _type_of_numbers(cells: pa.Array, conventions: Conventions) -> TypeName:
    amounts = split_amounts(cells)
    if amounts.is_percent.any() or amounts.currencies.null_count < len(cells):
        return "float" if len(amounts.currencies.drop_null().unique()) <= 1 else "string"
    if pc.any(pc.match_substring_regex(cells, _CODE)).as_py():
        return "string"
    if _reads(cells, "int", conventions):
        return "int"
    return "string" if pc.all(pc.match_substring_regex(cells, r"^-?\d+$")).as_py() else "float"
