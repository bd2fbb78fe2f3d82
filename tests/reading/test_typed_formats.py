"""Parquet, Avro, TFRecord and workbooks."""

import io
import json
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from featmill.errors import DataError, SpecError
from tests.building import write
from tests.reading.tables import avro_bytes, example, parquet_bytes, read, read_text, tfrecord_bytes, workbook

AB = {"a": "int", "b": "string"}
MANY = [{"a": number, "b": f"text {number}"} for number in range(300)]
AVRO_AB = {"a": "long", "b": "string"}
NESTED = [
    {"user": {"id": 1, "name": "x"}, "objects": [{"label": "cat", "box": [1, 2]}], "scores": {"math": 0.5}},
    {"user": None, "objects": [], "scores": {}},
]
NESTED_FEATURES = {
    "USER.id": "int",
    "objects.label": ("string", None),
    "objects.box": ("int", None, 2),
    "scores.math": "float",
}
NESTED_ROWS = [(1, ["cat"], [[1, 2]], 0.5), (None, [], [], None)]
NOON = datetime(2020, 3, 25, 12, tzinfo=UTC)


def record(name, /, **types):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": type} for key, type in types.items()]}


def test_parquet_nested(tmp_path):
    schema = pa.Table.from_pylist(NESTED).schema.set(2, pa.field("scores", pa.map_(pa.string(), pa.float64())))
    content = parquet_bytes(pa.Table.from_pylist(NESTED, schema))
    assert read_text(tmp_path, "t.parquet", content, NESTED_FEATURES).rows == NESTED_ROWS
    assert list(read_text(tmp_path, "t.parquet", content, {"user": "int"}).reasons) == [1]
    with pytest.raises(SpecError, match=r"Did you mean 'user\.name'"):
        read_text(tmp_path, "t.parquet", content, {"user.nme": "string"})


def test_parquet_reads_only_the_wanted_columns_and_checks_their_pages(tmp_path):
    content = parquet_bytes(MANY, compression="none", write_page_checksum=True).replace(b"text 150", b"test 150", 1)
    assert read_text(tmp_path, "t.parquet", content, {"a": "int"}).columns["a"] == list(range(300))
    with pytest.raises(DataError, match=r"t\.parquet .*damaged.*checksum"):
        read_text(tmp_path, "t.parquet", content, AB)


def test_parquet_times_outside_the_range_of_nanoseconds(tmp_path):
    times = [datetime(9999, 12, 31, tzinfo=UTC), NOON]
    content = parquet_bytes(pa.table({"t": times}), use_deprecated_int96_timestamps=True)
    assert read_text(tmp_path, "t.parquet", content, {"t": "timestamp"}).columns["t"] == [
        one.timestamp() for one in times
    ]


@pytest.mark.parametrize("codec", ["parquet", "null", "deflate", "bzip2", "xz"])
def test_cuts_between_row_groups_and_blocks(tmp_path, codec):
    if codec == "parquet":
        path = write(tmp_path / "t.parquet", parquet_bytes(MANY, row_group_size=17))
    else:
        path = write(tmp_path / "t.avro", avro_bytes(MANY, AVRO_AB, codec=codec, sync_interval=200))
    for piece_bytes in (29, 700):
        found = read(path, AB, piece_bytes)
        assert found.rows == [tuple(row.values()) for row in MANY] and found.pieces > 2


def avro_of_one_block(codec, compress):
    """fastavro needs further packages for Snappy and Zstandard, so the block is put together here."""
    import fastavro

    schema, marker = record("row", **AVRO_AB), b"m" * 16
    rows, sink = io.BytesIO(), io.BytesIO()
    for row in MANY:
        fastavro.schemaless_writer(rows, schema, row)
    facts = {"avro.schema": json.dumps(schema).encode(), "avro.codec": codec.encode()}
    fastavro.schemaless_writer(sink, {"type": "map", "values": "bytes"}, facts)
    sink.write(marker)
    fastavro.schemaless_writer(sink, "long", len(MANY))
    fastavro.schemaless_writer(sink, "bytes", compress(rows.getvalue()))
    return b"Obj\x01" + sink.getvalue() + marker


