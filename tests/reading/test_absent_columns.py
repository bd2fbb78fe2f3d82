"""Columns that come from a folder or a map, or that some files lack."""

import pyarrow as pa
import pytest

from featmill.errors import FeatmillError
from featmill.plan import absent_columns
from tests.building import build, column, write
from tests.reading.tables import avro_bytes, csv_text, json_lines, parquet_bytes, read, read_text, workbook

WRITERS = {
    "csv": csv_text,
    "jsonl": json_lines,
    "parquet": parquet_bytes,
    "avro": lambda rows: avro_bytes(rows, dict.fromkeys(rows[0], "long")),
    "xlsx": lambda rows: workbook(data=[list(rows[0]), *(row.values() for row in rows)]),
}
OLD, NEW = {"n": 1}, {"n": 2, "extra": 7}


def write_files(folder, suffix, *rows):
    for index, row in enumerate(rows):
        write(folder / f"{index}.{suffix}", WRITERS[suffix]([row]))
    return folder


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("rows", [(OLD, NEW), (NEW, OLD)])
def test_a_column_that_a_file_lacks_is_missing_there(tmp_path, suffix, rows):
    found = read(write_files(tmp_path, suffix, *rows), {"n": "int", "extra": "int"})
    assert found.rows == [(row["n"], row.get("extra")) for row in rows]
    (warning,) = found.warnings
    assert "'extra' is absent from 1 of 2 input files" in warning and f"{rows.index(OLD)}.{suffix}" in warning


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_column_that_no_file_has_is_an_error(tmp_path, suffix):
    with pytest.raises(FeatmillError, match=r"has no column 'extr'"):
        read(write_files(tmp_path, suffix, NEW, OLD), {"n": "int", "extr": "int"})


def test_a_field_that_a_file_lacks_is_missing_there(tmp_path):
    write_files(tmp_path, "parquet", {"s": {"a": 1}}, {"s": {"a": 2, "b": [3]}})
    assert read(tmp_path, {"s.a": "int", "s.b": ("int", None)}).rows == [(1, None), (2, [3])]


def test_a_file_with_none_of_the_columns_is_an_error(tmp_path):
    write(tmp_path / "1.csv", "3,4\n5,6\n")
    with pytest.raises(FeatmillError, match=r"1\.csv has no column 'n'"):
        read(write_files(tmp_path, "csv", NEW), {"n": "int", "extra": "int"})


def test_a_misspelled_key_is_caught_however_large_the_input(tmp_path, monkeypatch):
    monkeypatch.setattr(absent_columns, "_MOST_BYTES_TO_SEARCH", 0)
    write_files(tmp_path, "jsonl", OLD, NEW)
    with pytest.raises(FeatmillError, match=r"has no column 'extras'\. Did you mean 'extra'"):
        read(tmp_path, {"n": "int", "extras": "int"})
    assert "'note' is absent from 2 of 2" in read(tmp_path, {"n": "int", "note": "int"}).warnings[0]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_files_column_wins_over_a_folder_in_any_case(tmp_path, suffix):
    path = write(tmp_path / "country=all" / "Year=2020" / f"a.{suffix}", WRITERS[suffix]([{"Country": "NO"}]))
    assert read(path, {"country": "string", "year": "int"}).rows == [("NO", 2020)]


def maps_table():
    numbers = pa.map_(pa.string(), pa.int64())
    columns = {
        "mm": ([("a", [("b", 1)])], pa.map_(pa.string(), numbers)),
        "ms": ([("a", {"b": 2}), ("x.org", {"b": 5})], pa.map_(pa.string(), pa.struct({"b": pa.int64()}))),
        "mi": ([(1, 3)], pa.map_(pa.int32(), pa.int64())),
        "m": ([("a.b", 4)], numbers),
    }
    return pa.table({name: pa.array([None, entries, []], type) for name, (entries, type) in columns.items()})


def test_a_path_goes_on_below_a_maps_value(tmp_path):
    features = dict.fromkeys(["mm.a.b", "ms.a.b", "mi.1", "m.a.b", "ms.x.org.b"], "int")
    found = read_text(tmp_path, "a.parquet", parquet_bytes(maps_table()), features)
    assert found.rows == [(None,) * 5, (1, 2, 3, 4, 5), (None,) * 5]
    with pytest.raises(FeatmillError, match=r"has no column 'ms\.a\.c'"):
        read(tmp_path / "a.parquet", {"ms.a.c": "int"})


def test_a_path_goes_on_below_an_avro_maps_value(tmp_path):
    record = {"type": "record", "name": "inner", "fields": [{"name": "b", "type": {"type": "map", "values": "long"}}]}
    content = avro_bytes([{"m": {"a": {"b": {"c": 1}}}}, {"m": {}}], {"m": {"type": "map", "values": record}})
    assert read_text(tmp_path, "a.avro", content, {"m.a.b.c": "int"}).rows == [(1,), (None,)]


def test_a_build_warns_of_absent_columns_and_of_totals(tmp_path):
    write(tmp_path / "in/0.csv", "name,n\na,1\nb,2\nTotal,3\n")
    write(tmp_path / "in/1.csv", "name,n,extra\nc,4,7\n")
    features = {"n": {"type": "int"}, "extra": {"type": "int", "optional": True}}
    spec = {"input": {"files": {"train": str(tmp_path / "in")}}, "features": features, "output": {"shuffle": False}}
    data = build(spec, tmp_path / "out")
    assert (column(data, "n"), column(data, "extra")) == ([1, 2, 4], [None, None, 7])
    assert data.manifest["inputs"][0]["footer"] == ["Total, 3"]
    warnings = " ".join(data.manifest["warnings"])
    assert "'extra' is absent from 1 of 2 input files" in warnings and "totals at the end of 1 input file" in warnings
