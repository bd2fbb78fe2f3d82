"""Ranks every row within its group, while no process holds more than a bounded share of the rows.

Each batch tallies its distinct (group, value) pairs. A sample cuts those into ranges of about equal
size, so that one huge group spreads over many ranges and many small groups share one. A range is sorted alone;
then only the groups at its two ends need word from its neighbours.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from featmill.rounds.base import POSITION, Answers, Range, Regrouping
from featmill.rounds.typed_batch import PART_BITS
from featmill.values.arrays import offsets_of
from featmill.values.hashing import mix

# Two of n groups share a hash, and count as one, with a chance of n * n / 2**65: 1 in 3,700 for 100 million.
SORT_KEY = np.dtype([("group", np.uint64), ("value", np.int64)])
_RANKED = ("rank", "middle", "size", "peer")
# Sorting and answering take about 150 bytes a key, so a range takes a few times the memory of a bucket of records.
_RANGE_BYTES_FOR_EACH_KEY = 32
_SAMPLES_IN_RANGE = 64


def _starts(sorted_values: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and where the last one ends."""
    return np.flatnonzero(np.concatenate([[True], sorted_values[1:] != sorted_values[:-1], [True]]))


def _keys(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    keys = np.empty(len(groups), SORT_KEY)
    keys["group"], keys["value"] = groups, values
    return keys


def _keys_of(entries: pa.Table) -> np.ndarray:
    return _keys(entries["group"].to_numpy(), entries["value"].to_numpy())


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

    @classmethod
    def of(cls, counts: Mapping[str, int]) -> Self:
        """Takes the sum of the counts that came with `Ranking.answer`."""
        pairs = sorted((int(size), groups) for size, groups in counts.items())
        return cls(*np.array(pairs, np.int64).reshape(-1, 2).T)


@dataclass(frozen=True, eq=False)
class Tally:
    """A batch's distinct sort `keys`, sorted, with their `counts`, and the `order` that sorts its rows."""

    keys: np.ndarray
    counts: np.ndarray
    order: np.ndarray

    @classmethod
    def of(cls, groups: np.ndarray, values: np.ndarray) -> Self:
        keys = _keys(groups, values)
        order = _sort_order(keys)
        starts = _starts(keys[order])
        return cls(keys[order[starts[:-1]]], np.diff(starts), order)

    def entries(self, part: int) -> pa.Table:
        """Returns an entry for each key, given the batch's place among all."""
        positions = np.arange(len(self.keys)) << PART_BITS | part
        return pa.table(
            {name: self.keys[name] for name in ("group", "value")} | {"rows": self.counts, POSITION: positions}
        )

    def ranks(self, answers: pa.Table) -> Ranks:
        """Takes the answers to its entries, in any order."""
        of_keys = np.empty(len(answers), np.int64)
        of_keys[answers[POSITION].to_numpy() >> PART_BITS] = np.arange(len(answers))
        place = np.empty_like(self.order)
        place[self.order] = np.arange(len(place))
        key = np.repeat(np.arange(len(self.keys)), self.counts)[place]
        rank, *others = (answers[name].to_numpy()[of_keys[key]] for name in _RANKED)
        return Ranks(self.keys["group"][key], rank + place - offsets_of(self.counts)[key], *others)


@dataclass(frozen=True)
class Outline:
    """What other ranges need to know of one: the (hash, rows) of its groups at both `ends`, and the others' sizes."""

    index: int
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


class Ranking(Regrouping[np.ndarray]):
    """Answers each entry of a `Tally` with the `Ranks` of its first row. The borders are the keys that start ranges."""

    def sample(self, entries: pa.Table, range_bytes: int) -> np.ndarray:
        return _keys_of(entries.filter(mix(entries[POSITION].to_numpy() + 1) % _keys_for_each_sample(range_bytes) == 0))

    def borders(self, samples: list[np.ndarray], range_bytes: int) -> np.ndarray:
        keys = np.concatenate(samples)
        step = max(1, range_bytes // _RANGE_BYTES_FOR_EACH_KEY // _keys_for_each_sample(range_bytes))
        return keys[_sort_order(keys)[step::step]]

    def cut(self, entries: pa.Table, borders: np.ndarray) -> Iterator[tuple[int, pa.Table]]:
        starts = np.concatenate([[0], np.searchsorted(_keys_of(entries), borders), [len(entries)]])
        for index in np.flatnonzero(np.diff(starts)).tolist():
            yield index, entries[starts[index] : starts[index + 1]]

    def needs_survey(self, borders: np.ndarray) -> bool:
        return len(borders) > 0

    def outline(self, entries: Range[np.ndarray]) -> Outline:
        totals = entries.of_input.group_by("group", use_threads=False).aggregate([("rows", "sum")]).sort_by("group")
        groups, sizes = totals["group"].to_numpy(), totals["rows_sum"].to_numpy()
        ends = tuple((int(groups[at]), int(sizes[at])) for at in sorted({0, len(groups) - 1}))
        return Outline(entries.index, ends, _frequencies(sizes[1:-1]))

    def survey(self, outlines: Iterable[Outline], borders: np.ndarray) -> Iterator[tuple[int, Surroundings]]:
        outlines = list(outlines)
        sizes: Counter[int] = Counter()
        for group, rows in (end for outline in outlines for end in outline.ends):
            sizes[group] += rows
        seen: Counter[int] = Counter()
        earlier: Counter[int] = Counter()
        for outline in outlines:
            first, last = outline.ends[0][0], outline.ends[-1][0]
            peers = {size: earlier[size] for size in (sizes[first], sizes[last], *outline.inner_sizes)}
            yield outline.index, Surroundings(seen[first], (sizes[first], sizes[last]), peers)
            earlier.update(outline.inner_sizes)
            earlier.update(sizes[group] for group, _ in outline.ends if not seen[group])
            seen.update(dict(outline.ends))

    def answer(self, entries: Range[np.ndarray]) -> Iterator[Answers]:
        """The counts say how many groups of each size start in this range."""
        around = entries.surroundings or next(self.survey([self.outline(entries)], entries.borders))[1]
        keys, positions = _keys_of(entries.of_input), entries.of_input[POSITION].to_numpy()
        order = np.lexsort((positions % (1 << PART_BITS), keys["value"], keys["group"]))
        ranked = _ranked(keys[order], entries.of_input["rows"].to_numpy()[order], around)
        census = _frequencies(ranked["size"][ranked["rank"] == 0])
        yield Answers(pa.table(ranked | {POSITION: positions[order]}), {str(size): census[size] for size in census})


def _keys_for_each_sample(range_bytes: int) -> int:
    return max(1, range_bytes // _RANGE_BYTES_FOR_EACH_KEY // _SAMPLES_IN_RANGE)


def _frequencies(values: np.ndarray) -> dict[int, int]:
    return dict(zip(*(part.tolist() for part in np.unique(values, return_counts=True)), strict=True))


def _ranked(keys: np.ndarray, counts: np.ndarray, around: Surroundings) -> dict[str, np.ndarray]:
    """Returns for each of a range's sorted keys the `Ranks` of its first row."""
    rows_before = offsets_of(counts)
    group_starts, tie_starts = _starts(keys["group"]), _starts(keys)
    sizes = np.diff(rows_before[group_starts])
    sizes[0], sizes[-1] = around.end_sizes
    origins = rows_before[group_starts[:-1]]
    origins[0] -= around.before
    middles = (rows_before[tie_starts[:-1]] + rows_before[tie_starts[1:]] - 1) // 2

    keys_in_group = np.diff(group_starts)
    origins = np.repeat(origins, keys_in_group)
    return {
        "rank": rows_before[:-1] - origins,
        "middle": np.repeat(middles, np.diff(tie_starts)) - origins,
        "size": np.repeat(sizes, keys_in_group),
        "peer": np.repeat(_peers(sizes, around.peers_before), keys_in_group),
    }


def _peers(sizes: np.ndarray, peers_before: dict[int, int]) -> np.ndarray:
    order = np.argsort(sizes, kind="stable")
    starts = _starts(sizes[order])
    earlier = np.array([peers_before[size] for size in sizes[order[starts[:-1]]].tolist()])
    peers = np.empty_like(sizes)
    peers[order] = np.arange(len(sizes)) + np.repeat(earlier - starts[:-1], np.diff(starts))
    return peers
