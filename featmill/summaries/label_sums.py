"""The sums of a label, for each token in each fold of train."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
import pyarrow as pa

from featmill.errors import BadData
from featmill.summaries import exact_sums
from featmill.summaries.base import Summary
from featmill.summaries.by_key import COUNT, FOLD, KEY, SumsByKey, digit_columns, numbered
from featmill.values.arrays import numbers, whole

# 800 MB as floats, which every worker holds.
MOST_MEANS = 100_000_000


def require_few_means(means: int, classes: int) -> None:
    """Raises `BadData` if a label of several classes needs this many means or more, and that is too many."""
    if classes > 1 and means > MOST_MEANS:
        found = f"`target_mean` keeps tokens x classes x (folds + 1) means, at most {MOST_MEANS:,}"
        advice = "Put `vocabulary: {top_k: N}` or `hash` before the step, or use fewer classes or `folds`."
        raise BadData(f"{found}, but a label of {classes:,} classes needs at least {means:,}. {advice}")


class LabelSums(SumsByKey):
    """Refuses too many tokens while they are merged, before they can fill the memory."""

    @staticmethod
    def regrouped(table: pa.Table) -> pa.Table:
        sums = SumsByKey(SumsByKey.regrouped(table), None)
        require_few_means(len(sums.table) * len(sums.names()), len(sums.names()))
        return sums.table


@dataclass(frozen=True, eq=False)
class FoldTotals(Summary):
    """What is known of all of train's rows.

    Attributes:
        table: as `label_sums` gives it, with one key.
        shape: that of a mean.
        end: one more than the highest of the rows' numbers.
        checksum: the sum of a hash of each token and its row's fold ticket, below 2**64.
    """

    table: pa.Table
    shape: tuple[int, ...]
    end: int
    checksum: int

    @classmethod
    def merge(cls, summaries: Iterable[Self]) -> Self:
        return reduce(cls._joined, summaries)

    def _joined(self, other: Self) -> Self:
        table = SumsByKey.regrouped(pa.concat_tables([self.table, other.table], promote_options="permissive"))
        checksum = (self.checksum + other.checksum) % 2**64
        return replace(self, table=table, end=max(self.end, other.end), checksum=checksum)


def label_sums(keys: pa.Array, entries: np.ndarray, folds: int, labels: Iterable[np.ndarray]) -> pa.Table:
    """Returns a `SumsByKey`'s table, whose sums are named by their index in `labels`.

    For each value, `entries` has its key's index times `folds`, plus its fold.
    """
    distinct, groups, counts = numbered(entries)
    columns = {KEY: keys.take(distinct // folds), FOLD: (distinct % folds).astype(np.int8), COUNT: counts}
    for index, values in enumerate(labels):
        columns |= digit_columns(str(index), exact_sums.sums_of(values, groups, len(distinct)))
    return pa.table(columns)


def as_floats(table: pa.Table) -> pa.Table:
    """Returns the table with one column of floats in place of each sum's digits. A sum that is always 0 has none."""
    sums = SumsByKey(table, None)
    floats = {name: exact_sums.totals(sums.digits(name), len(table)) for name in sums.names()}
    return pa.table({name: table[name] for name in (KEY, FOLD, COUNT)} | floats)


@dataclass(frozen=True)
class FoldSums:
    """The rows of a table that `as_floats` gave, in the order of their folds, so that floats add up repeatably."""

    groups: np.ndarray
    folds: np.ndarray
    counts: np.ndarray
    sums: list[np.ndarray]

    @classmethod
    def of(cls, table: pa.Table, groups: np.ndarray, width: int) -> Self:
        """`groups` has the index of each row's key."""
        order = np.argsort(table[FOLD].to_numpy(), kind="stable")

        def column(name: str) -> np.ndarray:
            return numbers(whole(table[name]))[order] if name in table.column_names else np.zeros(len(table))

        return cls(groups[order], column(FOLD), column(COUNT), [column(str(index)) for index in range(width)])

    def without(self, fold: int | None, keys: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns each key's count, as a column, and its row of sums, over all folds but this one.

        The others are added up anew. To subtract this fold from the total would leave a trace of it in the rounding.
        """
        used = self.folds != fold
        counts, *sums = (np.bincount(self.groups, values * used, keys) for values in (self.counts, *self.sums))
        return counts[:, None], np.stack(sums, axis=1).astype(np.float64, copy=False)
