"""`sample`: thins classes of train."""

from typing import TYPE_CHECKING

import numpy as np

from featmill.columns.rows import Rows
from featmill.spec.model import mistakes_at
from featmill.spec.splits import Sample
from featmill.splitting.base import Key
from featmill.splitting.keys import distinct_literals, positions_in
from featmill.values.hashing import mix, seeded_key

if TYPE_CHECKING:
    from featmill.plan.planner import Planner


class Sampler:
    """A row whose class is missing, or is not among `classes`, is kept."""

    def __init__(self, sample: Sample, planner: "Planner") -> None:
        self.key = Key.of(planner, sample.by, ("sample", "by"))
        self.classes = list(sample.rates)
        self.rates = np.array([*sample.rates.values(), 1], np.float64)
        with mistakes_at(planner.spec, "sample", "rates"):
            self._values = distinct_literals(self.classes, self.key.source.kind.type)

    def classes_of(self, rows: Rows) -> np.ndarray:
        """Each row's index in `classes`, or -1."""
        return positions_in(self.key.values(rows), self._values)

    def rates_of(self, rows: Rows) -> np.ndarray:
        """Each row's chance to be kept, if it is in train."""
        return self.rates[self.classes_of(rows)]

    def keeps(self, rows: Rows) -> np.ndarray:
        """Each row draws once, so a higher rate keeps every row that a lower one kept."""
        draws = mix(rows.tickets() ^ seeded_key(rows.seed, "sample")) >> np.uint64(11)
        return draws * 2.0**-53 < self.rates_of(rows)
