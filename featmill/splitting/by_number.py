"""The rules that need only a row's number: the seeded default, and `in_order`."""

from typing import TYPE_CHECKING

import numpy as np

from featmill.spec.splits import Split
from featmill.splitting.base import Rule
from featmill.splitting.permutation import permute
from featmill.splitting.sizes import split_ends

if TYPE_CHECKING:
    from featmill.plan.planner import Planner


class ByNumber(Rule):
    def __init__(self, split: Split, planner: "Planner") -> None:
        super().__init__(split, planner)
        self.in_order = split.in_order

    def assign(self, numbers: np.ndarray, rows: int) -> np.ndarray:
        """For each of `numbers`, out of `range(rows)`, its index in `names`."""
        places = numbers if self.in_order else permute(numbers, rows, self.seed, "split")
        return np.searchsorted(split_ends(self.sizes, rows), places, side="right")
