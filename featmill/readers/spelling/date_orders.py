"""Finds for each column of dates such as 03/04/2020 whether the day or the month comes first."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from featmill.values.times import DAY_FIRST, DOTTED, MONTH_FIRST, order_signs

DATE_START = r"^(\d\d?[-/.] ?\d\d?[-/.] ?\d+)"
# More dates than slips of the hand explain.
_MANY = 10


@dataclass
class Dates:
    """How many cells have each date, by what `order_signs` says of it."""

    by_sign: defaultdict[str | None, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    @classmethod
    def pooled(cls, columns: Iterable["Dates"]) -> "Dates":
        """Returns the dates of all these columns that tell their order."""
        together = cls()
        for dates in columns:
            for order in (DAY_FIRST, MONTH_FIRST):
                together.by_sign[order] += dates.by_sign[order]
        return together

    def see(self, text: pa.Array) -> None:
        counted = pc.value_counts(pc.extract_regex(text, DATE_START.replace("(", "(?P<date>")).flatten()[0].drop_null())
        dates, counts = counted.field("values"), counted.field("counts")
        for sign, mask in order_signs(dates).items():
            cells = zip(dates.filter(mask).to_pylist(), counts.filter(mask).to_pylist(), strict=True)
            self.by_sign[sign].update(dict(cells))

    @property
    def tells(self) -> bool:
        return bool(self.by_sign[DAY_FIRST] or self.by_sign[MONTH_FIRST])

    def in_doubt(self, witnesses: "Dates") -> Counter[str]:
        """Returns the dates that depend on the order. Those with dots do only once some date has the month first."""
        return self.by_sign[None] + (self.by_sign[DOTTED] if witnesses.by_sign[MONTH_FIRST] else Counter())

    def order(self, witnesses: "Dates", earlier: str | None) -> str | None:
        """Returns the order that nearly all of `witnesses` show, unless they are a few among the dates in doubt."""
        order, rival = sorted((DAY_FIRST, MONTH_FIRST), key=lambda order: -witnesses.by_sign[order].total())
        telling, in_doubt = witnesses.by_sign[order], self.in_doubt(witnesses)
        if not telling or 20 * witnesses.by_sign[rival].total() > telling.total():
            return None
        if earlier and order != earlier:
            return order if len(telling) >= _MANY or not (in_doubt or self.by_sign[DOTTED]) else None
        # In a month's first thirteen days, one date tells for eleven that don't.
        is_a_run = 12 * len(telling) > len(in_doubt) and 20 * telling.total() >= in_doubt.total()
        return order if earlier or is_a_run or 4 * len(telling) >= len(in_doubt) else None