def test_avro_with_snappy_and_zstandard(tmp_path):
    snappy = avro_of_one_block("snappy", lambda data: pa.compress(data, "snappy", True) + zlib.crc32(data).to_bytes(4))
    zstandard = avro_of_one_block("zstandard", lambda data: pa.compress(data, "zstd", True))
    for content in (snappy, zstandard):
        assert read_text(tmp_path, "t.avro", content, AB).rows == [tuple(row.values()) for row in MANY]
    with pytest.raises(DataError, match=r"t\.avro.*checksum"):
        read_text(tmp_path, "t.avro", snappy[:-17] + bytes([snappy[-17] ^ 1]) + snappy[-16:], AB)


def test_avro_nested_logical_types_and_unions(tmp_path):
    types = {
        "user": ["null", record("user", id="int", name="string")],
        "objects": {"type": "array", "items": record("thing", label="string", box={"type": "array", "items": "int"})},
        "scores": {"type": "map", "values": "double"},
    }
    assert read_text(tmp_path, "t.avro", avro_bytes(NESTED, types), NESTED_FEATURES).rows == NESTED_ROWS
    types = {
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "day": {"type": "int", "logicalType": "date"},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2},
        "any": ["long", "string", "double"],
    }
    rows = [
        {"at": NOON, "day": date(1970, 1, 2), "price": Decimal("1.10"), "any": one} for one in (2**62 + 1, "x", 2.0)
    ]
    features = {"at": "timestamp", "day": "timestamp", "price": "float", "any": "int"}
    found = read_text(tmp_path, "t.avro", avro_bytes(rows, types), features)
    assert found.rows == [(NOON.timestamp(), 86400, 1.1, one) for one in (2**62 + 1, 2)] and list(found.reasons) == [2]


@pytest.mark.parametrize(
    ("stored", "logical", "day", "never"),
    [
        ("long", "timestamp-millis", 86_400_000, 2**63 - 1),
        ("long", "local-timestamp-micros", 86_400_000_000, -(2**63)),
        ("int", "date", 1, 2**31 - 1),
    ],
)
def test_an_avro_time_beyond_the_calendar_costs_its_row_and_only_if_used(tmp_path, stored, logical, day, never):
    types = {"a": "long", "term": record("term", until=["null", {"type": stored, "logicalType": logical}])}
    content = avro_bytes([{"a": a, "term": {"until": until}} for a, until in enumerate([day, never, None])], types)
    assert read_text(tmp_path, "t.avro", content, {"a": "int"}).rows == [(0,), (1,), (2,)]
    found = read_text(tmp_path, "t.avro", content, {"a": "int", "term.until": "timestamp"})
    assert found.rows == [(0, 86400), (2, None)] and list(found.reasons) == [2]


def test_an_avro_uuid_stays_as_it_was_written(tmp_path):
    ids = ["123E4567-E89B-12D3-A456-426614174000", "unknown"]
    content = avro_bytes([{"id": one} for one in ids], {"id": {"type": "string", "logicalType": "uuid"}})
    assert read_text(tmp_path, "t.avro", content, {"id": "string"}).rows == [(one,) for one in ids]


def test_an_empty_list_is_empty_and_a_feature_of_no_kind_is_missing(tmp_path):
    records = [example({"tags": tags, "one": tags}) for tags in (["a"], [], None)] + [
        example({}),
        example({"one": ["a", "b"]}),
    ]
    found = read_text(
        tmp_path, "t.tfrecord", tfrecord_bytes(tmp_path, records), {"tags": ("string", None), "one": "string"}
    )
    assert found.rows == [(["a"], "a"), ([], None), (None, None), (None, None)]
    assert "'one' has a number of values" in found.reasons[5]


def test_sequence_examples_and_flat_matrices_gzipped_under_any_name(tmp_path):
    records = [
        example({"id": 7, "grid": [1, 2, 3, 4]}, words=[["a", "b"], ["c"]], steps=[[1.5], [2.5]]),
        example({"grid": [1, 2, 3]}),
    ]
    features = {"id": "int", "grid": ("int", 2, 2), "words": ("string", None, None), "steps": ("float", None)}
    found = read_text(tmp_path, "t.tfrecord-00000-of-00001", tfrecord_bytes(tmp_path, records, "GZIP"), features)
    assert (found.rows, list(found.reasons)) == ([(7, [[1, 2], [3, 4]], [["a", "b"], ["c"]], [1.5, 2.5])], [2])


