"""One table gives the same values, whichever library writes it in whichever format, and as a pipeline's rows."""

import json
import struct
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from featmill.readers.given_rows import given_batches
from featmill.spec.inputs import ReaderOptions
from featmill.values.convert import convert
from featmill.values.kinds import Kind
from featmill.values.typed import with_logical_types
from tests.building import write
from tests.reading.tables import avro_bytes, example, parquet_bytes, read, tfrecord_bytes

ROWS = 60
NEVER = date(9999, 12, 31)
TYPES = {"id": "int", "count": "int", "single": "float", "double": "float", "price": "float", "paid": "bool"}
TYPES |= {"day": "timestamp", "at": "timestamp", "zoned": "timestamp", "town": "string"}
MISSING = ["9999-12-31", "-99.9"]


def make_table(seed):
    """Returns a table with nulls in most columns, and the values that it stands for."""
    chance = np.random.default_rng(seed)

    def some(values):
        return [None if chance.random() < 0.15 else value for value in values]

    seconds = some(chance.integers(3 * 10**8, 2 * 10**9, ROWS).tolist())
    days = some(chance.integers(3000, 20_000, ROWS).tolist())
    hundredths = some(chance.integers(-99_999, 99_999, ROWS).tolist())
    expected = {
        "id": chance.integers(-(2**62), 2**62, ROWS).tolist(),
        "count": some(chance.integers(-100, 100, ROWS).tolist()),
        "single": [None, *some((chance.integers(0, 10**5, ROWS - 1) / 1000).tolist())],
        "double": some((chance.integers(-(10**9), 10**9, ROWS) / 10**6).tolist()),
        "price": [None if count is None else count / 100 for count in hundredths],
        "paid": some((chance.random(ROWS) < 0.5).tolist()),
        "day": [None, *(day and day * 86_400 for day in days[1:])],
        "at": seconds,
        "zoned": seconds,
        "town": some(chance.choice(["Zürich", "007", 'a "b", c', "NA", "1.10"], ROWS).tolist()),
    }
    microseconds = pa.array([second and second * 10**6 + 250_000 for second in seconds])
    columns = {name: pa.array(values) for name, values in expected.items()} | {
        "count": pa.array(expected["count"], pa.int8()),
        "single": pa.array([-99.9, *expected["single"][1:]], pa.float32()),
        "price": pa.array([count and Decimal(count) / 100 for count in hundredths], pa.decimal128(7, 2)),
        "day": pa.array([NEVER, *(day and date(1970, 1, 1) + timedelta(day) for day in days[1:])]),
        "at": microseconds.cast(pa.timestamp("us")),
        "zoned": microseconds.cast(pa.timestamp("us", "Asia/Tokyo")),
    }
    return pa.table(columns), expected


def pandas_json(table, path):
    """pandas would write the digits of each float32 widened, which are then what the file says."""
    frame = table.to_pandas().assign(single=table["single"].cast(pa.string()).cast(pa.float64()).to_numpy())
    frame.to_json(path, orient="records", lines=True, date_format="iso", double_precision=6)


def avro(table, path):
    micros = {"type": "long", "logicalType": "timestamp-micros"}
    types = {"id": "long", "count": "int", "single": "float", "double": "double", "paid": "boolean", "town": "string"}
    types |= {"price": {"type": "bytes", "logicalType": "decimal", "precision": 7, "scale": 2}, "zoned": micros}
    types |= {"day": {"type": "int", "logicalType": "date"}, "at": micros | {"logicalType": "local-timestamp-micros"}}
    write(path, avro_bytes(table.to_pylist(), {name: ["null", type] for name, type in types.items()}))


def polars(table):
    return pl.from_arrow(table).with_columns(pl.col("town").cast(pl.Categorical))


WRITERS = {
    "pandas.csv": lambda table, path: table.to_pandas().to_csv(path, index=False),
    "pandas.tsv": lambda table, path: (
        table.to_pandas().astype({"price": float}).to_csv(path, sep="\t", decimal=",", index=False)
    ),
    "pandas.parquet": lambda table, path: table.to_pandas(strings_to_categorical=True).to_parquet(path),
    "pandas.jsonl": pandas_json,
    "arrow.csv": pyarrow.csv.write_csv,
    "arrow.parquet": lambda table, path: pq.write_table(table, path, row_group_size=16),
    "spark.parquet": lambda table, path: pq.write_table(table, path, flavor="spark", store_schema=False),
    "polars.csv": lambda table, path: polars(table).write_csv(path),
    "polars.parquet": lambda table, path: polars(table).write_parquet(path),
    "polars.jsonl": lambda table, path: polars(table).write_ndjson(path),
    "polars.json": lambda table, path: polars(table).write_json(path),
    "fastavro.avro": avro,
}


