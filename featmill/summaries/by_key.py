"""Summaries that are tables with a few rows for each key."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.summaries import exact_sums
from featmill.summaries.base import Summary
from featmill.summaries.counts import dealt, merged_tables
from featmill.summaries.sample import SAMPLE_SIZE
from featmill.values.arrays import places_in_lists, whole

KEY, FOLD, VALUE, COUNT, TICKET = "key", "fold", "value", "count", "ticket"


@dataclass(frozen=True, eq=False)
class ByKey(Summary):
    """A table whose column `KEY` holds bytes, and the summary of all rows, with or without a key.

    Only `merge` leaves the fewest rows. A share that `divide` makes may have no `overall`.
    """

    table: pa.Table
    overall: Summary | None

    @staticmethod
    @abstractmethod
    def regrouped(table: pa.Table) -> pa.Table:
        """Returns the table with the rows of each key merged."""

    @classmethod
    def merge(cls, summaries: Iterable[Self]) -> Self:
        overall: list[Summary] = []

        def tables() -> Iterator[pa.Table]:
            for summary in summaries:
                if summary.overall is not None:
                    overall[:] = [type(summary.overall).merge([*overall, summary.overall])]
                yield summary.table

        table = merged_tables(tables(), cls.regrouped)
        return cls(table, next(iter(overall), None))

    def divide(self, groups: int, batch: int) -> Iterator[tuple[int, Self]]:
        """By a hash of the key, so that each group knows all of its keys' rows."""
        shares = {} if self.overall is None else dict(self.overall.divide(groups, batch))
        for group, table in enumerate(dealt(self.table, KEY, groups)):
            if len(table) or group in shares:
                yield group, type(self)(table, shares.get(group))

    @classmethod
    def merge_groups(cls, groups: Iterable[Self]) -> Self:
        """No key is in two groups."""
        tables, overall = zip(*((group.table, group.overall) for group in groups), strict=True)
        shares = [share for share in overall if share is not None]
        return cls(pa.concat_tables(tables, promote_options="permissive"), type(shares[0]).merge_groups(shares))


class FiguresByKey(ByKey):
    """What a step has made of a merged group: its keys' final figures."""

    @staticmethod
    def regrouped(table: pa.Table) -> pa.Table:
        return table


class SumsByKey(ByKey):
    """The `COUNT` and exact sums of each key; or, where there is such a column, of each of its `FOLD`s or `VALUE`s."""

    bulk = 4  # A sum and its squares have a dozen digits.

    @staticmethod
    def regrouped(table: pa.Table) -> pa.Table:
        by = [name for name in table.column_names if name in (KEY, FOLD, VALUE)]
        summed = [name for name in table.column_names if name not in by]
        zero_for_none = pc.ScalarAggregateOptions(min_count=0)  # A batch has only the digits that its values need.
        grouped = table.group_by(by, use_threads=False).aggregate([(name, "sum", zero_for_none) for name in summed])
        return grouped.rename_columns({f"{name}_sum": name for name in summed})

    def names(self) -> set[str]:
        """The sums that are not 0 for every key."""
        return {column.rpartition("@")[0] for column in self.table.column_names if "@" in column}

    def digits(self, name: str) -> exact_sums.Digits:
        """The inverse of `digit_columns`."""
        places = (column.rpartition("@") for column in self.table.column_names)
        return {int(place): self.table[f"{name}@{place}"].to_numpy() for of, _, place in places if of == name}


class ExtremesByKey(ByKey):
    """The `min` and `max` of each key."""

    @staticmethod
    def regrouped(table: pa.Table) -> pa.Table:
        grouped = table.group_by(KEY, use_threads=False).aggregate([("min", "min"), ("max", "max")])
        return grouped.rename_columns({"min_min": "min", "max_max": "max"})


class SampleByKey(ByKey):
    """For each key, the `VALUE`s with the lowest `TICKET`s, as `Sample` has them for all."""

    @staticmethod
    def regrouped(table: pa.Table) -> pa.Table:
        if len(table) <= SAMPLE_SIZE:
            return table
        keys = whole(table[KEY]).dictionary_encode().indices.to_numpy()
        lengths = np.bincount(keys)
        if lengths.max() <= SAMPLE_SIZE:
            return table
        return table.take(np.lexsort([table[TICKET].to_numpy(), keys])[places_in_lists(lengths) < SAMPLE_SIZE])


def digit_columns(name: str, sums: exact_sums.Digits) -> dict[str, np.ndarray]:
    """Returns exact sums as columns of a `SumsByKey`."""
    return {f"{name}@{place}": digits for place, digits in sums.items()}


def numbered(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns what `np.unique` would for these small integers: the distinct ones, each one's index, and the counts."""
    counts = np.bincount(codes)
    distinct = np.flatnonzero(counts)
    return distinct, (np.cumsum(counts > 0) - 1)[codes], counts[distinct]


def run_starts(keys: pa.Array) -> np.ndarray:
    """Returns where each run of equal keys starts."""
    is_first = np.ones(len(keys), bool)
    is_first[1:] = pc.not_equal(keys[1:], keys[:-1]).to_numpy(zero_copy_only=False)
    return np.flatnonzero(is_first)
