"""Columns from elsewhere: joined tables, `key=value` folders and `_file`."""

from datetime import datetime

import pytest

from featmill.errors import DataError, SpecError
from tests.building import write
from tests.joins.rounds import run
from tests.reading.tables import json_lines, parquet_bytes, read


@pytest.fixture
def sales(tmp_path):
    return write(tmp_path / "sales.csv", "shop,item,price\n2,a,1.5\n1.0,b,2.5\n9,a,3.5\n,a,4.5\n")


def test_a_left_join_reads_its_table_by_its_own_spelling(tmp_path, sales):
    shops = write(tmp_path / "shops.csv", "Shops\n\nshop;area;opened\n1;10,5;25/03/1970\n2;?;02/01/1970\n;1;\n;2;\n")
    features = {"price": "float", "area": "float", "opened": "timestamp"}
    found = read(sales, features, 9, join={"files": shops, "key": "shop", "missing": "?"})
    assert found.rows == [(1.5, None, 86400), (2.5, 10.5, 83 * 86400), (3.5, None, None), (4.5, None, None)]


def test_joins_in_a_chain_with_names_lists_and_keys_of_two_columns(tmp_path, sales):
    rows = [
        {"id": 2, "item": "a", "town": "007"},
        {"id": 1, "item": "a", "town": "7"},
        {"id": 1, "item": "b", "town": "7"},
    ]
    stock = write(tmp_path / "stock.parquet", parquet_bytes(rows))
    towns = write(tmp_path / "towns.jsonl", json_lines([{"code": "007", "geo": {"at": [1, 2]}}, {"code": "7"}]))
    joins = [
        {"files": stock, "key": {"shop": "id", "item": "item"}, "as": "stock"},
        {"files": towns, "key": {"stock.town": "code"}, "as": "town"},
    ]
    found = read(sales, {"stock.town": "string", "town.geo.at": ("float", 2)}, join=joins)
    assert found.rows == [("007", [1, 2]), ("7", None), (None, None), (None, None)]
    assert read(sales, {"town.geo.at": ("float", 2)}, join=joins).rows == [([1, 2],), (None,), (None,), (None,)]


def test_a_joined_column_can_filter_and_a_null_quote_survives_the_trip_to_a_worker(tmp_path, sales):
    items = write(tmp_path / "items.csv", 'item,name,weight\na,"big,1\nb,small,9\n')
    join, sections = {"files": items, "key": "item", "quote": None}, {"filter": {"weight": {"max": 5}}}
    assert read(sales, {"name": "string"}, sections=sections, join=join).rows == [('"big',)] * 3


@pytest.mark.parametrize(
    ("table", "error", "message"),
    [
        ("shop,area\n1,5\n2,6\n1.0,7\n", DataError, r"record 3 repeats the key of .*shops\.csv, record 1"),
        ("shop,area\n1,5\n2,6,7\n", DataError, r"shops\.csv, record 2: 3 cells"),
        ("shop,area\n1,big\n", DataError, r"shops\.csv, record 1: 'big' in the column 'area'"),
        ("shop,area\n", DataError, "no rows to join"),
        ("shops,area\n1,5\n", SpecError, r"shops\.csv has no column 'shop'"),
        ("shop,area,price\n1,5,6\n", SpecError, "both have the column 'price'.*`as`"),
    ],
)
def test_tables_that_cannot_be_joined(tmp_path, sales, table, error, message):
    with pytest.raises(error, match=message):
        read(
            sales,
            {"price": "float", "area": "int"},
            join={"files": write(tmp_path / "shops.csv", table), "key": "shop"},
        )


def test_a_column_in_use_that_two_joins_have_needs_a_name(tmp_path, sales):
    tables = {"old": "shop,area,town\n1,5,x\n", "new": "shop,area,rent\n1,6,70\n"}
    old, new = ({"files": write(tmp_path / f"{name}.csv", text), "key": "shop"} for name, text in tables.items())
    for joins, name in (([old, new], "area"), ([old | {"as": "t"}, new | {"as": "t"}], "t.area")):
        with pytest.raises(SpecError, match=rf"old\.csv and .*new\.csv both have the column '{name}'.*`as`"):
            run(sales, {name: "int"}, join=joins)
    assert ("x", 70) in run(sales, {"town": {"optional": True}, "rent": {"optional": True}}, join=[old, new]).rows
    both = {"area": {"optional": True}, "new.area": {"optional": True}}
    assert (5, 6) in run(sales, both, join=[old, new | {"as": "new"}]).rows


