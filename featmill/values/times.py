"""Reads columns of text and numbers as seconds since 1970. A cell that can't be read gives a null.

Every spelling is a regular expression whose named groups are the parts of a time. Arrow's own `strptime` is not used:
it reads 30 February as a day in March.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import show
from featmill.values.arrays import flags, null_where, numbers
from featmill.values.conventions import Conventions
from featmill.values.text_cells import cast_if_clean, parse_floats, parse_integers, plain_numbers
from featmill.values.time_counts import (
    COUNTS,
    DAY,
    SECONDS,
    count_nanoseconds,
    count_seconds,
    in_calendar,
    ticks_in_second,
)

DAY_FIRST, MONTH_FIRST, COMPACT = "day_first", "month_first", "%Y%m%d"
DOTTED = "dotted"
KEYWORDS = (DAY_FIRST, MONTH_FIRST, *COUNTS)
# Without `century_from`, two digits are a year from 1969 on, as in POSIX, but a later one than 2035 may be a birth's.
POSIX_CENTURY, _LAST_LIKELY_YEAR = 1969, 2035
_CELLS_TO_TRY = 1000

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_MONTH_NAME = (
    r"(?P<name>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?"
_HALF = r"(?P<half>[ap])\.?m\.?"
_ZONE = r"(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
_FRACTION = r"(?P<fraction>\d+)"
_CLOCK = rf"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,]{_FRACTION})?)?\s*(?:{_HALF})?\s*{_ZONE}"
_AND_CLOCK = rf"(?:(?:[t:_]|,?\s+(?:at\s+)?){_CLOCK})?"
_ANY_YEAR = r"(?P<year>\d{4}|\d\d)"
_NTH = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
# Two digits for the year are not read between dashes, where the year may as well be the first of the three.
_EITHER_ORDER = (
    rf"(?P<former>\d\d?)(?P<mark>[/.]) ?(?P<latter>\d\d?)[/.] ?{_ANY_YEAR}{_AND_CLOCK}",
    rf"(?P<former>\d\d?)(?P<mark>-)(?P<latter>\d\d?)-(?P<year>\d{{4}}){_AND_CLOCK}",
)
_USUAL = (
    rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_AND_CLOCK}",
    *_EITHER_ORDER,
    rf"(?:{_WEEKDAY},?\s+)?{_NTH}[-/ ]?{_MONTH_NAME}[-/, ]*{_ANY_YEAR}{_AND_CLOCK}",
    rf"(?:{_WEEKDAY},?\s+)?{_MONTH_NAME}[-/ ]+{_NTH}[-/, ]+{_ANY_YEAR}{_AND_CLOCK}",
    rf"{_WEEKDAY}\s+{_MONTH_NAME}\s+{_NTH}\s+{_CLOCK}\s+(?P<year>\d{{4}})",
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH_NAME}[-/ ]{_NTH}{_AND_CLOCK}",
    rf"(?P<year>\d{{4}})(?P<month>\d\d)(?P<day>\d\d)t"
    rf"(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)(?:\.{_FRACTION})?{_ZONE}",
)
_DIRECTIVES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<year>\d\d)",
    "m": r"(?P<month>\d\d?)",
    "d": r"(?P<day>\d\d?)",
    "j": r"(?P<day_of_year>\d{1,3})",
    "H": r"(?P<hour>\d\d?)",
    "I": r"(?P<hour>\d\d?)",
    "M": r"(?P<minute>\d\d?)",
    "S": r"(?P<second>\d\d?)",
    "f": _FRACTION,
    "p": _HALF,
    "z": _ZONE,
    "Z": "(?:utc|gmt)",
    "b": _MONTH_NAME,
    "B": _MONTH_NAME,
    "a": _WEEKDAY,
    "A": _WEEKDAY,
    "%": "%",
}


def expression_of(pattern: str) -> str:
    """A `strptime` pattern as a regular expression. Raises `ValueError` if it can't tell a time."""

    def translate(found: re.Match[str]) -> str:
        if found[1] is None:
            return r"\s+" if found[0].isspace() else re.escape(found[0].lower())
        if found[1] not in _DIRECTIVES:
            raise ValueError(f"{show(found[0])} is not one of {' '.join('%' + one for one in _DIRECTIVES)}.")
        return _DIRECTIVES[found[1]]

    expression = re.sub(r"%(.?)|\s+|[^%\s]", translate, pattern.strip())
    if re.search(r"%[YymdHIMS]%[YymdHIMS]", pattern):  # With nothing between them, parts must have all their digits.
        expression = expression.replace(r"\d\d?", r"\d\d")
    parts = re.findall(r"\(\?P<(\w+)>", expression)
    if "year" not in parts or len(set(parts)) < len(parts):
        found = f"{show(pattern)} must have the year, and no part twice"
        raise ValueError(f'{found}. Give a pattern such as "%d/%m/%Y %H:%M", or one of: {", ".join(KEYWORDS)}.')
    if "%I" in pattern and "half" not in parts:
        raise ValueError("%I needs %p, to tell morning from afternoon. For a clock of 24 hours, write %H.")
    return expression


