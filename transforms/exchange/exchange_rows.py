"""Sends the rows of sorted, staged tables to their buckets, in one level or two."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Protocol

import apache_beam as beam
import pyarrow as pa

from featmill.staging.blocks import Block, Group, Key, pack_slices, unpack
from featmill.staging.job import Job
from featmill.staging.stager import StagedTable
from featmill.staging.worker_processes import heavy
from featmill.transforms.exchange.exchange import Exchange
from featmill.transforms.exchange.stage import Stage

# In the place of a group's first bucket, for the routes that pass the first level by.
_DIRECT = -1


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

    It is one chain of steps, since Flink's planner walks every path through a graph, and branches multiply those.
    """

    def expand(self, inputs: beam.PCollection[SortedTables]) -> beam.PCollection[Group]:
        job = self.job
        return (
            inputs
            | "Route" >> beam.FlatMap(_routes, job)
            | "Spread to groups" >> beam.Reshuffle()
            | "To groups" >> Exchange(job, _send_to_groups)
            | "Regroup" >> beam.FlatMap(_regroup, job)
            | "Spread to buckets" >> beam.Reshuffle()
            | "To buckets" >> Exchange(job, _send)
        )


def _routes(given: SortedTables, job: Job) -> Iterator[_Route]:
    name, tables, order, tuning = given.name, given.tables, given.order, job.tuning
    size = sum(table.size for table in tables)
    has_few_blocks = min(len(tables), order.buckets) <= tuning.direct_fanout
    if has_few_blocks or size >= len(tables) * order.buckets * tuning.least_block_bytes:
        yield from (_Route(name, table, order) for table in tables)
        return
    stride = max(2, math.isqrt(order.buckets))  # With 1 it would pass the groups by, and keep its lane.
    lanes = math.ceil(size * stride / order.buckets / tuning.bucket_bytes)
    yield from (_Route(name, table, order, stride, index % lanes) for index, table in enumerate(tables))


@heavy
def _send(route: _Route, job: Job) -> Iterator[tuple[Key, Block]]:
    table = route.table.load()
    slices = (((route.name, bucket, route.lane), rows) for bucket, rows in route.order.route(table, route.stride))
    yield from pack_slices(job, route.table.path, table, slices)


def _send_to_groups(route: _Route, job: Job) -> Iterator[tuple[Key, Any]]:
    """Yields each block with its order, or just the route if it needs no groups."""
    if route.stride == 1:
        yield (route.name, _DIRECT, 0), route
    else:
        yield from ((key, (route.order, block)) for key, block in _send(route, job))


def _regroup(group: tuple[Key, Iterable[Any]], job: Job) -> Iterator[_Route]:
    (name, bucket, _), sent = group[0], iter(group[1])
    if bucket == _DIRECT:
        yield from sent
        return
    order, first = next(sent)
    for tables in _bounded(map(unpack, chain([first], (block for _, block in sent))), job.tuning.bucket_bytes):
        yield _Route(name, job.stager.write_table("runs", order.merge(tables)), order)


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
