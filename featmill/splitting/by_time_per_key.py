"""`order_by` with `per`: the sizes hold for each key, and its last rows go to the last split."""

from typing import TYPE_CHECKING, Any

import numpy as np

from featmill.columns.rows import Rows
from featmill.errors import counted, listing
from featmill.spec.splits import REST, Split
from featmill.splitting.base import Placed, RankedRule, keys_of, time_key
from featmill.splitting.keys import key_hashes
from featmill.splitting.ranks import Census, Ranks
from featmill.splitting.sizes import apportion, asked_for, splits_at

if TYPE_CHECKING:
    from featmill.plan.planner import Planner


class ByTimePerKey(RankedRule):
    """Equal times go by the order of the input, so that `test: 1` is one row of each key."""

    def __init__(self, split: Split, planner: "Planner") -> None:
        super().__init__(split, planner)
        self.groups = keys_of(planner, "per", split.per)
        self.keys = [*self.groups, time_key(planner, split.order_by or "")]

    def sort_keys(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return key_hashes([key.values(rows) for key in self.groups]), self.keys[-1].ordinals(rows)

    def prepare(self, census: Census) -> Any:
        return census.sizes, np.array([self._counts(size) for size in census.sizes.tolist()])

    def _counts(self, rows: int) -> list[int]:
        if REST in self.sizes.values() and rows - asked_for(self.sizes, rows) < 1:
            # Rows held out from a key with no history could not be predicted, so the key stays whole.
            return [rows if size == REST else 0 for size in self.sizes.values()]
        return list(apportion(self.sizes, rows).values())

    def assign(self, ranks: Ranks, prepared: Any) -> Placed:
        sizes, counts_by_size = prepared
        counts = counts_by_size[np.searchsorted(sizes, ranks.size)]
        return Placed(splits_at(counts, ranks.rank), (counts == 0).any(axis=1))

    def describe(self, name: str) -> str:
        return f"{self.sizes[name]} of each key of {self._columns}"

    def why_empty(self, name: str, rows: int) -> str:
        found = f"no key of {self._columns} has enough rows to give it one"
        return f"{found}. With `per` the sizes hold for each key: try `sizes: {{train: rest, {name}: 1}}`"

    def short_warning(self, groups: int, example: str, rows: int) -> str:
        found = f"{counted(groups, 'key')} of {self._columns} had too few rows to reach every split"
        return f"`split.per`: {found}, such as {example} with {counted(rows, 'row')}."

    @property
    def _columns(self) -> str:
        return listing(key.name for key in self.groups)
