"""Reads columns of text by their file's conventions, and says why a cell can't be read."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values import text_cells, times
from featmill.values.amounts import split_amounts
from featmill.values.arrays import flags, null_where
from featmill.values.conventions import Conventions
from featmill.values.kinds import TypeName

Bad = dict[str, np.ndarray]

OTHER_MARK = "not a number with {!r} as its decimal mark (see `input.decimal`)"
OTHER_UNIT = "a count that doesn't fit the column's unit of time (`input.time_format` can name the unit)"
_EITHER_ORDER = "a date with the day or the month first (set `input.time_format` to day_first or month_first)"
_EITHER_CENTURY = "a year of two digits that may be in either century (set `input.century_from`, such as 1930)"
_OTHER_SIGN = "has another sign than the column's {!r}, so it is no amount of the same kind"
_NEW_SIGN = "has a currency sign, which the column's first rows lack (name it in `input.currency`)"
_NOT_AVAILABLE = ("", "na", "n/a", "#n/a", "nan", "null")


def marking(reason: str, mask: np.ndarray) -> Bad:
    return {reason: mask} if mask.any() else {}


def lost(before: pa.Array, after: pa.Array) -> np.ndarray:
    """Returns which cells had a value and have none now."""
    if after.null_count == before.null_count:
        return np.zeros(len(before), bool)
    return flags(pc.and_(after.is_null(), before.is_valid()))


def cleaned(cells: pa.Array, conventions: Conventions) -> pa.Array:
    """Returns the cells trimmed, with nulls for those that mean "missing"."""
    if conventions.trim and pa.types.is_string(cells.type):
        cells = pc.utf8_trim(cells, " \t\u00a0")
    markers = conventions.missing + (("",) if conventions.empty_is_missing else ())
    return null_where(cells, pc.is_in(cells, pa.array(markers, cells.type))) if markers else cells


def filled_text(cells: pa.Array, conventions: Conventions) -> pa.Array:
    """Returns text without its outer spaces, and null where it would be missing in a number, bool or time column."""
    cells = pc.utf8_trim_whitespace(cleaned(cells, conventions))
    return null_where(cells, pc.is_in(pc.ascii_lower(cells), pa.array(_NOT_AVAILABLE)))


def parse_text(cells: pa.Array, type: TypeName, conventions: Conventions) -> tuple[pa.Array, Bad]:
    """Returns the values of `filled_text`, null where unreadable, and the reasons for those that an option explains."""
    if type == "bool":
        return text_cells.parse_booleans(cells), {}
    if type == "timestamp":
        seconds = times.parse_times(cells, conventions)
        unread = lost(cells, seconds)
        return seconds, _why_no_time(null_where(cells, ~unread), conventions) if unread.any() else {}
    return _parse_numbers(cells, type, conventions)


def _parse_numbers(cells: pa.Array, type: TypeName, conventions: Conventions) -> tuple[pa.Array, Bad]:
    amounts = split_amounts(cells)
    parse = text_cells.parse_integers if type == "int" else text_cells.parse_floats
    values, bad = parse(amounts.plain(conventions.decimal, conventions.grouped)), {}
    if (unread := lost(cells, values)).any():
        marked = text_cells.has_other_mark(null_where(amounts.numbers, ~unread), conventions.decimal)
        bad = marking(OTHER_MARK.format(conventions.decimal), marked)
    if conventions.currency is None:
        return values, bad
    foreign = flags(pc.not_equal(amounts.currencies, conventions.currency))
    if conventions.currency:
        foreign = foreign | amounts.is_percent
    reason = _OTHER_SIGN.format(conventions.currency) if conventions.currency else _NEW_SIGN
    return null_where(values, foreign), bad | marking(reason, foreign & ~unread)


def _why_no_time(cells: pa.Array, conventions: Conventions) -> Bad:
    bad = marking(_EITHER_ORDER, times.order_signs(cells)[None] & (conventions.time_format is None))
    in_a_century = times.parse_times(cells, replace(conventions, century_from=times.POSIX_CENTURY))
    bad |= marking(_EITHER_CENTURY, flags(in_a_century.is_valid()))
    if conventions.time_format is None or conventions.time_format in times.KEYWORDS:
        bad |= marking(OTHER_UNIT, flags(text_cells.parse_floats(cells).is_valid()))
    return bad
