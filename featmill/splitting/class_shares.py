"""Rounds each class's share of each split up or down, so that the splits' totals come out right as well.

Rounding each class alone would not do: a thousand classes of four rows would each give val a row, and test none.
"""

import math
from collections import deque
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any, Self

import numpy as np

from featmill.splitting.ranks import Census
from featmill.splitting.sizes import apportion, quotas


@dataclass(frozen=True, eq=False)
class ClassShares:
    """`rows[size, split]` is what all the classes of one of the census's sizes give to a split, together."""

    census: Census
    rows: np.ndarray

    @classmethod
    def of(cls, sizes: dict[str, Any], census: Census) -> Self:
        total = int(census.sizes @ census.groups)
        shares = [quota / total for quota in quotas(sizes, total).values()]
        home = list(sizes).index("train") if "train" in sizes else shares.index(max(shares))
        wanted = [
            [quota * classes for quota in _class_quotas(shares, size, home)]
            for size, classes in zip(census.sizes.tolist(), census.groups.tolist(), strict=True)
        ]
        return cls(census, _rounded(wanted, list(apportion(sizes, total).values())))

    def counts(self, size: np.ndarray, peer: np.ndarray) -> np.ndarray:
        """For each class, its rows in each split. Rows left over are dealt round the classes of a size, like cards."""
        at = np.searchsorted(self.census.sizes, size)
        each, extra = np.divmod(self.rows, self.census.groups[:, None])
        first = np.cumsum(extra, axis=1) - extra
        return each[at] + ((peer[:, None] - first[at]) % self.census.groups[at, None] < extra[at])


def _class_quotas(shares: list[Fraction], size: int, home: int) -> list[Fraction]:
    """Every class keeps a row for train: a label that train never sees has no id."""
    exact = [share * size for share in shares]
    if not 0 < exact[home] < 1:
        return exact
    floors = [math.floor(quota) for quota in exact]
    spare = size - sum(floors)
    scale = (spare - 1) / (spare - exact[home])
    return [Fraction(1) if at == home else floors[at] + (quota - floors[at]) * scale for at, quota in enumerate(exact)]


def _rounded(wanted: list[list[Fraction]], totals: list[int]) -> np.ndarray:
    """Rounds each cell up or down. Lines keep their sums, and columns add up to `totals` wherever that can be."""
    floors = np.array([[math.floor(cell) for cell in line] for line in wanted])
    remainders = np.array([[float(cell % 1) for cell in line] for line in wanted])
    raised = np.zeros(floors.shape, bool)
    room = np.array(totals) - floors.sum(axis=0)
    for line in reversed(range(len(wanted))):
        for _ in range(int(sum(wanted[line])) - floors[line].sum()):
            _raise_one(line, remainders, raised, room)
    return floors + raised


def _raise_one(line: int, remainders: np.ndarray, raised: np.ndarray, room: np.ndarray) -> None:
    """Rounds up the line's largest remainder whose column has room, or gets some if other lines give way."""
    choices = [
        at for at in np.argsort(-remainders[line], kind="stable") if remainders[line, at] and not raised[line, at]
    ]
    paths = deque([(line, at)] for at in choices)
    seen = set(choices)
    path = [(line, max(choices, key=lambda at: room[at]))]
    while paths:
        tried = paths.popleft()
        column = tried[-1][1]
        if room[column] > 0:
            path = tried
            break
        for other in sorted(set(range(len(room))) - seen):
            movable = np.flatnonzero(raised[:, column] & ~raised[:, other] & (remainders[:, other] > 0))
            if len(movable):
                seen.add(other)
                paths.append([*tried, (int(movable[0]), other)])
    for (_, left), (moved, _) in pairwise(path):
        raised[moved, left] = False
    for moved, column in path:
        raised[moved, column] = True
    room[path[-1][1]] -= 1