def joined(tmp_path, keys, table_keys, **options):
    """The number of the table's row that each key finds. The table is Parquet, so that its keys may be typed."""
    rows = write(tmp_path / "rows.csv", "x;k\n" + "".join(f"1;{key}\n" for key in keys))
    table = write(tmp_path / "table.parquet", parquet_bytes([{"k": key, "n": n} for n, key in enumerate(table_keys)]))
    return read(rows, {"n": "int"}, join={"files": table, "key": "k"}, **options)


def test_keys_that_are_dates_are_read_like_any_other_column(tmp_path):
    days = ["2020-01-02", "2020-02-01", "unknown"]
    with pytest.raises(DataError, match=r"rows\.csv, column 'k'.*`input\.time_format`"):
        joined(tmp_path, ["01/02/2020", "02/01/2020"], days)
    assert joined(tmp_path, ["01/02/2020"], days, time_format={"k": "month_first"}).columns["n"] == [0]
    found = joined(tmp_path, ["01/02/2020", "25/01/2020", "unknown", "other", "2 Jan 56", "30/02/2020"], days)
    assert found.columns["n"] == [1, None, 2, None]
    assert list(found.reasons) == [5, 6]
    assert "century_from" in found.reasons[5]
    assert joined(tmp_path, ["20200201"], days).columns["n"] == [1]
    with pytest.raises(DataError, match=r"table\.parquet, record 1.*time_format"):
        joined(tmp_path, days, ["01/02/2020"])


@pytest.mark.parametrize(
    "keys",
    [
        ["2020-01-02 00:00:00.7", "2020-01-02T01:00:00.200+01:00", "2020-01-02 00:00:00.200000001"],
        ["1577923200700", "1577923200200", "1577923200000"],
        ["1577923200.7", "1577923200.2", "1577923200"],
    ],
)
def test_times_are_compared_in_full(tmp_path, keys):
    times = [datetime(2020, 1, 2, microsecond=200_000), datetime(2020, 1, 2, microsecond=700_000)]
    assert joined(tmp_path, keys, times).columns["n"] == [1, 0, None]
    assert joined(tmp_path, keys, list(map(str, times))).columns["n"] == [1, 0, None]


def test_keys_that_are_numbers_are_compared_by_value(tmp_path):
    assert joined(tmp_path, ["1,50", "2", "none"], [2.0, 1.5]).columns["n"] == [1, 0, None]
    assert joined(tmp_path, ["1.0", "A7", "2.5"], ["1", "2", "3", "A7"]).columns["n"] == [0, 3, None]
    assert joined(tmp_path, ["1.10", "1.1"], ["1.1", "1.10"], types={"k": "string"}).columns["n"] == [1, 0]
    assert list(joined(tmp_path, ["2020-01-02"], [20200102]).reasons) == [1]


def test_folders_give_columns(tmp_path):
    write(tmp_path / "day=19700102/town=New%20York/0.parquet", parquet_bytes([{"a": 1}]))
    write(tmp_path / "day=19700103/town=__HIVE_DEFAULT_PARTITION__/0.jsonl", '{"a": 2}')
    write(tmp_path / "day=19700104/town=x/0.csv", "a,town\n3,its own\n")
    assert read(tmp_path, {"a": "int", "day": "timestamp", "town": "string"}).rows == [
        (1, 86400, "New York"),
        (2, 2 * 86400, None),
        (3, 3 * 86400, "its own"),
    ]
    assert read(tmp_path, {"day": "int"}).columns["day"] == [19700102, 19700103, 19700104]
    assert read(tmp_path / "day=19700104", {"_file": "string"}).rows == [("town=x/0.csv",)]