class _Parts:
    """The named groups of the cells that match an expression."""

    def __init__(self, cells: pa.Array, expression: str) -> None:
        found = pc.extract_regex(cells, f"^{expression}$")
        self.matched = flags(found.is_valid())
        self.groups = found.filter(self.matched)

    def has(self, name: str) -> bool:
        return self.groups.type.get_field_index(name) >= 0

    def text(self, name: str) -> pa.Array:
        return self.groups.field(name) if self.has(name) else pa.repeat("", len(self.groups))

    def spells(self, name: str, text: str) -> np.ndarray:
        return flags(pc.equal(self.text(name), text))

    def number(self, name: str, default: int = 0) -> np.ndarray:
        return numbers(null_where(self.text(name), self.spells(name, "")).cast(pa.int64()), default)


def _month_and_day(parts: _Parts, order: str | None) -> tuple[np.ndarray, np.ndarray]:
    """A month of 0 where the order is needed and not known."""
    if parts.has("name"):
        month = numbers(pc.index_in(parts.text("name"), pa.array(_MONTHS))).astype(np.int64) + 1
        return month, parts.number("day", 1)
    if not parts.has("former"):
        return parts.number("month", 1), parts.number("day", 1)
    former, latter = parts.number("former"), parts.number("latter")
    if order is not None:
        return (latter, former) if order == DAY_FIRST else (former, latter)
    day_leads = (former > 12) | (former == latter) | parts.spells("mark", ".")
    return np.where(day_leads, latter, former * (latter > 12)), np.where(day_leads, former, latter)


def _year(parts: _Parts, century_from: int | None) -> np.ndarray:
    """Returns 0 where two digits leave the century in doubt."""
    year, first = parts.number("year"), century_from or POSIX_CENTURY
    in_full = first + (year - first) % 100
    if century_from is None:
        in_full[in_full > _LAST_LIKELY_YEAR] = 0
    return np.where(numbers(pc.binary_length(parts.text("year"))) == 2, in_full, year)


