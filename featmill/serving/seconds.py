"""Tells the numbers that can't be seconds since 1970, which is how a tensor holds a time."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from featmill.values.conventions import Conventions
from featmill.values.time_counts import DAY, EXCEL, SECONDS, TICKS_IN_SECOND

# A NumPy array or a tensor of int64: only operators that both have are used.
Counts: TypeAlias = Any

_HOUR = 3600
_YEAR_1, _YEAR_9999, _YEAR_10000 = -62_135_596_800, 253_370_764_800, 253_402_300_800
_YEAR_2286 = 10**10
_SPREADSHEET_DAYS = 10**5


class _Range(NamedTuple):
    """Counts that are taken for something other than seconds, but for the multiples of `spared`."""

    low: int
    high: int
    spared: int = _YEAR_10000


# The year 9999 is left out, as it often stands for "never".
_FINER_UNITS = [_Range(_YEAR_2286, _YEAR_9999), _Range(_YEAR_1 + DAY, -_YEAR_2286)]
_DATES_IN_DIGITS = _Range(1900_01_01, 2101_01_01, DAY)


def are_not_seconds(counts: Counts, conventions: Sequence[Conventions]) -> Counts:
    """Returns which counts are beyond the calendar, or look like the numbers that the input files had for times."""
    return _outside_or_in(counts, [found for of_file in conventions for found in _raw_ranges(of_file)])


def may_be_raw(counts: np.ndarray) -> np.ndarray:
    """Returns which counts look like milliseconds or like 20240310, whatever the input files had."""
    return _outside_or_in(counts, [*_FINER_UNITS, _DATES_IN_DIGITS])


def _outside_or_in(counts: Counts, ranges: Sequence[_Range]) -> Counts:
    wrong = (counts < _YEAR_1) | (counts >= _YEAR_10000)
    for low, high, spared in dict.fromkeys(ranges):
        wrong |= (counts >= low) & (counts < high) & (counts % spared != 0)
    return wrong


def _raw_ranges(conventions: Conventions) -> list[_Range]:
    """Returns where the numbers lie that the file's format has for times."""
    time_format, digits = conventions.time_format or "", 0
    if time_format == EXCEL:
        return [_Range(1, _SPREADSHEET_DAYS, DAY)]
    if re.fullmatch(r"(%[YymdjHMS])+", time_format):
        digits = len(date(2000, 1, 1).strftime(time_format))
    if TICKS_IN_SECOND.get(time_format, 1) > 1 or digits > 10:
        return _FINER_UNITS
    if digits > 8:
        return [_Range(1900 * 10 ** (digits - 4), 2101 * 10 ** (digits - 4), _HOUR)]
    if digits:
        return [_Range(-(10**8), 10**8, DAY)]
    return _FINER_UNITS if time_format == SECONDS and conventions.checks_unit else []


def telling_seconds(conventions: Conventions) -> Conventions:
    """Returns conventions that don't read 1710055800 as milliseconds, which leaves it to be taken for seconds."""
    is_finer = TICKS_IN_SECOND.get(conventions.time_format or "", 1) > 1
    return replace(conventions, checks_unit=True) if is_finer else conventions
