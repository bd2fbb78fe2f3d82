"""Ranks every row within its group, while no process holds more than a bounded share of the rows.

Each batch tallies its distinct (group, value) pairs. A sample of the rows cuts those into ranges of about equal
weight, so that one huge group spreads over many ranges and many small groups share one. A range is sorted alone;
then only the groups at its two ends need word from its neighbours.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from featmill.values.arrays import offsets_of

# Two of n groups share a hash, and count as one, with a chance of n * n / 2**65: 1 in 3,700 for 100 million.
SORT_KEY = np.dtype([("group", np.uint64), ("value", np.int64)])
_RANKED = np.dtype([(name, np.int64) for name in ("rank", "middle", "size", "peer")])
_SAMPLES_IN_RANGE = 64


def _starts(sorted_values: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and where the last one ends."""
    return np.flatnonzero(np.concatenate([[True], sorted_values[1:] != sorted_values[:-1], [True]]))


def _sort_order(keys: np.ndarray) -> np.ndarray:
    return np.lexsort((keys["value"], keys["group"]))


@dataclass(frozen=True, eq=False)
class Ranks:
    """An entry for each row of a batch.

    Attributes:
        rank: how many rows of its group come before it. Equal values go by the order of the input.
        middle: the rank of the middle one of the rows that have its group and value.
        size: the rows of its group.
        peer: its group's index among those of that size. Known only where each group has one value.
    """

    group: np.ndarray
    rank: np.ndarray
    middle: np.ndarray
    size: np.ndarray
    peer: np.ndarray


@dataclass(frozen=True, eq=False)
class Census:
    """The sizes that groups have, rising, and how many `groups` have each. A billion rows have under 45,000 sizes."""

    sizes: np.ndarray
    groups: np.ndarray


