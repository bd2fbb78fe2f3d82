"""`order_by` with `sizes`: the earliest rows go to the first split, and equal times stay together."""

from typing import TYPE_CHECKING, Any

import numpy as np

from featmill.columns.rows import Rows
from featmill.errors import counted, show
from featmill.spec.splits import Split
from featmill.splitting.base import Placed, RankedRule, time_key
from featmill.splitting.ranks import Ranks
from featmill.splitting.sizes import apportion, split_ends

if TYPE_CHECKING:
    from featmill.plan.planner import Planner


class ByTime(RankedRule):
    rebalancing_advice = "Order by a finer time, or give `cutoffs`."

    def __init__(self, split: Split, planner: "Planner") -> None:
        super().__init__(split, planner)
        self.keys = self.kept_together = [time_key(planner, split.order_by or "")]
        self.groups = []

    def sort_keys(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(len(rows), np.uint64), self.keys[0].ordinals(rows)

    def assign(self, ranks: Ranks, prepared: Any) -> Placed:
        """A tie goes where its middle row would, which moves each cut to the nearest change of time."""
        ends = split_ends(self.sizes, int(ranks.size[0]))
        return Placed(np.searchsorted(ends, ranks.middle, side="right"), np.zeros(len(ranks.size), bool))

    def describe(self, name: str) -> str:
        return f"{self.sizes[name]}, in the order of {show(self.keys[0].name)}"

    def why_empty(self, name: str, rows: int) -> str:
        wanted = apportion(self.sizes, rows)[name]
        if not wanted:
            return super().why_empty(name, rows)
        found = f"the {counted(wanted, 'row')} that it would get share their {show(self.keys[0].name)} with others"
        return f"{found}, and equal times stay together. Make its size larger, or order by a finer time"
