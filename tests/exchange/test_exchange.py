"""The exchange, on both of its transports."""

import re
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to

from featmill.shards.sharding import POSITION, SplitShards
from featmill.staging import blocks
from featmill.staging.job import Job, Tuning
from featmill.staging.stager import Stager
from featmill.transforms.exchange import exchange_rows
from featmill.transforms.exchange.exchange_rows import ExchangeRows, SortedTables
from tests.building import build, shard_hashes
from tests.splits.events import events_spec, write_events

both_transports = pytest.mark.parametrize("by_reference", [True, False], ids=["by reference", "by value"])
# How every pickle starts that Python writes by default, or with its highest protocol.
PICKLE = re.compile(rb"\x80[\x04\x05]\x95.{4}\x00{4}", re.DOTALL)


def job_in(folder, **tuning):
    return Job("{}", str(folder), tuning=Tuning(**tuning))


def staged_files(job):
    return [path for path in Path(job.staging).rglob("*") if path.is_file()]


@both_transports
def test_values_arrive_as_they_were_sent(tmp_path, by_reference):
    job = job_in(tmp_path, by_reference=by_reference)
    sent = [(("a", 0, 0), pa.table({"n": [1, None]})), (("a", 1, 0), b""), (("b", 0, 2), (1, "two", [3.0]))]
    assert [(key, blocks.unpack(block)) for key, block in blocks.pack(job, sent)] == sent
    assert len(staged_files(job)) == int(by_reference)


def test_a_large_block_never_crosses_by_value(tmp_path):
    job = job_in(tmp_path, by_reference=False, most_block_bytes=1000)
    (_, small), (_, large) = blocks.pack(job, [(("a", 0, 0), np.arange(10)), (("a", 1, 0), np.arange(1000))])
    assert isinstance(small, bytes)
    assert not isinstance(large, bytes)
    assert blocks.unpack(large).tolist() == list(range(1000))


@both_transports
def test_slices_of_a_staged_table_are_not_staged_again(tmp_path, by_reference):
    job, table = job_in(tmp_path, by_reference=by_reference), pa.table({"n": range(9)})
    path = job.stager.write_table("runs", table).path
    ((_, block),) = blocks.pack_slices(job, path, table, [(("a", 0, 0), slice(2, 5))])
    assert blocks.unpack(block) == table[2:5]
    assert isinstance(block, bytes) != by_reference
    assert staged_files(job) == [Path(path)]


def positions_in(group):
    key, found = group
    return key, sorted(pa.concat_tables(map(blocks.unpack, found))[POSITION].to_pylist())


@both_transports
@pytest.mark.parametrize("levels", [1, 2])
def test_every_row_reaches_its_bucket_through_bounded_groups(tmp_path, monkeypatch, by_reference, levels):
    job = job_in(tmp_path, by_reference=by_reference, bucket_bytes=2000, direct_fanout=1 if levels == 2 else 16)
    positions = np.sort(np.random.default_rng(0).permutation(1600).reshape(16, 100))
    tables = [job.stager.write_table("runs", pa.table({POSITION: run})) for run in positions]
    bounded, group_bytes = exchange_rows._bounded, []

    def measured(received, limit):
        received = list(received)
        group_bytes.append(sum(table.nbytes for table in received))
        return bounded(received, limit)

    monkeypatch.setattr(exchange_rows, "_bounded", measured)
    given = SortedTables("train", tables, SplitShards("train", 1600, 1600, shards=4, buckets_in_shard=4))
    expected = [(("train", bucket, 0), list(range(100 * bucket, 100 * bucket + 100))) for bucket in range(16)]
    with beam.Pipeline("FnApiRunner") as pipeline:
        buckets = pipeline | beam.Create([given], reshuffle=False) | ExchangeRows(job)
        assert_that(buckets | beam.Map(positions_in), equal_to(expected))
    assert sum(group_bytes) == positions.nbytes * (levels - 1)
    assert all(size <= job.tuning.bucket_bytes for size in group_bytes)


def test_a_build_stages_no_pickle_and_writes_the_same_shards_on_both_transports(tmp_path, monkeypatch):
    """By reference every block lies in a staged file, so these are all the bytes that a build reads back."""
    write_events(tmp_path)
    features = {"row": {"type": "float", "steps": ["zscore"]}, "kind": {"type": "string", "steps": ["vocabulary"]}}
    spec = events_spec(tmp_path, features=features, split={"stratify_by": "kind"})
    by_value = build(spec, tmp_path / "by value", by_reference=False, unit_bytes=6000)
    write, stages, with_pickles = Stager.write, set(), set()

    def inspected(stager, stage, chunks):
        path = write(stager, stage, chunks)
        stages.add(stage)
        if PICKLE.search(Path(path).read_bytes()):
            with_pickles.add(stage)
        return path

    monkeypatch.setattr(Stager, "write", inspected)
    by_reference = build(spec, tmp_path / "by reference", by_reference=True, unit_bytes=6000)
    assert stages >= {"rows", "ranks", "splits", "shuffle", "fits", "runs", "statistics"}
    assert not with_pickles
    assert shard_hashes(by_reference) == shard_hashes(by_value)
    assert by_reference.manifest["fitted"] == by_value.manifest["fitted"]
