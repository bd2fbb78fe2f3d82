import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featmill import DataError
from featmill.shards.buckets import members_of
from featmill.shards.examples import ExampleEncoder
from featmill.shards.sharding import POSITION, SplitShards
from featmill.shards.tfrecord import framed, gzip_member
from featmill.values.kinds import INT64_RANGE, Kind
from tests.building import parse_example

INTEGERS = st.integers(*INT64_RANGE)
FLOATS = st.floats(width=32, allow_nan=False)
BYTES = st.binary(max_size=5) | st.integers(120, 20_000).map(bytes)
FEATURES = {
    "int": (Kind("int"), INTEGERS),
    "id": (Kind("int", bounds=(0, 2**40)), st.integers(0, 2**40)),
    "signed": (Kind("int", bounds=(-1, 5)), st.integers(-1, 5)),
    "flag": (Kind("bool"), st.booleans()),
    "float": (Kind("float"), FLOATS),
    "größe/" + "x" * 200: (Kind("string"), st.text()),
    "maybe_bytes": (Kind("bytes", optional=True), st.none() | BYTES),
    "maybe_float": (Kind("float", optional=True), st.none() | FLOATS),
    "pair": (Kind("float", (2,)), st.lists(FLOATS, min_size=2, max_size=2)),
    "ints": (Kind("int", (None,), optional=True), st.none() | st.lists(INTEGERS, max_size=40)),
    "words": (Kind("bytes", (None,)), st.lists(BYTES, max_size=3)),
    "nested": (
        Kind("int", (None, None), optional=True),
        st.none() | st.lists(st.lists(INTEGERS, max_size=3), max_size=3),
    ),
}


def flat(value):
    if isinstance(value, list):
        return [leaf for item in value for leaf in flat(item)]
    return [value.encode() if isinstance(value, str) else value]


def encoded(kinds, rows):
    encoder = ExampleEncoder(kinds)
    columns = {name: pa.array([row[name] for row in rows], kind.arrow_type) for name, kind in kinds.items()}
    return encoder.examples(encoder.compact(columns))


@given(st.data())
def test_protobuf_reads_what_the_encoder_wrote(data):
    names = data.draw(st.lists(st.sampled_from(list(FEATURES)), min_size=1, unique=True))
    rows = data.draw(
        st.lists(st.fixed_dictionaries({name: FEATURES[name][1] for name in names}), min_size=1, max_size=6)
    )
    for row, record in zip(rows, encoded({name: FEATURES[name][0] for name in names}, rows).to_pylist(), strict=True):
        expected = {name: flat(value) for name, value in row.items() if value is not None}
        if row.get("nested") is not None:
            expected["nested$row_lengths_1"] = [len(inner) for inner in row["nested"]]
        assert parse_example(record) == expected


@pytest.mark.parametrize("level", [0, 1, 2, 3, 6])
def test_tensorflow_reads_the_frames_and_the_padded_integers(tmp_path, level):
    import tensorflow as tf

    ids = [0, 127, 128, 2**40]
    records = encoded({"id": FEATURES["id"][0]}, [{"id": id} for id in ids])
    path = tmp_path / "shard"
    path.write_bytes(gzip_member(framed(records[:1]), level) + gzip_member(framed(records[1:]), level))
    batch = next(iter(tf.data.TFRecordDataset(str(path), "GZIP").batch(9)))
    assert tf.io.parse_example(batch, {"id": tf.io.FixedLenFeature([], tf.int64)})["id"].numpy().tolist() == ids


@given(st.lists(st.tuples(FEATURES["id"][1], FLOATS, st.booleans()), min_size=1))
def test_frames_from_the_template_are_those_made_record_by_record(rows):
    encoder = ExampleEncoder({name: FEATURES[name][0] for name in ("id", "float", "flag")})
    compact = encoder.compact(dict(zip(("id", "float", "flag"), map(pa.array, zip(*rows, strict=True)), strict=True)))
    assert encoder.tfrecords(compact).tobytes() == framed(encoder.examples(compact)).tobytes()


@pytest.mark.parametrize("value", [None, 6])
def test_a_value_that_its_slot_cannot_hold_is_an_error(value):
    with pytest.raises(DataError, match="'x' is declared"):
        encoded({"x": Kind("int", bounds=(0, 5))}, [{"x": value}])


@pytest.mark.parametrize("positions", [[0, 1], [0, 1, 1], [0, 1, 2, 2]])
def test_a_bucket_with_a_lost_or_repeated_record_is_not_written(positions):
    encoder = ExampleEncoder({"x": Kind("float")})
    rows = encoder.compact({"x": pa.array(np.zeros(len(positions)))}).append_column(POSITION, pa.array(positions))
    with pytest.raises(DataError, match="lost or repeated"):
        list(members_of(SplitShards("train", 3, 100, 1, 1), 0, [lambda: rows], 100))
