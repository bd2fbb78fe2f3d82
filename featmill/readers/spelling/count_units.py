"""Finds what a column's numbers mean as times: dates in digits, or counts in some unit."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values import times
from featmill.values.arrays import numbers
from featmill.values.text_cells import parse_floats
from featmill.values.time_counts import EXCEL, SECONDS, TICKS_IN_SECOND, USUAL_SECONDS, is_usual

_DATES_IN_DIGITS = {8: times.COMPACT, 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_PERHAPS_DATES = {4: "%Y", 6: "%Y%m", 10: "%Y%m%d%H"}
_YEARS_1900_TO_2100 = (-2_208_988_800, 4_133_980_800)
_LAST_DAY = (253_402_214_400, 253_402_300_800)  # 9999-12-31, which stands for "never" in any unit.
_BEYOND_EVERY_UNIT = USUAL_SECONDS[1] * 10**9
# Seconds have ten digits too, and a few of them show that they are no dates.
_CELLS_TO_TRY = 1000
_SMALL, _BETWEEN = "small", "between"


class Counts:
    """The distinct cells of a column of times that are numbers."""

    def __init__(self, distinct: pa.Array) -> None:
        self._text = distinct
        self._values = numbers(parse_floats(pc.replace_substring(distinct, ",", ".")).drop_null()).clip(-1e20, 1e20)

    @property
    def are_most(self) -> bool:
        return 2 * len(self._values) > len(self._text)

    def date_pattern(self) -> str | None:
        """Returns the pattern of numbers such as 20200325, which can only be dates."""
        pattern = _DATES_IN_DIGITS.get(self._digits())
        return pattern if pattern and self._share_of_dates(pattern) > 0.5 else None

    def rival_of_seconds(self) -> str | None:
        """Returns the format that fits numbers such as 43915 or 2020 as well as seconds since 1970 do."""
        if self._values.min() >= 20_000 and self._values.max() < 60_000:
            return EXCEL
        pattern = _PERHAPS_DATES.get(self._digits())
        may_fit = pattern and not times.parse_by_pattern(self._text[:_CELLS_TO_TRY], pattern).null_count
        return pattern if pattern and may_fit and self._share_of_dates(pattern) == 1 else None

    def votes(self) -> Counter[str]:
        """Returns how many are usual times in each unit, and how many are too small for any or lie between two."""
        counts = self._values[(np.abs(self._values) > 1) & (np.abs(self._values) < _BEYOND_EVERY_UNIT)]
        for ticks in TICKS_IN_SECOND.values():
            counts = counts[(counts < _LAST_DAY[0] * ticks) | (counts > _LAST_DAY[1] * ticks)]
        votes = Counter({unit: int(is_usual(counts, unit).sum()) for unit in TICKS_IN_SECOND})
        votes[_SMALL] = int((np.abs(counts) < USUAL_SECONDS[0]).sum())
        votes[_BETWEEN] = len(counts) - votes.total()
        return +votes

    def run_through_1970(self, unit: str) -> bool:
        """Returns whether so many lie round 1970, as births may, that those like a coarser unit's are no slips."""
        near = self._values[np.abs(self._values) < USUAL_SECONDS[0] * TICKS_IN_SECOND[unit]]
        suspects = sum(is_usual(near, other).sum() for other in TICKS_IN_SECOND)
        others = np.count_nonzero(np.abs(near) >= USUAL_SECONDS[0]) - suspects
        return bool(others >= max(1, 10 * suspects, len(self._values) / 100))

    def _digits(self) -> int:
        return len(str(int(np.quantile(np.abs(self._values), 0.5, method="lower"))))

    def _share_of_dates(self, pattern: str) -> float:
        seconds = numbers(times.parse_by_pattern(self._text, pattern).drop_null())
        is_likely = (seconds >= _YEARS_1900_TO_2100[0]) & (seconds < _YEARS_1900_TO_2100[1])
        return np.count_nonzero(is_likely) / len(self._text)


def clear_unit(votes: Counter[str]) -> str | None:
    """Returns the unit that three in four of the usual counts have, unless more counts than those tell no unit."""
    unit = max(TICKS_IN_SECOND, key=votes.__getitem__)
    untelling = votes[_BETWEEN] + (votes[_SMALL] if unit != SECONDS else 0)
    is_clear = 4 * votes[unit] >= 3 * sum(map(votes.__getitem__, TICKS_IN_SECOND)) and votes[unit] >= max(1, untelling)
    return unit if is_clear else None


def are_small(votes: Counter[str]) -> bool:
    """Returns whether nearly all counts are of the first years after 1970, which only seconds are taken for."""
    return 20 * (votes.total() - votes[_SMALL] - votes[SECONDS]) <= votes[_SMALL]
