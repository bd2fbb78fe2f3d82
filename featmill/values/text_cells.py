"""Reads columns of text as numbers and booleans. Each parser gives a null for a cell that it can't read."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values.arrays import bytes_and_offsets, flags, map_distinct, null_where
from featmill.values.literals import FALSE_WORDS, TRUE_WORDS, exact_integer

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_SHORT_INTEGER = r"^-?\d{1,18}$"
GROUP_SPACES = " '\u00a0\u2009\u202f\u2019"  # Between groups of three digits, none of these can be a decimal mark.


def _only(cells: pa.Array, pattern: str) -> pa.Array:
    return null_where(cells, pc.invert(pc.match_substring_regex(cells, pattern)))


def cast_if_clean(cells: pa.Array, arrow_type: pa.DataType) -> pa.Array | None:
    """The quick way for a column of nothing but plain numbers. None where any cell needs a closer look."""
    data, _ = bytes_and_offsets(cells)
    if len(data) and data.max() > ord("9") and np.any((data > ord("9")) & (data | 32 != ord("e"))):
        return None  # Arrow would read 0x1F as 31, and takes nan and inf for numbers.
    try:
        return cells.cast(arrow_type)
    except pa.ArrowInvalid:
        return None


def other_mark(decimal: str) -> str:
    return "," if decimal == "." else "."


def grouped_pattern(decimal: str, marks: str) -> str:
    """Numbers such as 1,234,567.5 and India's 12,34,567."""
    return rf"^[+-]?[1-9]\d{{0,2}}([{marks}]\d{{3}})*[{marks}]\d{{3}}([{decimal}]\d*)?$" + (
        r"|^[+-]?[1-9]\d?(,\d\d)+,\d{3}(\.\d*)?$" if "," in marks else ""
    )


def plain_numbers(cells: pa.Array, decimal: str, grouped: bool) -> pa.Array:
    """Returns numbers with a point, a plain minus and no marks between thousands.

    `1,234` counts as thousands only if `grouped`, while `1,234.5` and `1,234,567` always do.
    """
    if not pc.any(pc.match_substring_regex(cells, f"[{GROUP_SPACES},\u2212]")).as_py() and decimal == ".":
        return cells
    cells = pc.replace_substring(cells, "\u2212", "-")
    marks = GROUP_SPACES + other_mark(decimal)
    is_grouped = pc.match_substring_regex(cells, grouped_pattern(decimal, marks))
    if not grouped:
        is_grouped = pc.and_not(is_grouped, pc.match_substring_regex(cells, either_way(other_mark(decimal))))
    if pc.any(is_grouped).as_py():
        cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, f"[{marks}]", ""), cells)
    if decimal == ".":
        return cells
    # Before an exponent a point can't group thousands. That is how true numbers among text are spelled.
    return pc.replace_substring(null_where(cells, pc.match_substring_regex(cells, r"\.[^eE]*$")), decimal, ".")


def either_way(mark: str) -> str:
    """Returns the pattern of numbers such as 1,234, whose mark may be the decimal one or group thousands."""
    return rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"


def has_other_mark(cells: pa.Array, decimal: str) -> np.ndarray:
    """Which cells would be numbers if the decimal mark were the other one."""
    other = other_mark(decimal)
    is_number = parse_floats(plain_numbers(cells, other, True)).is_valid()
    return flags(pc.and_(is_number, pc.match_substring(cells, other)))


def parse_floats(cells: pa.Array) -> pa.Array:
    return _only(cells, _NUMBER).cast(pa.float64())


def parse_integers(cells: pa.Array) -> pa.Array:
    """Exact integers, also where they are written `260.0` or `1e+03`."""
    cells = _only(cells, _NUMBER)
    short = _only(pc.replace_substring_regex(cells, r"^\+|\.0*$", ""), _SHORT_INTEGER).cast(pa.int64())
    if short.null_count == cells.null_count:
        return short
    approximate = cells.cast(pa.float64())
    settled = pc.or_(short.is_valid(), pc.not_equal(approximate, pc.floor(approximate)))
    return pc.coalesce(short, map_distinct(null_where(cells, settled).dictionary_encode(), _exact_integers))


def _exact_integers(cells: pa.Array) -> pa.Array:
    return pa.array([cell and exact_integer(cell) for cell in cells.to_pylist()], pa.int64())


def parse_booleans(cells: pa.Array) -> pa.Array:
    position = pc.index_in(pc.ascii_lower(cells), pa.array(TRUE_WORDS + FALSE_WORDS))
    return pc.less(position, len(TRUE_WORDS))
