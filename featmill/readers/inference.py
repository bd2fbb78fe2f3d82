"""Infers the type of a column from a sample of its cells."""

import pyarrow as pa
import pyarrow.compute as pc

from featmill.values.convert import Conventions, convert
from featmill.values.kinds import Kind, TypeName

_CANDIDATES: tuple[TypeName, ...] = ("int", "float")


def infer_type(cells: pa.ChunkedArray, conventions: Conventions) -> TypeName:
    """The narrowest type that reads every cell. Codes with leading zeros stay text."""
    if pa.types.is_string(cells.type) and pc.any(pc.match_substring_regex(cells, r"^\s*0\d")).as_py():
        return "string"
    for type in _CANDIDATES:
        converted = convert(cells, Kind(type), conventions)
        if not converted.bad and converted.values.null_count < len(cells):
            return type
    return "string"
