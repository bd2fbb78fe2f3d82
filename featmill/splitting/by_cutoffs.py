"""`order_by` with `cutoffs`: each split runs from a given time."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from featmill.columns.rows import Rows
from featmill.errors import OptionError, show
from featmill.spec.model import mistakes_at
from featmill.spec.splits import Split
from featmill.splitting.base import LocalRule, time_key
from featmill.splitting.keys import distinct_literals, ordinals
from featmill.values.arrays import numbers
from featmill.values.fractions import time_ordinals
from featmill.values.kinds import TypeName
from featmill.values.literals import literal_array, literal_text, parse_literal

if TYPE_CHECKING:
    from featmill.plan.planner import Planner


class ByCutoffs(LocalRule):
    def __init__(self, split: Split, planner: "Planner") -> None:
        super().__init__(split, planner)
        self.keys = [key := time_key(planner, split.order_by or "")]
        self._cutoffs = split.cutoffs or {}
        listed = list(self._cutoffs)
        with mistakes_at(planner.spec, "split", "cutoffs"):
            starts = _starts(list(self._cutoffs.values()), key.source.kind.type)
            self.names = ["train", *(listed[index] for index in np.argsort(starts))]
            # Any order of keys is fine, as tools sort them. But a test that isn't last must be listed where it falls.
            if listed[-1] == "test" != self.names[-1]:
                found = f"test is listed last, but starts before {show(self.names[-1])}"
                raise OptionError(f"{found}. Swap the cutoffs, or list the splits in the order of time.")
        self._starts = np.sort(starts)

    @property
    def end_of_train(self) -> int:
        """The first cutoff, as one of `Key.ordinals`."""
        return int(self._starts[0])

    @property
    def starts(self) -> dict[int, int]:
        """The cutoffs as `Key.ordinals`, by the indices of their splits."""
        return dict(enumerate(self._starts.tolist(), 1))

    def assign(self, rows: Rows) -> np.ndarray:
        return np.searchsorted(self._starts, self.keys[0].ordinals(rows), side="right")

    def describe(self, name: str) -> str:
        start, end = [None, *map(self._cutoffs.get, self.names[1:]), None][self.names.index(name) :][:2]
        limits = {"from": start, "before": end}
        return " and ".join(f"{word} {literal_text(limit)}" for word, limit in limits.items() if limit is not None)

    def why_empty(self, name: str, rows: int) -> str:
        return f"no accepted row has a {show(self.keys[0].name)} {self.describe(name)}. Change `split.cutoffs`"


def _starts(cutoffs: list[Any], type: TypeName) -> np.ndarray:
    """Returns the cutoffs as `Key.ordinals`. Raises `OptionError` if two are the same."""
    microseconds = [0 if type != "timestamp" or isinstance(one, int) else _microseconds(one) for one in cutoffs]
    for fraction in set(microseconds):
        distinct_literals([one for one, own in zip(cutoffs, microseconds, strict=True) if own == fraction], type)
    values = literal_array(cutoffs, type)
    return time_ordinals(numbers(values), np.array(microseconds) * 1000) if type == "timestamp" else ordinals(values)


def _microseconds(cutoff: object) -> int:
    parse_literal(cutoff, "timestamp")
    return datetime.fromisoformat(str(cutoff)).microsecond
