"""What a join gives, against pandas. Each test runs with the table in memory and with it cut into ranges."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from featmill.errors import DataError, SpecError
from featmill.joins import index, large
from tests.building import write
from tests.joins.rounds import LARGE, SMALL, run
from tests.reading.tables import json_lines, parquet_bytes

pytestmark = pytest.mark.parametrize("size", [SMALL, LARGE], ids=["small", "large"])
NO_TYPE = {"optional": True}


def saved(frame, path):
    frame.to_csv(path, index=False)
    return str(path)


def as_rows(frame):
    return list(frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None))


def random_keys(random, rows):
    """A third of the rows have one key, and some have none."""
    numbers = pd.array(np.where(random.random(rows) < 0.3, 3, random.integers(0, 25, rows)), "Int64")
    numbers[random.random(rows) < 0.1] = None
    return pd.DataFrame({"a": numbers, "b": random.choice(["x", "y", "x,1"], rows)})


@pytest.mark.parametrize(("seed", "key"), [(0, ["a"]), (1, ["a", "b"]), (2, ["b"])])
def test_a_join_is_a_left_merge_in_which_missing_keys_match_nothing(tmp_path, size, seed, key):
    random = np.random.default_rng(seed)
    rows, table = random_keys(random, 90), random_keys(random, 30).drop_duplicates(key)[key]
    table = table.assign(n=np.arange(len(table)), word=random.choice(["u", "v", None], len(table)))
    for half, some in enumerate((table[::2], table[1::2])):
        saved(some, tmp_path / f"table{half}.csv")
    join = {"files": f"{tmp_path}/table*.csv", "key": key}
    found = run(saved(rows, tmp_path / "rows.csv"), {"n": NO_TYPE, "word": NO_TYPE}, size, join=join)
    expected = rows.merge(table.dropna(subset=key), "left", key)
    assert found.rows == as_rows(expected[["n", "word"]])
    assert [str(feature.kind) for feature in found.plan.features] == ["int", "string"]
    assert bool(found.plan.rounds.passes) == (size == LARGE)
    matched = expected["n"].count()
    facts = {"key": key, "keys": 90, "matched": matched, "match_rate": matched / 90}
    assert (found.manifest, found.warnings) == ({"joins": {"table*.csv": facts}}, [])


def test_many_gives_all_matches_in_the_order_of_the_table(tmp_path, size):
    random = np.random.default_rng(3)
    rows, table = random_keys(random, 40), random_keys(random, 50).assign(n=random.permutation(50))
    join = {"files": saved(table, tmp_path / "table.csv"), "key": "a", "as": "t", "many": True}
    found = run(saved(rows, tmp_path / "rows.csv"), {"t.n": NO_TYPE, "t.b": "string"}, size, join=join)
    lists = table.groupby("a")[["n", "b"]].agg(list)
    expected = [
        (None, None) if key is pd.NA else tuple(lists.loc[key]) if key in lists.index else ([], []) for key in rows["a"]
    ]
    assert found.rows == expected
    assert (None, None) in expected and ([], []) in expected


def test_a_list_as_a_key_gives_lists_of_its_length(tmp_path, size):
    carts = [[2, 9, 2, 1], [], None, [None, 1]]
    rows = write(tmp_path / "rows.jsonl", json_lines([{"shop": "a", "cart": cart} for cart in carts]))
    items = [{"shop": "a", "id": 1, "price": 1.5, "at": [1, 2]}, {"shop": "a", "id": 2, "price": 2.5, "at": [3, 4]}]
    table = write(tmp_path / "items.parquet", parquet_bytes([*items, {"shop": "b", "id": 9, "price": 9.5}]))
    join, filled = {"files": table, "key": {"shop": "shop", "cart": "id"}}, {"steps": [{"fill": 0}]}
    found = run(rows, {"price": filled, "at": filled}, size, batch_rows=2, join=join)
    assert [str(feature.kind) for feature in found.plan.features] == ["float[null]", "int[null, 2]"]
    prices, places = zip(*found.rows, strict=True)
    assert prices == ([2.5, None, 2.5, 1.5], [], None, [None, 1.5])
    assert places == ([[3, 4], [None, None], [3, 4], [1, 2]], [], None, [[None, None], [1, 2]])
    assert found.manifest["joins"]["items.parquet"]["match_rate"] == 4 / 6
    found = run(rows, {"price": filled}, size, join=join | {"many": True})
    assert found.rows == [([[2.5], [], [2.5], [1.5]],), ([],), (None,), ([[], [1.5]],)]


def test_lists_in_text_and_two_lists_in_one_key(tmp_path, size):
    rows = write(tmp_path / "rows.csv", 'a;b\n[1,2];["x","y"]\n[1];["x","y"]\n[1,"z"];["x","y"]\n')
    join = {"files": write(tmp_path / "table.csv", "a,b,n\n1,x,10\n2,y,20\n"), "key": {"as": "a", "bs": "b"}}
    derive = {"as": {"from": "a", "type": "int", "shape": [None]}, "bs": {"from": "b", "type": "string", "shape": [2]}}
    found = run(rows, {"n": NO_TYPE}, size, sections={"derive": derive}, join=join)
    assert found.rows == [([10, 20],)]
    assert "differ in length" in found.reasons[2] and "not an integer" in found.reasons[3]


def test_keys_may_be_derived_from_the_columns_of_a_join_that_is_listed_later(tmp_path, size):
    rows = write(tmp_path / "rows.csv", "user\n1\n2\n3\n")
    joins = [
        {"files": write(tmp_path / "bands.csv", "decade,band\n2,young\n6,old\n"), "key": "decade"},
        {"files": write(tmp_path / "users.csv", "user,age\n1,64\n2,21\n"), "key": "user", "as": "u"},
    ]
    derive = {"decade": {"compute": "u.age // 10"}}
    assert run(rows, {"band": NO_TYPE}, size, sections={"derive": derive}, join=joins).rows == [
        ("old",),
        ("young",),
        (None,),
    ]


def test_a_derived_or_joined_time_keeps_its_part_of_a_second(tmp_path, size):
    rows = write(tmp_path / "rows.csv", "t\n2020-01-02 00:00:00.000000002\n2020-01-02 00:00:00\n")
    later = "t,then\n2020-01-02 00:00:01.000000002,2021-01-01 00:00:00.000000007\n"
    named = "then,name\n2021-01-01 00:00:00,whole\n2021-01-01 00:00:00.000000007,exact\n"
    joins = [
        {"files": write(tmp_path / "later.csv", later), "key": {"next": "t"}, "as": "later"},
        {"files": write(tmp_path / "named.csv", named), "key": {"later.then": "then"}},
    ]
    sections = {"derive": {"next": {"compute": "t + 1"}}}
    for features in ({"name": NO_TYPE}, {"name": NO_TYPE, "later.then": "timestamp"}):
        assert [row[0] for row in run(rows, features, size, sections=sections, join=joins).rows] == ["exact", None]


def test_a_column_may_be_read_in_several_ways_from_files_that_spell_it_differently(tmp_path, size):
    write(tmp_path / "t/1.csv", "k;v;day\n1;1,5;25/01/1970\n")
    write(tmp_path / "t/2.parquet", parquet_bytes([{"k": 2, "v": 2.5, "day": datetime(1970, 1, 2)}]))
    features = {"v": "float", "text": {"from": "v", "type": "string"}, "day": "timestamp"}
    found = run(write(tmp_path / "rows.csv", "k\n2\n1\n"), features, size, join={"files": tmp_path / "t", "key": "k"})
    assert found.rows == [(2.5, "2.5", 86400), (1.5, "1,5", 24 * 86400)]


def test_a_stray_cell_does_not_turn_numbers_into_text(tmp_path, size):
    rows, table = write(tmp_path / "rows.csv", "k\n1\n"), write(tmp_path / "table.csv", "k,n\n1,1.5\n2,#DIV/0!\n3,4\n")
    with pytest.raises(DataError, match=r"table\.csv, record 2: '#DIV/0!' in the column 'n' is not a finite"):
        run(rows, {"n": NO_TYPE}, size, join={"files": table, "key": "k"})
    assert run(rows, {"n": "string"}, size, join={"files": table, "key": "k"}).rows == [("1.5",)]


def test_a_derived_key_may_be_made_from_a_column_named_like_the_key_of_the_table(tmp_path, size):
    join = {"files": write(tmp_path / "table.csv", "name,n\nada,1\n"), "key": {"plain": "name"}}
    sections = {"derive": {"plain": {"from": "name", "type": "string", "steps": ["lower"]}}}
    found = run(
        write(tmp_path / "rows.csv", "name\nAda\n"), {"name": "string", "n": {}}, size, sections=sections, join=join
    )
    assert found.rows == [("Ada", 1)]


def test_no_match_at_all_is_a_warning(tmp_path, size):
    join = {"files": write(tmp_path / "table.csv", "k,n\nA1,1\n"), "key": "k", "as": "t"}
    found = run(write(tmp_path / "rows.csv", "k\na1\na2\n"), {"t.n": NO_TYPE}, size, join=join)
    assert found.rows == [(None,), (None,)]
    assert found.warnings == [
        "The join t matches none of 2 keys in 'k'. Check its `key`, and that both sides spell it alike."
    ]


def test_a_key_that_repeats_far_apart_fails_though_no_row_asks_for_it(tmp_path, size):
    table = write(tmp_path / "table.csv", "k,n\n" + "".join(f"{key},0\n" for key in [*range(40), 3.0]))
    with pytest.raises(DataError, match=r"table\.csv, record 41 repeats the key of .*table\.csv, record 4 \(k = 3\)"):
        run(write(tmp_path / "rows.csv", "k\n99\n"), {"n": "int"}, size, join={"files": table, "key": "k"})


def test_a_frequent_key_fills_no_range_and_too_many_matches_fail_only_if_asked_for(tmp_path, size, monkeypatch):
    for module in (index, large):
        monkeypatch.setattr(module, "MAX_MATCHES", 100)
    monkeypatch.setattr(large, "_FREQUENT", 10)
    table = write(tmp_path / "table.csv", "k,n\n1,5\n" + "0,0\n" * 400)
    options = {"batch_rows": 50, "join": {"files": table, "key": "k", "many": True}}
    found = run(write(tmp_path / "rows.csv", "k\n" + "1\n" * 400), {"n": "int"}, size, **options)
    assert found.rows == [([5],)] * 400
    assert found.largest_range <= 9
    with pytest.raises(DataError, match=r"table\.csv, record 2: over 100 rows have this row's key \(k = 0\)"):
        run(write(tmp_path / "rows.csv", "k\n0\n"), {"n": "int"}, size, **options)


def test_a_join_that_gives_only_labels_needs_no_key_in_an_unlabeled_split(tmp_path, size):
    files = {"train": write(tmp_path / "train.csv", "id,x\n1,5\n"), "test": write(tmp_path / "test.csv", "x\n6\n")}
    join = {"files": write(tmp_path / "labels.csv", "id,y\n1,7\n"), "key": "id"}
    found = run(files, {"x": "int", "y": {}}, size, sections={"labels": ["y"], "unlabeled": ["test"]}, join=join)
    assert found.by_split == {"train": [(5, 7)], "test": [(6,)]}


@pytest.mark.parametrize(
    ("join", "features", "message"),
    [
        ({"key": {"half": "k"}}, {"n": {}}, r"input\.join\[0\]\.key: .*circle|made from itself"),
        ({"key": "k"}, {"m": {}}, "features.m: no join gives 'm', so `type` is required"),
        ({"key": "k", "missing_in": {"nn": "?"}}, {"n": {}}, r"missing_in\.nn: .*Did you mean 'n'"),
        ({"key": "k", "as": "t"}, {"t.nn": {}}, "has no column 'nn'. Did you mean 'n'"),
        ({"key": {"kk": "k"}}, {"n": {}}, r"input\.join\[0\].*has no column 'kk'"),
    ],
)
def test_mistakes(tmp_path, size, join, features, message):
    join = join | {"files": write(tmp_path / "table.csv", "k,n\n1,2\n")}
    sections = {"derive": {"half": {"compute": "n // 2"}}} if "half" in join["key"] else {}
    with pytest.raises(SpecError, match=message):
        run(write(tmp_path / "rows.csv", "k,m\n1,1\n"), features, size, sections=sections, join=join)
