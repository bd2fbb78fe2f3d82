"""What ranges tell each other of the keys that they share."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values.arrays import whole
from featmill.windows.entries import IS_EVENT, ORDER, Entries, key_names
from featmill.windows.ordering import codes_of
from featmill.windows.placement import Placement
from featmill.windows.resolved import ResolvedColumn
from featmill.windows.totals import Elsewhere, Terms


@dataclass(frozen=True, eq=False)
class Carry:
    """What one range tells the survey, or learns from it.

    Attributes:
        index: the range's.
        borders: those at which it starts and ends.
        events: entries of a few real events, which stand for all in choices such as `last: 10` and `min`.
        totals: the key, `column`, `series`, `position` and `total` of exact sums over all the events.
    """

    index: int
    borders: np.ndarray
    events: pa.Table
    totals: pa.Table

    def added_to(self, table: pa.Table) -> pa.Table:
        """Returns a range's entries, followed by the carried events that it lacks."""
        at_hand = pc.filter(table[ORDER], pc.and_(table[IS_EVENT], pc.is_in(table[ORDER], whole(self.events[ORDER]))))
        return pa.concat_tables([table, self.events.filter(pc.invert(pc.is_in(self.events[ORDER], whole(at_hand))))])

    def key_codes(self, entries: Entries) -> tuple[np.ndarray, np.ndarray]:
        """Returns codes for the keys of the entries, and for those of `totals`."""
        keys = zip(entries.keys, self.totals.select(key_names(self.totals)).columns, strict=True)
        both = [pa.concat_arrays([ours, whole(theirs)]) for ours, theirs in keys]
        codes = codes_of(both, len(entries) + self.totals.num_rows)
        return codes[: len(entries)], codes[len(entries) :]

    def elsewhere(self, column: ResolvedColumn, entries: Entries, events: np.ndarray, codes: np.ndarray) -> Elsewhere:
        """Returns a column's totals, given the entries that are its `events` and the `codes` of the totals' keys."""
        totals: Terms = {}
        for code, row in zip(codes, self.totals.to_pylist(), strict=True):  # A few limbs, of a key at each end.
            if row["column"] == column.name:
                term = row["series"], row["position"]
                totals.setdefault(term, np.zeros(len(entries) + len(codes), np.int64))[code] += row["total"]
        if not totals:
            return Elsewhere()
        first, last = Placement(entries, self.borders).spanned(column)
        here = min(self.index, 1)
        return Elsewhere(totals, ((first <= here) & (here <= last))[events])