def test_a_record_of_another_type_or_no_example_spoils_only_itself(tmp_path):
    records = [example({"a": 1, "b": b"\xff"}), example({"a": "x"}), b"\xff\xff\xff", example({"a": 2.0, "b": "y"})]
    found = read_text(tmp_path, "t.tfrecord", tfrecord_bytes(tmp_path, records), {"a": "int", "b": "bytes"})
    assert (found.rows, list(found.reasons)) == ([(1, b"\xff"), (2, b"y")], [2, 3])


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    return {
        "parquet": parquet_bytes(MANY),
        "avro": avro_bytes(MANY, AVRO_AB, codec="deflate"),
        "tfrecord": tfrecord_bytes(tmp_path_factory.mktemp("records"), map(example, MANY)),
        "xlsx": workbook(data=[["a", "b"], *(row.values() for row in MANY)]),
        "csv": b"a,b\n1,a row that is longer than any header\n",
    }


@pytest.mark.parametrize("format", ["parquet", "avro", "tfrecord", "xlsx"])
def test_a_cut_file_or_one_of_another_format_is_named(tmp_path, contents, format):
    own = contents[format]
    others = [content for name, content in contents.items() if name != format]
    for content in (own[:3], own[:30], own[: len(own) // 2], own[:-1], *others):
        with pytest.raises(DataError, match=rf"t\.{format}"):
            read_text(tmp_path, f"t.{format}", content, AB)
    for name in ("t.csv", "t.jsonl"):
        with pytest.raises(DataError, match=name):
            read_text(tmp_path, name, own, AB)


def test_a_wrong_checksum_in_a_tfrecord_names_the_record(tmp_path, contents):
    with pytest.raises(DataError, match=r"t\.tfrecord, record 151: the checksum is wrong"):
        read_text(tmp_path, "t.tfrecord", contents["tfrecord"].replace(b"text 150", b"test 150"), AB)


def test_a_workbook_as_people_keep_it(tmp_path):
    rows = [
        ["Sales in March"],
        [],
        [None, " Name", "PRICE", "at", "paid", 2020],
        [None, "Ann ", 1.234, datetime(2020, 3, 25, 12), True, 260.0],
        [],
        [None, 77, "2,5", "25/03/2020 12:00", "no", None],
        [None, "Cy", "#DIV/0!"],
    ]
    features = {"name": "string", "price": "float", "at": "timestamp", "paid": "bool", "2020": "int"}
    found = read_text(tmp_path, "t.xlsx", workbook(notes=[["Read me"]], data=rows), features)
    assert found.rows == [("Ann", 1.234, NOON.timestamp(), True, 260), ("77", 2.5, NOON.timestamp(), False, None)]
    assert [(one["record"], one["value"]) for one in found.rejects] == [(3, "#DIV/0!")]
    assert (found.settings[0]["sheet"], found.settings[0]["skip_rows"]) == ("data", 2)


def test_sheets_that_both_fit_must_be_told_apart(tmp_path):
    path = write(tmp_path / "t.xlsx", workbook(March=[["a", "b"], [1, "x"]], April=[["a", "b"], [2, "y"]]))
    with pytest.raises(DataError, match=r"'March', 'April'\. Set `input\.sheet`"):
        read(path, AB)
    assert read(path, AB, sheet="April").rows == [(2, "y")]
    assert read(path, AB, sheet="April", skip_rows=1, columns=["a", "b"]).rows == [(2, "y")]
    with pytest.raises(DataError, match="Did you mean 'April'"):
        read(path, AB, sheet="Apr")


def test_a_formula_with_no_result_is_not_taken_for_an_empty_cell(tmp_path):
    path = write(tmp_path / "t.xlsx", workbook(data=[["a", "b"], [1, "=A2+1"]]))
    assert read(path, {"a": "int"}).rows == [(1,)]
    with pytest.raises(DataError, match="cell B2: the formula has never been calculated"):
        read(path, {"b": "int"})


def test_a_code_keeps_the_zeros_that_the_sheet_shows(tmp_path):
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(workbook(data=[["zip"], [501]])))
    book.active["A2"].number_format = "00000"
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx", {"zip": "string"}).rows == [("00501",)]


def test_a_type_that_arrow_lacks_is_not_called_damage(tmp_path):
    import polars as pl

    pl.DataFrame({"a": pl.Series([1], dtype=pl.Int128)}).write_parquet(tmp_path / "t.parquet")
    with pytest.raises(DataError, match="has a column that can't be read"):
        read(tmp_path / "t.parquet", {"a": "int"})
