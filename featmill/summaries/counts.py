"""How often each value occurs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.summaries.base import Summary
from featmill.values.arrays import numbers, offsets_of, whole
from featmill.values.hashing import hash_tokens, mix

_ENTRIES_BEFORE_REGROUPING = 2_000_000


def merged_tables(tables: Iterable[pa.Table], regroup: Callable[[pa.Table], pa.Table]) -> pa.Table:
    """Returns what `regroup` makes of all the tables' rows. It is applied on the way too, to bound what is held."""
    held: list[pa.Table] = []
    added = 0

    def regrouped() -> pa.Table:
        return regroup(pa.concat_tables(held, promote_options="permissive")).combine_chunks()

    for table in tables:
        held.append(table)
        added += len(table)
        if added > max(_ENTRIES_BEFORE_REGROUPING, 2 * len(held[0])):
            held, added = [regrouped()], 0
    return regrouped()


def dealt(table: pa.Table, column: str, groups: int) -> Iterator[pa.Table]:
    """Yields each group's rows. They go by a hash of this column."""
    if groups == 1:
        yield table
        return
    group_of = (_hashes(whole(table[column])) % np.uint64(groups)).astype(np.uint16)
    order = np.argsort(group_of, kind="stable")
    starts = offsets_of(np.bincount(group_of, minlength=groups))
    for group in range(groups):
        yield table.take(order[starts[group] : starts[group + 1]])


def _regrouped(table: pa.Table) -> pa.Table:
    grouped = table.group_by("value", use_threads=False).aggregate([("count", "sum")])
    return pa.table({"value": grouped["value"], "count": grouped["count_sum"]})


def _hashes(values: pa.Array) -> np.ndarray:
    if pa.types.is_string(values.type) or pa.types.is_binary(values.type):
        return hash_tokens(values)
    return mix(numbers(values).astype(np.float64).view(np.uint64))


@dataclass(frozen=True, eq=False)
class Counts(Summary):
    """A table of `value` and `count`. Only `merge` makes each value appear once.

    `total` counts the values that were present, also those since left out of the table.
    """

    table: pa.Table
    total: int
    missing: int

    @classmethod
    def of(cls, values: pa.Array) -> Self:
        if pa.types.is_floating(values.type):
            values = pc.add(values, 0.0)  # Turns -0.0 into 0.0.
        encoded = values.dictionary_encode()
        indices = encoded.indices.drop_null() if encoded.null_count else encoded.indices
        counts = np.bincount(indices.to_numpy(), minlength=len(encoded.dictionary))
        table = pa.table({"value": encoded.dictionary, "count": counts}).filter(counts > 0)
        return cls(table, len(indices), values.null_count)

    @classmethod
    def merge(cls, summaries: Iterable[Self]) -> Self:
        total = missing = 0

        def tables() -> Iterator[pa.Table]:
            nonlocal total, missing
            for summary in summaries:
                total, missing = total + summary.total, missing + summary.missing
                yield summary.table

        table = merged_tables(tables(), _regrouped)
        return cls(table, total, missing)

    def divide(self, groups: int, batch: int) -> Iterator[tuple[int, Self]]:
        """By a hash of the value, so that each group knows the whole count of its values."""
        for group, table in enumerate(dealt(self.table, "value", groups)):
            if group == 0:
                yield group, replace(self, table=table)
            elif len(table):
                yield group, type(self)(table, 0, 0)

    @classmethod
    def merge_groups(cls, groups: Iterable[Self]) -> Self:
        """No value is in two groups."""
        tables, totals, missing = zip(*((one.table, one.total, one.missing) for one in groups), strict=True)
        return cls(pa.concat_tables(tables).combine_chunks(), sum(totals), sum(missing))