def given(elements, types, **options):
    wanted = {name: [kind if isinstance(kind, Kind) else Kind(kind)] for name, kind in types.items()}
    (batch,) = given_batches(elements, wanted, ReaderOptions(**options))
    cells, conventions = batch.raw.cells, batch.raw.conventions
    converted = {name: convert(cells[name], kinds[0], conventions.of(name)) for name, kinds in wanted.items()}
    assert not any(column.bad for column in converted.values())
    assert batch.raw.places["broken"].null_count == len(batch.raw)
    return {name: column.values.to_pylist() for name, column in converted.items()}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", WRITERS)
def test_every_writer_gives_the_same_values(tmp_path, name, seed):
    table, expected = make_table(seed)
    WRITERS[name](table, tmp_path / name)
    found = read(tmp_path / name, TYPES, 2000, missing=MISSING)
    assert (found.rejects, found.columns) == ([], expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_pipelines_rows_give_them_too(seed):
    table, expected = make_table(seed)
    frame = table.to_pandas()
    numpy_rows = [{name: frame[name].array[row] for name in TYPES} for row in range(ROWS)]
    for elements in ([table], [polars(table).to_arrow()], numpy_rows):
        assert given(elements, TYPES, missing=MISSING) == expected


def test_float32_in_lists(tmp_path):
    point = np.array([0.1, 0.7], np.float32)
    contents = {
        "t.parquet": parquet_bytes(pa.table({"x": [point]})),
        "t.avro": avro_bytes([{"x": point.tolist()}], {"x": {"type": "array", "items": "float"}}),
        "t.tfrecord": tfrecord_bytes(tmp_path, [example({"x": point.tolist()})]),
    }
    for name, content in contents.items():
        assert read(write(tmp_path / name, content), {"x": ("float", 2)}).rows == [([0.1, 0.7],)]
    assert given([{"x": point}], {"x": Kind("float", (2,))}) == {"x": [[0.1, 0.7]]}
    assert given([{"x": point[None]}], {"x": Kind("float", (1, 2))}) == {"x": [[[0.1, 0.7]]]}


def test_types_that_text_formats_lack(tmp_path):
    key, at = uuid.UUID(int=2**100 + 5), datetime(1970, 1, 2, 0, 0, 1, 500_000, UTC)
    row = {"key": key, "wait": timedelta(days=1, seconds=1.5), "clock": time(1, 2, 3, 500_000), "at": at}
    types = {"key": "string", "wait": "float", "clock": "string", "at": "string"}
    expected = {"key": [str(key)], "wait": [86_401.5], "clock": ["01:02:03.5"], "at": ["1970-01-02 00:00:01.5Z"]}
    avro_types = {
        "key": {"type": "fixed", "name": "key", "size": 16, "logicalType": "uuid"},
        "wait": {"type": "fixed", "name": "wait", "size": 12, "logicalType": "duration"},
        "clock": {"type": "int", "logicalType": "time-millis"},
        "at": {"type": "long", "logicalType": "timestamp-nanos"},
    }
    stored = row | {"key": key.bytes, "wait": struct.pack("<3I", 0, 1, 1500), "at": 86_401_500_000_000}
    pd.DataFrame([row]).to_parquet(tmp_path / "pandas.parquet")
    pl.DataFrame([row | {"key": str(key)}]).write_parquet(tmp_path / "polars.parquet")
    write(tmp_path / "t.avro", avro_bytes([stored], avro_types))
    assert read(tmp_path, types).columns == {name: values * 3 for name, values in expected.items()}
    assert given([row], types) == expected


def test_pandas_periods_and_intervals(tmp_path):
    months = pd.PeriodIndex(["1970-03", None], freq="M")
    pd.DataFrame({"month": months, "band": pd.interval_range(0, 2)}).to_parquet(path := tmp_path / "t.parquet")
    assert read(path, {"month": "timestamp", "band.right": "int"}).rows == [(59 * 86_400, 1), (None, 2)]
    assert read(path, {"month": "string"}).columns["month"] == ["1970-03", None]
    assert list(read(path, {"month": "int"}).reasons) == [1]
    assert list(read(path, {"band": "float"}).reasons) == [1, 2]


def test_periods_of_an_older_pandas_where_none_has_registered_their_type():
    metadata = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": '{"freq": "A-DEC"}'}
    years = pa.field("x", pa.int64(), metadata=metadata)
    batch = pa.RecordBatch.from_pylist([{"a": [{"x": 1}]}], pa.schema({"a": pa.list_(pa.struct([years]))}))
    periods = with_logical_types(batch)["a"].flatten().field("x")
    assert given([pa.table({"x": periods})], {"x": "timestamp"}) == {"x": [365 * 86_400]}


def test_sparks_intervals_are_seconds(tmp_path):
    described = {"type": "struct", "fields": [{"name": "wait", "type": "interval day to second"}]}
    metadata = {"org.apache.spark.sql.parquet.row.metadata": json.dumps(described)}
    content = parquet_bytes(pa.table({"wait": [90 * 10**6]}, metadata=metadata))
    assert read(write(tmp_path / "t.parquet", content), {"wait": "int"}).rows == [(90,)]
