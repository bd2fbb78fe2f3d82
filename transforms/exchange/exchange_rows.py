"""Sends the rows of sorted, staged tables to their buckets, in one level or two."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import apache_beam as beam
import pyarrow as pa

from featmill.staging.blocks import Block, Group, Key, pack_slices, unpack
from featmill.staging.job import Job
from featmill.staging.stager import StagedTable
from featmill.staging.worker_processes import heavy
from featmill.transforms.exchange.exchange import Exchange
from featmill.transforms.exchange.stage import Stage


class RowOrder(Protocol):
    """An order of rows, cut into consecutive buckets."""

    @property
    def buckets(self) -> int: ...

    def merge(self, tables: Sequence[pa.Table]) -> pa.Table:
        """Returns the tables' rows in this order."""

    def route(self, rows: pa.Table, stride: int) -> Iterator[tuple[int, slice]]:
        """Cuts sorted rows at every `stride`-th bucket. Gives each slice that has rows, with its first bucket."""


@dataclass(frozen=True)
class SortedTables:
    """All the tables of one name, such as a split, each sorted by `order`."""

    name: str
    tables: list[StagedTable]
    order: RowOrder


@dataclass(frozen=True)
class _Route:
    """One table, with the number of buckets that the next level groups together."""

    name: str
    table: StagedTable
    order: RowOrder
    stride: int = 1
    lane: int = 0


class ExchangeRows(Stage):
    """Gives each bucket that has rows, as the key `(name, bucket, 0)` with blocks that unpack as tables.

    Every table has a block for every bucket, so blocks shrink as the input grows. Where they would be too small, the
    rows first go to groups of buckets, and are merged there into fewer tables that each span fewer buckets.
    """

    def expand(self, inputs: beam.PCollection[SortedTables]) -> beam.PCollection[Group]:
        job = self.job
        routes = inputs | "Route" >> beam.FlatMap(_routes, job).with_outputs("by_group", "orders", main="direct")
        regrouped = (
            routes.by_group
            | "Spread to groups" >> beam.Reshuffle()
            | "To groups" >> Exchange(job, _send)
            | "Regroup" >> beam.FlatMap(_regroup, job, beam.pvalue.AsDict(routes.orders))
        )
        return (
            (routes.direct, regrouped)
            | beam.Flatten()
            | "Spread to buckets" >> beam.Reshuffle()
            | "To buckets" >> Exchange(job, _send)
        )


def _routes(given: SortedTables, job: Job) -> Iterator[Any]:
    name, tables, order, tuning = given.name, given.tables, given.order, job.tuning
    size = sum(table.size for table in tables)
    has_few_blocks = min(len(tables), order.buckets) <= tuning.direct_fanout
    if has_few_blocks or size >= len(tables) * order.buckets * tuning.least_block_bytes:
        yield from (_Route(name, table, order) for table in tables)
        return
    stride = math.isqrt(order.buckets)
    lanes = math.ceil(size * stride / order.buckets / tuning.bucket_bytes)
    yield beam.pvalue.TaggedOutput("orders", (name, order))
    for index, table in enumerate(tables):
        yield beam.pvalue.TaggedOutput("by_group", _Route(name, table, order, stride, index % lanes))


@heavy
def _send(route: _Route, job: Job) -> Iterator[tuple[Key, Block]]:
    table = route.table.load()
    slices = (((route.name, bucket, route.lane), rows) for bucket, rows in route.order.route(table, route.stride))
    yield from pack_slices(job, route.table.path, table, slices)


def _regroup(group: Group, job: Job, orders: dict[str, RowOrder]) -> Iterator[_Route]:
    (name, _, _), blocks = group
    for tables in _bounded(map(unpack, blocks), job.tuning.bucket_bytes):
        yield _Route(name, job.stager.write_table("runs", orders[name].merge(tables)), orders[name])


def _bounded(tables: Iterable[pa.Table], limit: int) -> Iterator[list[pa.Table]]:
    """Gives the tables, about `limit` bytes of them at a time."""
    waiting: list[pa.Table] = []
    size = 0
    for table in tables:
        waiting.append(table)
        size += table.nbytes
        if size >= limit:
            yield waiting
            waiting, size = [], 0
    if waiting:
        yield waiting
