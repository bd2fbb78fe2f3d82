"""Sends each record to the bucket that its position lies in."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam

from featmill.shards.sharding import SplitShards
from featmill.staging.blocks import Group
from featmill.staging.job import Job
from featmill.staging.parts import SplitSizes
from featmill.transforms.exchange.exchange_rows import ExchangeRows, SortedTables
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.stage import Stage
from featmill.transforms.writing.encode_parts import Run

Sharding = dict[str, SplitShards]


class Shuffled(NamedTuple):
    """Each of the `buckets` is a key with its blocks. `sharding` has one element."""

    buckets: beam.PCollection[Group]
    sharding: beam.PCollection[Sharding]


class ShuffleRecords(Stage):
    """Cuts the splits into shards and buckets, and gathers each bucket's records."""

    def __init__(self, job: Job, sizes: beam.PCollection[SplitSizes]) -> None:
        super().__init__(job)
        self.sizes = sizes

    def expand(self, runs: beam.PCollection[Run]) -> Shuffled:
        lay_out = beam.FlatMap(_lay_out, self.job, beam.pvalue.AsSingleton(self.sizes))
        laid_out = runs | Gather() | "Lay out" >> lay_out.with_outputs("sharding", main="splits")
        return Shuffled(laid_out.splits | ExchangeRows(self.job), laid_out.sharding)


def _lay_out(runs: list[Run], job: Job, sizes: SplitSizes) -> Iterator[Any]:
    sharding: Sharding = {}
    for split, records in sizes.records.items():
        of_split = [run for run in runs if run.split == split]
        example_bytes = sum(run.example_bytes for run in of_split)
        sharding[split] = SplitShards.of(split, records, example_bytes, job.plan.spec.output, job.tuning.bucket_bytes)
        yield SortedTables(split, [run.table for run in of_split], sharding[split])
    yield beam.pvalue.TaggedOutput("sharding", sharding)
