"""`group_by`: a seeded hash of the key decides, so no other row has a say."""

from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from featmill.columns.rows import Rows
from featmill.errors import listing
from featmill.spec.splits import Split
from featmill.splitting.base import LocalRule, keys_of
from featmill.splitting.keys import key_hashes
from featmill.splitting.sizes import quotas
from featmill.values.hashing import mix, seeded_key

if TYPE_CHECKING:
    from featmill.plan.planner import Planner


class ByGroup(LocalRule):
    rebalancing_advice = "Group by a finer key, `filter` out one that stands for many, or try another `seed`."

    def __init__(self, split: Split, planner: "Planner") -> None:
        super().__init__(split, planner)
        self.keys = self.kept_together = keys_of(planner, "group_by", split.group_by)
        ends = list(accumulate(quotas(self.sizes, 2**64).values()))[:-1]
        self._ends = np.array([min(int(end), 2**64 - 1) for end in ends], np.uint64)

    def assign(self, rows: Rows) -> np.ndarray:
        hashes = key_hashes([key.values(rows) for key in self.keys])
        return np.searchsorted(self._ends, mix(hashes ^ seeded_key(self.seed, "group_by")), side="right")

    def describe(self, name: str) -> str:
        return f"about {self.sizes[name]}"

    def why_empty(self, name: str, rows: int) -> str:
        found = f"no key of {listing(key.name for key in self.keys)} fell to it, which happens where there are few keys"
        return f"{found}. Make its size larger, try another `seed`, or name each key's split with `by_column`"
