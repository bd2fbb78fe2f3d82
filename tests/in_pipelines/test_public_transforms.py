"""`BuildDataset` on files, `ReadRecords` and `WriteShards`, under a plain pipeline."""

import datetime

import apache_beam as beam
import pandas as pd
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to

import featmill
from featmill import Spec, SpecError
from featmill.pipelines import BuildDataset
from featmill.transforms import ReadRecords, WriteShards
from tests.building import PENGUINS, build, command, records, shard_hashes, write
from tests.in_pipelines.running import QUICK, counters, plain_pipeline

CSV = PENGUINS.with_suffix(".csv")


def test_two_builds_in_one_pipeline_give_what_the_command_gives(tmp_path):
    spec = Spec.load(PENGUINS).to_dict()
    spec["output"] |= QUICK
    pipeline = plain_pipeline()
    first = pipeline | "first" >> BuildDataset(spec, tmp_path / "first")
    _ = pipeline | "second" >> BuildDataset(spec | {"seed": 99}, tmp_path / "second")
    assert_that(first | beam.Map(lambda manifest: manifest["rows"]["read"]), equal_to([344]))
    result = pipeline.run()

    expected = shard_hashes(build(spec, tmp_path / "alone"))
    assert shard_hashes(featmill.open(tmp_path / "first")) == expected
    assert not set(shard_hashes(featmill.open(tmp_path / "second")).values()) & set(expected.values())
    for step in ("first", "second"):
        counted = counters(result, step)
        assert (counted["rows_read"], counted["rows_rejected"], counted["rows_written"]) == (344, 2, 342)


def test_reading_and_writing_twice_in_one_pipeline(tmp_path):
    pipeline = plain_pipeline(runtime_type_check=False)
    penguins = ReadRecords(CSV, {"species": "string", "body_mass_g": "int"})
    batches = pipeline | "read" >> penguins
    assert batches.element_type is pa.RecordBatch
    _ = batches | beam.Reshuffle() | "write" >> WriteShards(tmp_path / "a", penguins.schema, optional=["body_mass_g"])

    path = write(tmp_path / "in.txt", "n;w1;w2\n1;0.5;1.5\nx;0;0\n")
    columns = {"n": "int", "w": {"from": "w{1..2}", "type": "float"}}
    read = pipeline | "again" >> ReadRecords(
        path, columns, options={"format": "csv", "delimiter": ";"}, with_rejects=True
    )
    assert_that(read["records"] | beam.FlatMap(pa.RecordBatch.to_pylist), equal_to([{"n": 1, "w": [0.5, 1.5]}]))
    places = read["rejects"] | beam.Map(lambda one: (one["record"], one["feature"], one["raw"]))
    assert_that(places, equal_to([(2, "n", "x;0;0")]), label="rejects")

    typed = pa.record_batch(
        {
            "small": pa.array([-3], pa.int8()),
            "pair": pa.array([[0.5, 2]], pa.list_(pa.float32(), 2)),
            "words": pa.array([[["a"], [], ["b", ""]]]),
            "kind": pa.array(["k"]).dictionary_encode(),
            "raw": pa.array([b"\xff"], pa.large_binary()),
            "day": [datetime.date(1970, 1, 2)],
            "flag": [True],
        }
    )
    _ = pipeline | beam.Create([typed]) | "typed" >> WriteShards(tmp_path / "b", typed.schema, split="test", shards=3)
    result = pipeline.run()

    table = pd.read_csv(CSV)
    expected = [(name.encode(), 0 if pd.isna(mass) else mass) for name, mass in table[penguins.schema.names].values]
    written = records(featmill.open(tmp_path / "a"))
    assert sorted((one["species"][0], one.get("body_mass_g", [0])[0]) for one in written) == sorted(expected)
    other = featmill.open(tmp_path / "b")
    assert len(other.files("test")) == 3
    assert records(other, "test") == [
        {"small": [-3], "pair": [0.5, 2], "kind": [b"k"], "raw": [b"\xff"], "day": [86400], "flag": [1]}
        | {"words": [b"a", b"b", b""], "words$row_lengths_1": [1, 0, 2]}
    ]
    assert command("verify", tmp_path / "a").exit_code == 0
    assert counters(result, "again") == {"rows_read": 2, "rows_rejected": 1}
    assert counters(result, "write")["rows_written"] == 344


def test_a_bad_row_fails_a_plain_read(tmp_path):
    pipeline = plain_pipeline()
    _ = pipeline | ReadRecords(write(tmp_path / "in.csv", "n\n1\nx\n"), {"n": "int"})
    with pytest.raises(Exception, match=r"in.csv, record 2: 'n': not an integer.*with_rejects=True"):
        pipeline.run()


def test_mistakes_show_while_the_pipeline_is_made(tmp_path):
    schema = pa.schema({"n": pa.int64()})
    with pytest.raises(SpecError, match="Did you mean 'species'"):
        _ = plain_pipeline() | ReadRecords(CSV, {"specie": "string"})
    with pytest.raises(SpecError, match="doesn't run"):
        ReadRecords(CSV, {"species": {"type": "string", "steps": ["vocabulary"]}})
    with pytest.raises(SpecError, match="an Example can't hold"):
        WriteShards(tmp_path, pa.schema({"s": pa.struct({"a": pa.int64()})}))
    with pytest.raises(SpecError, match="which the schema lacks"):
        WriteShards(tmp_path, schema, optional=["m"])
    with pytest.raises(beam.typehints.TypeCheckError):
        _ = plain_pipeline() | beam.Create(["text"]) | WriteShards(tmp_path, schema)


def test_the_coder_leaves_out_a_slices_parent_and_estimates_without_encoding(monkeypatch):
    coder = beam.coders.registry.get_coder(pa.RecordBatch)
    piece = pa.record_batch({"n": range(100_000)}).slice(7, 10)
    assert coder.decode(coder.encode(piece)).to_pydict() == {"n": list(range(7, 17))}
    assert len(coder.encode(piece)) < 1000
    monkeypatch.delattr(pa.ipc, "new_stream")
    assert coder.get_impl().estimate_size(piece) == 80
