"""Compresses each bucket, and joins each shard's buckets into its file."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import apache_beam as beam
import pyarrow as pa

from featmill.encoding.sharding import in_position_order
from featmill.encoding.tfrecord import gzip_member
from featmill.errors import DataError, SpecError
from featmill.transforms import progress
from featmill.transforms.additions import Addition
from featmill.transforms.encode_features import RecordKinds
from featmill.transforms.gather import Gather
from featmill.transforms.job import FILES, Job, StagedFile
from featmill.transforms.number_records import SplitSizes
from featmill.transforms.shuffle import Key, opened
from featmill.transforms.shuffle_records import Sharding
from featmill.values.arrays import from_ipc


@dataclass(frozen=True)
class _Compressed:
    bucket: int
    path: str
    records: int


@dataclass(frozen=True)
class _Shard:
    split: str
    index: int
    file: StagedFile
    records: int


class WriteBuckets(beam.PTransform):
    """Buckets are compressed in parallel even for a single shard, and no worker holds more than one of them."""

    def __init__(self, job: Job, sizes: Any, kinds: Any, sharding: Any) -> None:
        super().__init__()
        self.job = job
        self.sizes = sizes
        self.kinds = kinds
        self.sharding = sharding

    def expand(self, buckets: beam.PCollection[tuple[Key, Iterable[Any]]]) -> beam.PCollection[Addition]:
        sizes, kinds, sharding = map(beam.pvalue.AsSingleton, (self.sizes, self.kinds, self.sharding))
        compressed = buckets | "Compress" >> beam.Map(_compress, self.job, kinds, sharding)
        every_shard = self.sharding | "Every shard" >> beam.FlatMap(_every_shard)
        return (
            (compressed, every_shard)
            | beam.Flatten()
            | "By shard" >> beam.GroupByKey()
            | "Join" >> beam.Map(_join, self.job)
            | Gather()
            | "Account" >> beam.Map(_account, self.job, sizes, sharding)
        )


def _compress(group: tuple[Key, Iterable[Any]], job: Job, kinds: RecordKinds, sharding: Sharding) -> tuple[Key, Any]:
    (split, bucket), blocks = group
    shards, level = sharding[split], job.plan.spec.output.compression_level
    rows = in_position_order(pa.concat_tables(map(from_ipc, opened(blocks))))
    path = job.stage("buckets", shards.members(bucket, rows, kinds.encoder(job, split), level))
    progress.count_rows(job.id, progress.WRITTEN, len(rows))
    return (split, bucket // shards.buckets_in_shard), _Compressed(bucket, path, len(rows))


def _every_shard(sharding: Sharding) -> Iterator[tuple[Key, Any]]:
    """So that a shard with no records gets its file too."""
    return (((split, index), None) for split, shards in sharding.items() for index in range(shards.shards))


def _join(group: tuple[Key, Iterable[Any]], job: Job) -> _Shard:
    (split, index), found = group
    buckets = sorted(filter(None, found), key=lambda one: one.bucket)
    chunks = (FILES.read(one.path) for one in buckets)
    file = job.stage_for_dataset(chain(chunks, [] if buckets else [gzip_member(b"", 1)]))
    return _Shard(split, index, file, sum(one.records for one in buckets))


def _account(written: list[_Shard], job: Job, sizes: SplitSizes, sharding: Sharding) -> Addition:
    files: dict[str, StagedFile] = {}
    splits = {}
    for split, shards in sharding.items():
        of_split = sorted((shard for shard in written if shard.split == split), key=lambda shard: shard.index)
        records = sum(shard.records for shard in of_split)
        if records != sizes.records[split] or len(of_split) != shards.shards:
            found = f"{records:,} records in {len(of_split):,} shards, of {sizes.records[split]:,} in {shards.shards:,}"
            raise DataError(f"The runner lost or repeated part of {split}: there are {found}. Run the build again.")
        listed = []
        for shard in of_split:
            path = job.plan.spec.output.shard_path(split, shard.index, shards.shards)
            if files.setdefault(path, shard.file) is not shard.file:
                raise SpecError(f"`output.path_template` gives {path} to two shards. Add {{split}} and {{shard}}.")
            listed.append(
                {"path": path, "records": shard.records, "bytes": shard.file.size, "sha256": shard.file.sha256}
            )
        splits[split] = {"rows": sizes.rows[split], "records": records, "shards": listed}
    return Addition(files, {"splits": splits})
