"""Sends each record to the bucket that its position lies in."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa

from featmill.shards.sharding import SplitShards, in_position_order
from featmill.staging.job import Job
from featmill.staging.parts import SplitSizes
from featmill.storage.beam_files import FILES
from featmill.storage.paths import is_url
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.shuffle import Key, Shuffle, StagedRows, bounded_tables
from featmill.transforms.exchange.stage import Stage
from featmill.transforms.writing.encode_parts import Run
from featmill.values.arrays import from_ipc, to_ipc

Sharding = dict[str, SplitShards]


@dataclass(frozen=True)
class _Leg:
    """A run, and how many buckets go together on its next trip. Lanes keep a group from growing with the input."""

    run: Run
    shards: SplitShards
    stride: int = 1
    lane: int = 0

    def cut(self, run: pa.Table) -> Iterator[tuple[Key, slice]]:
        for bucket, rows in self.shards.route(run, self.stride):
            yield (self.run.split, bucket + self.lane * self.shards.buckets), rows


class Shuffled(NamedTuple):
    """Each of the `buckets` is a key with its blocks. `sharding` has one element."""

    buckets: beam.PCollection[tuple[Key, Iterable[Any]]]
    sharding: beam.PCollection[Sharding]


class ShuffleRecords(Stage):
    """Cuts the splits into shards and buckets, and gathers each bucket's records.

    Every run has a block for every bucket, so blocks shrink as the input grows. Where they would be too small, the
    records first go to groups of buckets.
    """

    def __init__(self, job: Job, sizes: beam.PCollection[SplitSizes]) -> None:
        super().__init__(job)
        self.sizes = sizes

    def expand(self, runs: beam.PCollection[Run]) -> Shuffled:
        lay_out = beam.FlatMap(_lay_out, self.job, beam.pvalue.AsSingleton(self.sizes))
        laid_out = runs | Gather() | "Lay out" >> lay_out.with_outputs("direct", "by_group", main="sharding")
        regrouped = (
            laid_out.by_group
            | "Spread runs" >> beam.Reshuffle()
            | "To groups" >> _Route(self.job)
            | "Regroup" >> beam.FlatMap(_regroup, self.job, beam.pvalue.AsSingleton(laid_out.sharding))
        )
        legs = (laid_out.direct, regrouped) | beam.Flatten() | "Spread legs" >> beam.Reshuffle()
        return Shuffled(legs | "To buckets" >> _Route(self.job), laid_out.sharding)


def _lay_out(runs: list[Run], job: Job, sizes: SplitSizes) -> Iterator[Any]:
    sharding: Sharding = {}
    for split, records in sizes.records.items():
        of_split, tuning = [run for run in runs if run.split == split], job.tuning
        size = sum(run.size for run in of_split)
        example_bytes = sum(run.example_bytes for run in of_split)
        shards = sharding[split] = SplitShards.of(
            split, records, example_bytes, job.plan.spec.output, tuning.bucket_bytes
        )
        is_direct = (
            min(len(of_split), shards.buckets) <= tuning.direct_fanout
            or size >= len(of_split) * shards.buckets * tuning.least_block_bytes
        )
        tag, stride = ("direct", 1) if is_direct else ("by_group", math.isqrt(shards.buckets))
        lanes = 1 if is_direct else math.ceil(size * stride / shards.buckets / tuning.bucket_bytes)
        legs = (_Leg(run, shards, stride, index % lanes) for index, run in enumerate(of_split))
        yield from (beam.pvalue.TaggedOutput(tag, leg) for leg in legs)
    yield sharding


class _Route(Stage):
    """Gives each bucket, or group of buckets, with its blocks."""

    def expand(self, legs: beam.PCollection[_Leg]) -> beam.PCollection[tuple[Key, Iterable[Any]]]:
        if self.job.tuning.by_reference and not is_url(self.job.staging):
            return legs | "Point" >> beam.FlatMap(_point) | beam.GroupByKey()
        return legs | Shuffle(self.job, _copy)


def _point(leg: _Leg) -> Iterator[tuple[Key, Any]]:
    run = from_ipc(FILES.mapped(leg.run.path))
    return ((key, StagedRows(leg.run.path, rows)) for key, rows in leg.cut(run))


def _copy(leg: _Leg, job: Job) -> Iterator[tuple[Key, Any]]:
    run = from_ipc(FILES.read(leg.run.path))
    return ((key, to_ipc(run[rows])) for key, rows in leg.cut(run))


def _regroup(group: tuple[Key, Iterable[Any]], job: Job, sharding: Sharding) -> Iterator[Any]:
    (split, _), blocks = group
    for tables in bounded_tables(blocks, job.tuning.bucket_bytes):
        yield _Leg(Run.of(job, split, in_position_order(pa.concat_tables(tables))), sharding[split])
