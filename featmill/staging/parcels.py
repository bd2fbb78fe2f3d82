"""Staged tables whose rows are sorted by the bucket that they go to, for `ExchangeRows`.

Tables of several schemas meet in one bucket. So each is one struct column, whose name says what its rows are.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from featmill.rounds.hashed import by_bucket, runs
from featmill.staging.blocks import Block, unpack

_BUCKET, _SENDER = "bucket", b"sender"


def parcel(name: str, sender: int, buckets: np.ndarray, rows: pa.Table) -> pa.Table:
    """Returns the rows, each bound for its bucket."""
    buckets, rows = by_bucket(buckets, rows)
    columns = {_BUCKET: buckets.astype(np.int32), name: rows.to_struct_array()}
    return pa.table(columns, metadata={_SENDER: str(sender)})


def empty_parcel(buckets: int) -> pa.Table:
    """Returns a table that reaches every bucket, and brings it nothing."""
    return pa.table({_BUCKET: np.arange(buckets, dtype=np.int32)}, metadata={_SENDER: "0"})


def opened(blocks: Iterable[Block]) -> dict[str, pa.Table]:
    """Returns one bucket's rows by their names. They are in the senders' order, unless they took two levels."""
    found: defaultdict[str, list[pa.RecordBatch]] = defaultdict(list)
    for table in sorted(map(unpack, blocks), key=lambda table: int(table.schema.metadata[_SENDER])):
        for name in table.column_names[1:]:
            rows = table[name].drop_null() if table[name].null_count else table[name]
            found[name] += map(pa.RecordBatch.from_struct_array, rows.chunks)
    return {name: pa.Table.from_batches(batches).combine_chunks() for name, batches in found.items() if batches}


@dataclass(frozen=True)
class ParcelOrder:
    buckets: int

    def merge(self, tables: Sequence[pa.Table]) -> pa.Table:
        merged = pa.concat_tables(tables, promote_options="default")
        return by_bucket(merged[_BUCKET].to_numpy(), merged)[1]

    def route(self, rows: pa.Table, stride: int) -> Iterator[tuple[int, slice]]:
        """Cuts sorted rows at every `stride`-th bucket. Gives each slice that has rows, with its first bucket."""
        buckets = rows[_BUCKET].to_numpy()
        return runs(buckets if stride == 1 else buckets - buckets % stride)