def _seconds(parts: _Parts, conventions: Conventions) -> tuple[np.ndarray, np.ndarray]:
    """Returns the seconds, and whether the calendar and the clock have such a time."""
    year, order = _year(parts, conventions.century_from), order_of(conventions.time_format)
    month, day = _month_and_day(parts, order)
    months = 12 if parts.has("day_of_year") else 1
    day = parts.number("day_of_year") if parts.has("day_of_year") else day
    first, following = (
        ((year - 1970) * 12 + month - 1 + later).astype("M8[M]").astype("M8[D]").astype(np.int64)
        for later in (0, months)
    )
    hour, minute, second = parts.number("hour"), parts.number("minute"), parts.number("second")
    zone_hour, zone_minute = parts.number("zone_hour"), parts.number("zone_minute")
    has_half = ~parts.spells("half", "")
    exists = (year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    exists &= (hour < np.where(has_half, 13, 24)) & (minute < 60) & (second <= 60)
    exists &= (zone_hour < 24) & (zone_minute < 60)
    hour = np.where(has_half, hour % 12 + 12 * parts.spells("half", "p"), hour)
    zone = (zone_hour * 60 + zone_minute) * np.where(parts.spells("sign", "-"), -60, 60)
    return (first + day - 1) * DAY + hour * 3600 + minute * 60 + second - zone, exists


def _folded(cells: pa.Array) -> pa.Array:
    return pc.ascii_lower(pc.replace_substring_regex(cells, "[\u00a0\u202f]", " "))


def order_of(time_format: str | None) -> str | None:
    """Returns whether a format has the day or the month first, or None if it says nothing of that."""
    if time_format in (DAY_FIRST, MONTH_FIRST):
        return time_format
    found = re.match(r"%([dm])\W+%[dm]", time_format or "")
    return None if not found else DAY_FIRST if found[1] == "d" else MONTH_FIRST


def _matches(cells: pa.Array, expressions: list[str]) -> Iterator[tuple[np.ndarray, _Parts]]:
    """Yields for each expression the rows that it is the first to fit, and their parts."""
    cells, left = _folded(cells), np.arange(len(cells))
    for expression in expressions:
        parts = _Parts(cells.take(left), expression)
        if parts.matched.any():
            yield left[parts.matched], parts
            left = left[~parts.matched]
        if not len(left):
            break


def _parse(cells: pa.Array, expressions: list[str], conventions: Conventions) -> pa.Array:
    seconds, known = np.zeros(len(cells), np.int64), np.zeros(len(cells), bool)
    for rows, parts in _matches(cells, expressions):
        seconds[rows], known[rows] = _seconds(parts, conventions)
    return pa.array(seconds, mask=~known)


def _pattern(conventions: Conventions) -> str:
    return "" if conventions.time_format in (None, *KEYWORDS) else str(conventions.time_format)


def _expressions(pattern: str) -> list[str]:
    return [expression_of(pattern), *_USUAL] if pattern else list(_USUAL)


def _counts(cells: pa.Array, conventions: Conventions) -> tuple[pa.Array, pa.Array]:
    """Returns the cells as integers, which are exact, and as floats."""
    text = plain_numbers(cells, conventions.decimal, False)
    return parse_integers(text), parse_floats(text)


def parse_by_pattern(cells: pa.Array, pattern: str) -> pa.Array:
    return _parse(cells, [expression_of(pattern)], Conventions())


def parse_dates(cells: pa.Array, conventions: Conventions) -> pa.Array:
    """Returns the seconds by the pattern where there is one that fits, or else by the usual spellings."""
    return _parse(cells, _expressions(_pattern(conventions)), conventions)


def parse_times(cells: pa.Array, conventions: Conventions) -> pa.Array:
    """Returns the seconds of dates and of counts."""
    pattern = _pattern(conventions)
    if (quick := _cast_if_plain(cells, conventions)) is not None:
        return typed_seconds(quick) if pa.types.is_timestamp(quick.type) else count_seconds(quick, conventions)
    encoded = cells.dictionary_encode()
    seconds = parse_dates(encoded.dictionary, conventions)
    if seconds.null_count and not re.fullmatch(r"(%[YymdjHMS])+", pattern):  # Or a wrong date would be seconds.
        counted = (count_seconds(counts, conventions) for counts in _counts(encoded.dictionary, conventions))
        seconds = pc.coalesce(seconds, *counted)
    return seconds.take(encoded.indices)


def parse_nanoseconds(cells: pa.Array, conventions: Conventions) -> np.ndarray:
    """Returns the nanoseconds that `parse_times` rounds away."""
    if (quick := _cast_if_plain(cells, conventions)) is not None:
        is_typed = pa.types.is_timestamp(quick.type)
        return typed_nanoseconds(quick) if is_typed else numbers(count_nanoseconds(quick, conventions.time_format))
    counted = (count_nanoseconds(counts, conventions.time_format) for counts in _counts(cells, conventions))
    nanoseconds = numbers(pc.coalesce(*counted)).copy()
    for rows, parts in _matches(cells, _expressions(_pattern(conventions))):
        digits = pc.utf8_slice_codeunits(pc.ascii_rpad(parts.text("fraction"), 9, "0"), 0, 9)
        nanoseconds[rows] = numbers(digits.cast(pa.int64()))
    return nanoseconds


def _cast_if_plain(cells: pa.Array, conventions: Conventions) -> pa.Array | None:
    """Returns numbers or timestamps for a column of only plain counts or ISO 8601, which needs no expressions."""
    if _pattern(conventions):
        return None
    # A float is exact for whole seconds, but not for counts of a finer unit.
    may_be_floats = conventions.decimal == "." and conventions.time_format in (None, SECONDS)
    for type in [pa.int64(), pa.float64()][: 1 + may_be_floats]:
        may_fit = cast_if_clean(cells[:_CELLS_TO_TRY], type) is not None  # A cast is slow for each cell that fails.
        if may_fit and (counts := cast_if_clean(cells, type)) is not None:
            return counts
    if pc.all(pc.match_substring_regex(cells, r"^[12]\d{3}-\d\d-\d\d($|[T ]\d\d:)")).as_py():
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                return cells.cast(pa.timestamp("us", zone))
    return None


def typed_nanoseconds(times: pa.Array) -> np.ndarray:
    """Returns the nanoseconds that `typed_seconds` rounds away from Arrow's timestamps."""
    ticks = ticks_in_second(times.type)
    return numbers(times.cast(pa.int64())) % ticks * (10**9 // ticks)


def typed_seconds(times: pa.Array) -> pa.Array:
    """Arrow's dates and timestamps, rounded down."""
    if pa.types.is_date(times.type):
        times = times.cast(pa.timestamp("ms"))
    return in_calendar(times, numbers(times.cast(pa.int64())) // ticks_in_second(times.type))


def order_signs(cells: pa.Array) -> dict[str | None, np.ndarray]:
    """Returns the cells that need the day first, those that need the month first, and those that may be either.

    Of the last, those with dots are under `DOTTED`, and the rest under None.
    """
    former, latter = np.zeros((2, len(cells)), np.int64)
    is_dotted = np.zeros(len(cells), bool)
    for rows, parts in _matches(cells, list(_EITHER_ORDER)):
        former[rows], latter[rows] = parts.number("former"), parts.number("latter")
        is_dotted[rows] = parts.spells("mark", ".")
    is_either = (former <= 12) & (latter <= 12) & (former != latter)
    return {
        DAY_FIRST: (former > 12) & (former <= 31) & (latter <= 12),
        MONTH_FIRST: (latter > 12) & (latter <= 31) & (former <= 12),
        DOTTED: is_either & is_dotted,
        None: is_either & ~is_dotted,
    }
