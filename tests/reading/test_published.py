"""Public files, held against their published answers or against what pyarrow, pandas and TensorFlow read."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from featmill.errors import DataError
from tests.building import SHARED, build, needs_shared, records
from tests.reading.tables import read

pytestmark = needs_shared
DATA = SHARED / "data"


def test_csv_spectrum():
    paths = sorted((DATA / "csv_spectrum/csvs").glob("*.csv"))
    assert len(paths) == 11
    for path in paths:
        answer = json.loads((DATA / f"csv_spectrum/json/{path.stem}.json").read_text(encoding="utf-8"))
        for piece_bytes in (None, 5):
            found = read(path, dict.fromkeys(answer[0], "string"), piece_bytes)
            assert found.rows == [tuple(cell or None for cell in row.values()) for row in answer], path


@pytest.mark.parametrize("name", ["weather", "weather-deflate", "weather-snappy", "weather-zstd"])
def test_avro(name):
    answer = [tuple(json.loads(line).values()) for line in (DATA / "avro/weather.json").read_text().splitlines()]
    assert read(DATA / f"avro/{name}.avro", {"station": "string", "time": "int", "temp": "int"}).rows == answer


def test_avro_with_a_wrong_snappy_checksum(tmp_path):
    content = bytearray((DATA / "avro/weather-snappy.avro").read_bytes())
    content[-17] ^= 1
    (tmp_path / "t.avro").write_bytes(content)
    with pytest.raises(DataError, match=r"t\.avro.*checksum"):
        read(tmp_path / "t.avro", {"temp": "int"})


def declared(type, shape=()):
    if pa.types.is_list(type):
        return declared(type.value_type, (*shape, None))
    tests = {"int": pa.types.is_integer, "bool": pa.types.is_boolean, "timestamp": pa.types.is_timestamp}
    tests["float"] = lambda one: pa.types.is_floating(one) or pa.types.is_decimal(one)
    return next((name for name, test in tests.items() if test(type)), "string"), *shape


def as_featmill_has_it(value):
    if isinstance(value, datetime):
        return value.replace(tzinfo=UTC).timestamp() // 1
    return value.decode() if isinstance(value, bytes) else float(value) if isinstance(value, Decimal) else value


def test_parquet_columns_are_what_pyarrow_reads():
    paths = sorted((DATA / "parquet").glob("*.parquet"))
    assert len(paths) == 9
    for path in paths:
        table = pq.read_table(path).flatten()
        for field, column in zip(table.schema, table.columns, strict=True):
            type, *shape = declared(field.type)
            gaps = {"steps": ["is_missing"]} if shape else {"optional": True}
            found = read(path, {field.name: {"type": type, "shape": shape, **gaps}})
            expected = list(map(as_featmill_has_it, column.to_pylist()))
            if field.type == pa.float32():  # Read as the decimal that it stands for.
                expected = [float(str(value)) for value in column.to_numpy()]
            if (path.stem, field.name) == ("nested_lists.snappy", "a"):  # A null among lists is an empty list.
                expected = [[[inner or [] for inner in middle] for middle in row] for row in expected]
            assert found.columns[field.name] == expected, (path, field.name)


def tensorflows_records(path):
    import tensorflow as tf

    return next(tf.data.TFRecordDataset(str(path), "GZIP" * (path.suffix == ".gz")).batch(20_000).as_numpy_iterator())


def values_of(feature):
    kind = feature.WhichOneof("kind")
    if kind == "float_list":  # A float32 is read as its shortest decimal.
        return [float(str(np.float32(value))) for value in feature.float_list.value]
    return kind and list(getattr(feature, kind).value)


@pytest.mark.parametrize("name", ["astronet/test_dataset.tfrecord", "tfx_taxi_example/data_tfrecord-00001-of-00002.gz"])
def test_examples_are_what_tensorflow_reads(name):
    from tensorflow.core.example.example_pb2 import Example

    path = DATA / "tfrecords" / name
    examples = [Example.FromString(record).features.feature for record in tensorflows_records(path)]
    types = {"int64_list": "int", "float_list": "float", "bytes_list": "bytes"}
    features = {key: (types[kind], None) for one in examples for key in one if (kind := one[key].WhichOneof("kind"))}
    assert read(path, features).columns == {key: [values_of(one[key]) for one in examples] for key in features}


def test_sequence_examples_are_what_tensorflow_reads():
    from tensorflow.core.example.example_pb2 import SequenceExample

    path = DATA / "tfrecords/tfx_sequence_example/data_tfrecord-00000-of-00001.gz"
    expected = []
    for one in map(SequenceExample.FromString, tensorflows_records(path)):
        lists = one.feature_lists.feature_list
        steps = [values_of(step) for step in lists["s"].feature] if "s" in lists else None
        expected.append(
            ((values_of(one.context.feature["i"]) or [None])[0], values_of(one.context.feature["f"]), steps)
        )
    assert len(expected) == 15_000
    assert read(path, {"i": "int", "f": ("float", None), "s": ("bytes", None, None)}).rows == expected


def test_messy_tables_need_no_option_but_the_encoding():
    air = read(DATA / "messy/AirQualityUCI.csv", {"Date": "timestamp", "T": "float"}, missing=-200).columns
    temperatures = pd.Series(air["T"])
    assert (len(temperatures), temperatures.isna().sum(), round(temperatures.mean(), 4)) == (9357, 366, 18.3178)
    assert air["Date"][0] == datetime(2004, 3, 10, tzinfo=UTC).timestamp()

    path = DATA / "messy/API_SP.POP.TOTL_DS2_en_csv_v2.csv"
    by_pandas = pd.read_csv(path, skiprows=4, dtype={"2016": "Int64"})["2016"]
    assert read(path, {"2016": "int"}).columns["2016"] == [None if pd.isna(one) else one for one in by_pandas]

    path = DATA / "messy/utf-16le_encoded.csv"
    first = pd.read_csv(path, encoding="utf-16", sep=None, engine="python", dtype=str).iloc[:, 0]
    assert read(path, {first.name.strip(): "string"}, encoding="utf-16").rows == [(one.strip(),) for one in first]
    with pytest.raises(DataError, match=r"input\.encoding"):
        read(path, {first.name.strip(): "string"})


def test_sms_quotes_never_lose_rows_in_silence():
    path, options = DATA / "sms_spam/sms.tsv", {"columns": ["kind", "text"]}
    with pytest.raises(DataError, match="quote: null"):
        read(path, {"text": "string"}, **options)
    assert len(read(path, {"text": "string"}, quote=None, **options).rows) == 5574


def test_bitly_builds_with_its_counts(tmp_path):
    data = build(SHARED / "specs/bitly.yaml", tmp_path / "out")
    assert data.manifest["rows"] == {"read": 3560, "accepted": 3440, "rejected": 0, "filtered": 120}
    written = [record for split in data.manifest["splits"] for record in records(data, split)]
    no_zone = list(data.vocabulary("zone").tokens).index("")
    assert sum("position" in record for record in written) == 2919
    assert sum(record["zone"] == [no_zone] for record in written) == 521
