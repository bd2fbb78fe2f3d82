"""TFRecords that featmill didn't write."""

import pytest
import tensorflow as tf

import featmill
from featmill import DataError, SpecError
from featmill.shards.schema import parse_schema
from tests.building import SHARED, needs_shared, write
from tests.loading.numbered import example, numbers, plain, write_records

SPEC = {"n": tf.io.FixedLenFeature([], tf.int64), "words": tf.io.VarLenFeature(tf.string)}
SCHEMA = """
feature { name: "n" type: INT presence { min_fraction: 1 } shape {} }
feature { name: "words" type: BYTES }
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("foreign")
    for index, compression in enumerate(["", "GZIP", "ZLIB"]):
        write_records(folder / f"part-{index}.tfrecord", range(10 * index, 10 * index + 10), compression)
    write(folder / "part-3.tfrecord", b"")
    return folder


def test_patterns_are_a_list_or_comma_separated_and_compressed_or_not(folder):
    assert numbers(featmill.load(folder / "part-*", batch_size=7, schema=SPEC)) == list(range(30))
    for patterns in ([folder / "part-2*", folder / "**/part-?.*"], f"{folder}/part-2*, {folder}/part-[012].tfrecord"):
        assert numbers(featmill.load(patterns, batch_size=7, schema=SPEC)) == [*range(20, 30), *range(20)]
    assert plain(next(iter(featmill.load(folder / "part-1.tfrecord", raw=True, compression="GZIP")))) == example(10)


def test_a_schema_is_a_message_or_a_file(folder, tmp_path):
    for schema in (parse_schema(SCHEMA), write(tmp_path / "schema.pbtxt", SCHEMA)):
        batch = next(iter(featmill.load(folder / "*", batch_size=2, schema=schema, label="n")))
        assert plain(batch) == ({"words": [[], [b"w1"]]}, [0, 1])


def test_sparse_features_go_through_hooks_and_padding(folder):
    dataset = featmill.load(
        folder / "*", batch_size=2, schema=SPEC, lists="padded", filter=lambda example: example["n"] > 0
    )
    assert plain(next(iter(dataset)))["words"] == [[b"w1", b""], [b"w2", b"w2"]]


@pytest.mark.parametrize("workers", [2, 7])
def test_each_record_goes_to_one_worker(folder, workers):
    shares = [
        numbers(featmill.load(folder / "*", "all", 4, True, schema=SPEC, worker_index=index, worker_count=workers))
        for index in range(workers)
    ]
    assert all(shares)
    assert sorted(n for share in shares for n in share) == list(range(30))


def test_mistakes(folder, tmp_path):
    with pytest.raises(DataError, match=r"No file matches '.*/prat-\*'"):
        featmill.load([folder / "part-*", folder / "prat-*"], schema=SPEC)
    with pytest.raises(DataError, match=r"notes\.txt is not a TFRecord file"):
        featmill.load(write(tmp_path / "notes.txt", "Some notes on the data."), schema=SPEC)
    with pytest.raises(SpecError, match="for other TFRecords give `schema`"):
        featmill.load(folder / "part-*")
    with pytest.raises(SpecError, match="no splits or slices"):
        featmill.load(folder / "part-*", "train[:5]", schema=SPEC)
    with pytest.raises(SpecError, match="can't be read as a schema"):
        featmill.load(folder / "part-*", schema=tmp_path / "notes.txt")
    with pytest.raises(DataError, match="There is no data set in"):
        featmill.load(tmp_path / "nothing")


@needs_shared
def test_the_taxi_examples_of_tfx():
    folder = SHARED / "data/tfrecords/tfx_taxi_example"
    dataset = featmill.load(folder / "*.gz", batch_size=1000, schema=folder / "schema.pbtxt", features="fare")
    assert sum(batch["fare"].shape[0] for batch in dataset) == 15_000
