"""Infers the type and the shape of a column from a sample of its cells."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values.arrays import is_list, list_lengths, plain, whole
from featmill.values.convert import Conventions, convert, filled_text
from featmill.values.kinds import Kind, TypeName
from featmill.values.loose import JSON_TEXT

_CLEAR_BOOLEANS = ("true", "false", "yes", "no")
# A leading zero, or more digits than an integer holds.
_CODE = r"^(0\d+|0\d+[^\d].*|\+?\d{20,})$"


def infer_kind(cells: pa.Array | pa.ChunkedArray, conventions: Conventions) -> Kind | None:
    """The narrowest kind that reads every cell. A list has a fixed length where all of several have the same.

    None where no kind does: for records, and for cells that are lists in some rows only.
    """
    cells, shape = plain(whole(cells)), []
    while is_list(cells) and not pa.types.is_map(cells.type):
        lengths = np.unique(list_lengths(cells.drop_null()))
        is_fixed = len(lengths) == 1 and lengths[0] > 1 and len(cells) - cells.null_count > 1
        shape.append(int(lengths[0]) if is_fixed else None)
        cells = plain(cells.flatten())
    if pa.types.is_nested(cells.type) or cells.type == JSON_TEXT:
        return None
    return Kind(_single_type(cells, conventions), tuple(shape))


def infer_type(cells: pa.Array | pa.ChunkedArray, conventions: Conventions) -> TypeName:
    """The type of `infer_kind`. Codes with leading zeros stay text."""
    kind = infer_kind(cells, conventions)
    return kind.type if kind else "string"


def _reads(cells: pa.Array, type: TypeName, conventions: Conventions) -> bool:
    return not convert(cells, Kind(type), conventions).bad


def _single_type(cells: pa.Array, conventions: Conventions) -> TypeName:
    type = cells.type
    if pa.types.is_boolean(type):
        return "bool"
    if pa.types.is_timestamp(type) or pa.types.is_date(type):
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
    if _reads(cells, "float", conventions):
        if pc.any(pc.match_substring_regex(cells, _CODE)).as_py():
            return "string"
        if _reads(cells, "int", conventions):
            return "int"
        return "string" if pc.all(pc.match_substring_regex(cells, r"^-?\d+$")).as_py() else "float"
    if not re.search(r"\d\D+\d", cells[0].as_py()):  # Most text is told from a time at a glance.
        return "string"
    has_numbers = convert(cells, Kind("float"), conventions).values.null_count < len(cells)
    return "timestamp" if not has_numbers and _reads(cells, "timestamp", conventions) else "string"