@dataclass(frozen=True, eq=False)
class Tally:
    """A batch's distinct sort `keys`, sorted, with their `counts`, and the `order` that sorts its rows."""

    keys: np.ndarray
    counts: np.ndarray
    order: np.ndarray

    @classmethod
    def of(cls, groups: np.ndarray, values: np.ndarray) -> Self:
        keys = np.empty(len(groups), SORT_KEY)
        keys["group"], keys["value"] = groups, values
        order = _sort_order(keys)
        starts = _starts(keys[order])
        return cls(keys[order[starts[:-1]]], np.diff(starts), order)

    def sample(self, tickets: np.ndarray, range_rows: int) -> np.ndarray:
        """The keys of a few rows, for `range_borders`."""
        chosen = np.flatnonzero(tickets % np.uint64(_rows_for_each_sample(range_rows)) == 0)
        return self.keys[np.searchsorted(np.cumsum(self.counts), chosen, side="right")]

    def cut(self, borders: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """The index, keys and counts of each range that has any."""
        starts = np.concatenate([[0], np.searchsorted(self.keys, borders), [len(self.keys)]])
        for index in np.flatnonzero(np.diff(starts)).tolist():
            within = slice(starts[index], starts[index + 1])
            yield index, self.keys[within], self.counts[within]

    def ranks(self, answers: Iterable[np.ndarray]) -> Ranks:
        """Takes what `Range.answers` gave for each of `cut`, in that order."""
        ranked = np.repeat(np.concatenate(list(answers)), self.counts)
        ranked["rank"] += np.arange(len(ranked)) - np.repeat(offsets_of(self.counts)[:-1], self.counts)
        place = np.empty_like(self.order)
        place[self.order] = np.arange(len(place))
        groups = np.repeat(self.keys["group"], self.counts)
        return Ranks(groups[place], *(ranked[name][place] for name in ("rank", "middle", "size", "peer")))


def _rows_for_each_sample(range_rows: int) -> int:
    return max(1, range_rows // _SAMPLES_IN_RANGE)


def range_borders(samples: list[np.ndarray], range_rows: int) -> np.ndarray:
    """The keys at which the second and later ranges start."""
    keys = np.concatenate([np.zeros(0, SORT_KEY), *samples])
    step = max(1, range_rows // _rows_for_each_sample(range_rows))
    return keys[_sort_order(keys)[step::step]]


@dataclass(frozen=True)
class Outline:
    """What other ranges need to know of one: the (hash, rows) of its groups at both `ends`, and the others' sizes."""

    ends: tuple[tuple[int, int], ...]
    inner_sizes: dict[int, int]


@dataclass(frozen=True)
class Surroundings:
    """What a range needs to know of the others.

    Attributes:
        before: the rows that its first group has in earlier ranges.
        end_sizes: the whole size of its first and of its last group.
        peers_before: for each size of its groups, how many of that size start in earlier ranges.
    """

    before: int
    end_sizes: tuple[int, int]
    peers_before: dict[int, int]


def survey(outlines: list[Outline]) -> tuple[list[Surroundings], Census]:
    """Takes the outlines in the order of the ranges."""
    sizes: Counter[int] = Counter()
    for group, rows in (end for outline in outlines for end in outline.ends):
        sizes[group] += rows
    found: list[Surroundings] = []
    seen: Counter[int] = Counter()
    census: Counter[int] = Counter()
    for outline in outlines:
        first, last = outline.ends[0][0], outline.ends[-1][0]
        peers = {size: census[size] for size in (sizes[first], sizes[last], *outline.inner_sizes)}
        found.append(Surroundings(seen[first], (sizes[first], sizes[last]), peers))
        census.update(outline.inner_sizes)
        census.update(sizes[group] for group, _ in outline.ends if not seen[group])
        seen.update(dict(outline.ends))
    return found, Census(*np.array(sorted(census.items()), np.int64).reshape(-1, 2).T)


@dataclass(frozen=True, eq=False)
class Range:
    """The `keys` and `counts` that all batches have in one range, sorted; `order` is what sorted them."""

    keys: np.ndarray
    counts: np.ndarray
    order: np.ndarray

    @classmethod
    def of(cls, keys: list[np.ndarray], counts: list[np.ndarray]) -> Self:
        """Takes each batch's share in the order of the input."""
        joined = np.concatenate(keys)
        order = _sort_order(joined)
        return cls(joined[order], np.concatenate(counts)[order], order)

    def outline(self) -> Outline:
        starts = _starts(self.keys["group"])
        groups, sizes = self.keys["group"][starts[:-1]], np.add.reduceat(self.counts, starts[:-1])
        ends = tuple((int(groups[at]), int(sizes[at])) for at in sorted({0, len(groups) - 1}))
        inner, number = np.unique(sizes[1:-1], return_counts=True)
        return Outline(ends, dict(zip(inner.tolist(), number.tolist(), strict=True)))

    def answers(self, around: Surroundings) -> np.ndarray:
        """For each key in the order that they were given, the `Ranks` of its first row."""
        rows_before = offsets_of(self.counts)
        group_starts, tie_starts = _starts(self.keys["group"]), _starts(self.keys)
        sizes = np.diff(rows_before[group_starts])
        sizes[0], sizes[-1] = around.end_sizes
        origins = rows_before[group_starts[:-1]]
        origins[0] -= around.before
        middles = (rows_before[tie_starts[:-1]] + rows_before[tie_starts[1:]] - 1) // 2

        keys_in_group = np.diff(group_starts)
        origins = np.repeat(origins, keys_in_group)
        answers = np.empty(len(self.keys), _RANKED)
        answers["rank"][self.order] = rows_before[:-1] - origins
        answers["middle"][self.order] = np.repeat(middles, np.diff(tie_starts)) - origins
        answers["size"][self.order] = np.repeat(sizes, keys_in_group)
        answers["peer"][self.order] = np.repeat(_peers(sizes, around.peers_before), keys_in_group)
        return answers


def _peers(sizes: np.ndarray, peers_before: dict[int, int]) -> np.ndarray:
    order = np.argsort(sizes, kind="stable")
    starts = _starts(sizes[order])
    earlier = np.array([peers_before[size] for size in sizes[order[starts[:-1]]].tolist()])
    peers = np.empty_like(sizes)
    peers[order] = np.arange(len(sizes)) + np.repeat(earlier - starts[:-1], np.diff(starts))
    return peers
