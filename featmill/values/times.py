"""Reads columns of text and numbers as seconds since 1970. A cell that can't be read gives a null.

Every spelling is a regular expression whose named groups are the parts of a time. Arrow's own `strptime` is not used:
it reads 30 February as a day in March.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import show
from featmill.values.arrays import flags, null_where, numbers, with_gaps_of
from featmill.values.text_cells import parse_floats, parse_integers, plain_numbers

DAY_FIRST, MONTH_FIRST, EXCEL, COMPACT = "day_first", "month_first", "excel", "%Y%m%d"
TICKS_IN_SECOND = {"epoch": 1, "epoch_ms": 10**3, "epoch_us": 10**6, "epoch_ns": 10**9}
COUNTS = (*TICKS_IN_SECOND, EXCEL)
KEYWORDS = (DAY_FIRST, MONTH_FIRST, *COUNTS)

_DAY = 86_400
_YEARS_1_TO_9999 = (-62_135_596_800, 253_402_300_799)
_EXCEL_DAYS_TO_1970 = 25_569
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_MONTH_NAME = (
    r"(?P<name>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?"
_HALF = r"(?P<half>[ap])\.?m\.?"
_ZONE = r"(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
_CLOCK = rf"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,]\d+)?)?\s*(?:{_HALF})?\s*{_ZONE}"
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
    rf"(?P<year>\d{{4}})(?P<month>\d\d)(?P<day>\d\d)t(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)(?:\.\d+)?{_ZONE}",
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
    "f": r"\d+",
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


def _seconds(parts: _Parts, order: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The seconds, and whether the calendar and the clock have such a time."""
    year = parts.number("year")
    year = np.where(numbers(pc.binary_length(parts.text("year"))) == 2, 1969 + (year - 69) % 100, year)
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
    return (first + day - 1) * _DAY + hour * 3600 + minute * 60 + second - zone, exists


def _folded(cells: pa.Array) -> pa.Array:
    return pc.ascii_lower(pc.replace_substring_regex(cells, "[\u00a0\u202f]", " "))


def _order_of(time_format: str | None) -> str | None:
    if time_format in (DAY_FIRST, MONTH_FIRST):
        return time_format
    found = re.match(r"%([dm])\W+%[dm]", time_format or "")
    return None if not found else DAY_FIRST if found[1] == "d" else MONTH_FIRST


def _parse(cells: pa.Array, expressions: Iterable[str], order: str | None) -> pa.Array:
    """Each cell by the first expression that fits it."""
    cells = _folded(cells)
    seconds, known = np.zeros(len(cells), np.int64), np.zeros(len(cells), bool)
    left = np.arange(len(cells))
    for expression in expressions:
        parts = _Parts(cells.take(left), expression)
        if parts.matched.any():
            seconds[left[parts.matched]], known[left[parts.matched]] = _seconds(parts, order)
            left = left[~parts.matched]
        if not len(left):
            break
    return pa.array(seconds, mask=~known)


def parse_by_pattern(cells: pa.Array, pattern: str) -> pa.Array:
    return _parse(cells, [expression_of(pattern)], None)


def parse_times(cells: pa.Array, time_format: str | None, decimal: str = ".") -> pa.Array:
    """By the pattern where there is one that fits, or else by the usual spellings."""
    pattern = None if time_format in KEYWORDS else time_format
    if not pattern and (quick := _cast_if_iso(cells)) is not None:
        return quick
    encoded = cells.dictionary_encode()
    seconds = _parse(
        encoded.dictionary, [expression_of(pattern), *_USUAL] if pattern else _USUAL, _order_of(time_format)
    )
    if seconds.null_count and not re.fullmatch(r"(%[YymdjHMS])+", pattern or ""):  # Or a wrong date would be seconds.
        counts = plain_numbers(encoded.dictionary, decimal, False)
        if time_format not in COUNTS:  # Among dates, a small number is more likely a placeholder than a time in 1970.
            counts = null_where(counts, pc.invert(pc.match_substring_regex(counts, r"^\d{9}")))
        counted = (count_seconds(parse(counts), time_format) for parse in (parse_integers, parse_floats))
        seconds = pc.coalesce(seconds, *counted)
    return seconds.take(encoded.indices)


def _cast_if_iso(cells: pa.Array) -> pa.Array | None:
    """The quick way, for cells that `_USUAL` would read alike."""
    if pc.all(pc.match_substring_regex(cells, r"^[12]\d{3}-\d\d-\d\d($|[T ]\d\d:)")).as_py():
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                return typed_seconds(cells.cast(pa.timestamp("us", zone)))
    return None


def typed_seconds(times: pa.Array) -> pa.Array:
    """Arrow's dates and timestamps, rounded down."""
    if pa.types.is_date(times.type):
        times = times.cast(pa.timestamp("ms"))
    ticks = TICKS_IN_SECOND.get(f"epoch_{times.type.unit}", 1)
    return _in_calendar(times, numbers(times.cast(pa.int64())) // ticks)


def count_seconds(counts: pa.Array, time_format: str | None) -> pa.Array:
    """Numbers as times, in the unit that the format names: by default, seconds."""
    if pa.types.is_floating(counts.type):
        counts = null_where(counts, pc.is_inf(counts))
    if time_format == EXCEL:
        days = np.clip(numbers(counts).astype(np.float64), -1e9, 1e9) - _EXCEL_DAYS_TO_1970
        return _in_calendar(counts, np.round(days * _DAY, 3) // 1)
    return _in_calendar(counts, numbers(counts) // TICKS_IN_SECOND.get(time_format or "", 1))


def _in_calendar(source: pa.Array, seconds: np.ndarray) -> pa.Array:
    fits = (seconds >= _YEARS_1_TO_9999[0]) & (seconds <= _YEARS_1_TO_9999[1])
    return null_where(with_gaps_of(source, np.where(fits, seconds, 0).astype(np.int64)), ~fits)


def order_signs(cells: pa.Array) -> dict[str | None, np.ndarray]:
    """The cells that need the day first, those that need the month first, and under None those that may be either."""
    signs: dict[str | None, np.ndarray] = {key: np.zeros(len(cells), bool) for key in (DAY_FIRST, MONTH_FIRST, None)}
    tests: dict[str | None, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
        DAY_FIRST: lambda former, latter, _: (former > 12) & (former <= 31) & (latter <= 12),
        MONTH_FIRST: lambda former, latter, _: (latter > 12) & (latter <= 31) & (former <= 12),
        None: lambda former, latter, dotted: (former <= 12) & (latter <= 12) & (former != latter) & ~dotted,
    }
    for expression in _EITHER_ORDER:
        parts = _Parts(_folded(cells), expression)
        found = parts.number("former"), parts.number("latter"), parts.spells("mark", ".")
        for key, test in tests.items():
            signs[key][parts.matched] = test(*found)
    return signs
