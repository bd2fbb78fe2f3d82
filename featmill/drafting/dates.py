"""Finds times that need an option to be read, and chooses the parts of a time that a network gets."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.drafting.draft import Entry
from featmill.drafting.profiles import Profile, is_nearly_all, name_words, share_matching
from featmill.drafting.samples import Sample
from featmill.errors import listing
from featmill.values.arrays import flags
from featmill.values.convert import Conventions, convert, filled_text
from featmill.values.kinds import Kind

_DAY = 86_400
_TIME_WORDS = {"t", "time", "timestamp", "ts", "date", "datetime", "epoch", "at", "created", "updated", "modified"}
_UNIT_WORDS = {"s", "sec", "seconds", "ms", "millis", "us", "micros", "ns", "nanos", "utc", "unix"}
_EPOCH_SECONDS = (3e8, 4e9)  # 1979 to 2096.
_TICKS = {"epoch": 1, "epoch_ms": 10**3, "epoch_us": 10**6, "epoch_ns": 10**9}
_DIGIT_PATTERNS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_YEARS = (-2_208_988_800, 4_133_980_800)  # 1900 to 2100.
# With no `century_from`, 35 is the last year of this century that two digits can mean. This changes no such year.
_CENTURY_FROM = 1936
_FIRST_CELLS = 8
_THREE_PARTS = re.compile(r"\s*\w+[-/. ]\w+[-/., ]+\d")
_MAY_HAVE_SHORT_YEAR = r"^\s*\w{1,9}[-/. ]\w{1,9}[-/., ]+(3[6-9]|[45]\d|6[0-8])($|[ T,])"
# Ids that no real value has.
_MISSING_PART = {"hour": 24, "weekday": 7, "month": 0}


def century(sample: Sample) -> Entry | None:
    """`century_from`, if a column of dates has years of two digits that can't be read without it."""
    for name, parts in sample.columns.items():
        for part in parts:
            if not _may_be_dates(part.values) or not share_matching(part.values, _MAY_HAVE_SHORT_YEAR):
                continue
            cells = filled_text(part.values, part.conventions).drop_null().unique()
            conventions = replace(part.conventions, time_format=part.conventions.time_format or "day_first")
            reasons = convert(cells, Kind("timestamp"), conventions).bad
            if any("century_from" in reason for reason in reasons):
                note = f"so the years 36 to 99 in {listing([name])} are 1936 to 1999, and 00 to 35 are 2000 to 2035"
                return Entry("century_from", _CENTURY_FROM, note, guessed=True)
    return None


def _may_be_dates(cells: pa.Array) -> bool:
    """Tells most other columns from dates by their first cells, which is quick."""
    if cells.type != pa.string():
        return False
    return any(_THREE_PARTS.match(cell) for cell in cells.drop_null()[:_FIRST_CELLS].to_pylist())


def numbers_as_times(profiles: list[Profile]) -> tuple[list[Profile], dict[str, str]]:
    """The profiles, with times in place of numbers that are named and sized as times; and the formats to state.

    The unit of a count since 1970 is left for the build to find, since it then rejects a cell in another unit.
    """
    result, formats = [], {}
    for profile in profiles:
        time_format = _time_format(profile)
        if time_format and time_format not in _TICKS:
            formats[profile.name] = time_format
        result.append(_as_time(profile, time_format) if time_format else profile)
    return result, formats


def _time_format(profile: Profile) -> str | None:
    if profile.kind not in (Kind("int"), Kind("float")) or not len(profile.present):
        return None
    words = [word for word in name_words(profile.name) if word not in _UNIT_WORDS]
    if not _TIME_WORDS.intersection(words[-1:]) and words[:1] != ["date"]:
        return None
    if profile.kind == Kind("int") and (pattern := _DIGIT_PATTERNS.get(len(str(int(np.median(profile.numbers)))))):
        seconds = _as_time(profile, pattern).numbers
        if is_nearly_all(((seconds >= _YEARS[0]) & (seconds < _YEARS[1])).sum(), len(profile.present)):
            return pattern
    low, high = _EPOCH_SECONDS
    fitting = {
        unit: ((profile.numbers / ticks > low) & (profile.numbers / ticks < high)).sum()
        for unit, ticks in _TICKS.items()
    }
    unit = max(fitting, key=fitting.__getitem__)
    are_times = is_nearly_all(sum(fitting.values()), len(profile.present))
    return unit if are_times and 2 * fitting[unit] > len(profile.present) else None


def _as_time(profile: Profile, time_format: str) -> Profile:
    cells = profile.values if time_format in _TICKS else pc.cast(profile.values, pa.string())
    converted = convert(
        cells, Kind("timestamp"), Conventions(time_format=time_format, checks_unit=time_format in _TICKS)
    )
    lost = np.flatnonzero(flags(converted.values.is_null()) & flags(profile.values.is_valid()))
    unreadable, fault = np.union1d(profile.unreadable_rows, lost), profile.fault or next(iter(converted.bad), "")
    return replace(profile, kind=Kind("timestamp"), values=converted.values, unreadable_rows=unreadable, fault=fault)


def time_span(profile: Profile) -> str:
    days = np.array([profile.numbers.min(), profile.numbers.max()], "M8[s]").astype("M8[D]")
    return f"{days[0]} to {days[1]}"


def date_parts(profile: Profile, may_lack: bool, can_fit: bool) -> Iterator[tuple[str, list[Any]]]:
    """The name and the steps of each part that varies: small ids, and a scaled year.

    Where the times lie within one hour, no part does, and the time itself is scaled.
    """
    seconds = profile.numbers.astype(np.int64)
    months = seconds.astype("M8[s]").astype("M8[M]").astype(np.int64)
    parts = {"hour": seconds % _DAY // 3600, "weekday": seconds // _DAY % 7, "month": months % 12, "year": months // 12}
    varying = [part for part, values in parts.items() if np.ptp(values)]
    scaling: list[Any] = ["zscore", *[{"fill": 0}] * may_lack]
    for part in varying:
        if part != "year":
            yield part, [{"date_part": part}, *[{"fill": _MISSING_PART[part]}] * may_lack]
        elif can_fit:
            yield part, [{"date_part": part}, *scaling]
    if not varying and can_fit and np.ptp(seconds):
        yield "scaled", scaling
