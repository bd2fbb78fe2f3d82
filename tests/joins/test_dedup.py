"""Which copies stay, against pandas."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from featmill import Spec
from featmill.errors import SpecError
from featmill.plan import dedup
from featmill.spec.yaml_text import parse_yaml
from featmill.values.row_bytes import row_bytes
from tests.building import write
from tests.drafting.drafts import ROWS, csv_of, draft
from tests.joins.rounds import run
from tests.reading.tables import parquet_bytes


def kept(tmp_path, text, features, **sections):
    return run(write(tmp_path / "rows.csv", text), features, batch_rows=2, sections=sections)


@pytest.mark.parametrize("collides", [False, True])
@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("order_by", [None, "version"])
def test_it_is_drop_duplicates_after_the_filter(tmp_path, monkeypatch, keep, order_by, collides):
    if collides:
        monkeypatch.setattr(dedup, "row_hashes", lambda columns, by, rows, half: np.zeros(rows, np.uint64))
    random, rows = np.random.default_rng(0), 150
    frame = pd.DataFrame(
        {"row": range(rows), "version": random.integers(-3, 3, rows), "ok": random.integers(0, 5, rows)}
    )
    frame = frame.assign(a=random.choice([0.0, -0.0, 1.5, np.nan], rows), b=random.choice(["x", "y", "xy", None], rows))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    sections = {"filter": {"ok": {"min": 1}}, "dedup": {"by": ["a", "b"], "keep": keep, "order_by": order_by}}
    found = run(tmp_path / "rows.csv", {"row": "int"}, sections=sections)
    passed = frame[frame["ok"] >= 1]
    expected = passed.sort_values(order_by or "row", kind="stable").drop_duplicates(["a", "b"], keep=keep)
    assert [row for (row,) in found.rows] == sorted(expected["row"])
    assert found.manifest == {"filtered": {"copies": len(passed) - len(expected)}}
    assert found.filtered == rows - len(expected)


def test_by_default_rows_are_compared_as_the_features_read_them(tmp_path):
    text = "id,n,code,t\n1,1,07,1970-01-02\n2,1.0,07,1970-01-02T01:00+01:00\n"
    text += "3,1,7,1970-01-02\n4,1,07,1970-01-02 00:00:00.5\n"
    found = kept(tmp_path, text, {"n": "int", "code": "string", "t": "timestamp"}, dedup={})
    assert found.rows == [(1, "07", 86400), (1, "7", 86400), (1, "07", 86400)]
    derive = {"number": {"from": "code", "type": "int"}}
    assert kept(tmp_path, text, {"id": "int"}, derive=derive, dedup={"by": "number"}).rows == [(1,)]


def test_values_that_run_together_or_are_missing_in_other_ways_differ():
    lists = [None, [], [[]], [[], []], [[""]], [[None]], [["a", "b"]], [["ab"]], [["a"], ["b"]], [["a", "b"], []]]
    rows = [(one, text) for one in lists for text in (None, "", "b")] * 2
    found = row_bytes([pa.array(column)[1:] for column in zip(rows[0], *rows, strict=True)]).to_pylist()
    assert [found.index(one) for one in found] == [rows.index(row) for row in rows]


def test_lists_and_files_are_compared_by_their_contents(tmp_path):
    for name, last in (("a", b"1"), ("b", b"1"), ("c", b"2")):
        write(tmp_path / "files" / name, bytes(300_000) + last)
    given = [("a", [0.0]), ("b", [-0.0]), ("c", [0.0]), ("a", [0.0, 0.0]), ("a", [np.nan]), ("b", [None])]
    path = write(tmp_path / "rows.parquet", parquet_bytes([{"file": file, "v": values} for file, values in given]))
    features = {
        "file": {"type": "bytes", "read": tmp_path / "files"},
        "v": {"type": "float", "shape": [None], "steps": [{"fill": 0}]},
    }
    found = run(path, features, batch_rows=1, sections={"dedup": {}})
    assert [(file[-1:], v) for file, v in found.rows] == [(b"1", [0]), (b"2", [0]), (b"1", [0, 0]), (b"1", [None])]


def test_a_rejected_copy_lets_no_older_one_back_and_a_bad_key_is_nobodys_copy(tmp_path):
    text = "id,version,x\n1,1,5\n1,2,oops\n?,1,6\n?,1,7\n,1,8\n2,,1\n2,1,2\n2,new,3\n2,1,4,extra\n"
    options = {"by": "id", "keep": "last", "order_by": "version"}
    sections = {"dedup": options}
    found = run(
        write(tmp_path / "rows.csv", text), {"x": "int"}, sections=sections, types={"id": "int", "version": "int"}
    )
    assert found.rows == [(8,), (2,)]
    assert list(found.reasons) == [2, 3, 4, 8, 9]
    assert found.filtered == 2


@pytest.mark.parametrize("keep", ["first", "last"])
def test_the_split_listed_last_keeps_its_copy(tmp_path, keep):
    texts = {"val": "x,y\n1,1\n2,2\n", "train": "x,y\n1,3\n2,4\n3,5\n4,6\n", "test": "x\n2\n3\n3\n"}
    files = {split: write(tmp_path / f"{split}.csv", text) for split, text in texts.items()}
    sections = {"dedup": {"by": "x", "keep": keep}, "labels": ["y"], "unlabeled": ["test"]}
    found = run(files, {"x": "int", "y": "int"}, sections=sections)
    assert found.by_split == {"val": [], "train": [(1, 3), (4, 6)], "test": [(2,), (3,)]}
    assert run(files, {"x": "int", "y": "int"}, sections=sections | {"dedup": {}}).filtered == 1


def test_a_row_that_fills_the_input_fills_no_range(tmp_path):
    found = run(
        write(tmp_path / "rows.csv", "x\n" + "7\n" * 1000), {"x": "int"}, batch_rows=100, sections={"dedup": {}}
    )
    assert found.rows == [(7,)]
    assert found.largest_range < 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "nme"}, r"dedup\.by: .*has no column 'nme'. Did you mean 'name'"),
        ({"order_by": "flag"}, r"dedup\.order_by: 'flag' is bool, but this needs a time or a number"),
        ({"keep": "newest"}, r"dedup\.keep: 'newest' is not allowed"),
    ],
)
def test_mistakes(tmp_path, options, message):
    with pytest.raises(SpecError, match=message):
        kept(tmp_path, "name,flag\na,true\n", {"name": "string"}, dedup=options)


def test_init_suggests_it_unless_chance_explains_the_copies(tmp_path):
    sizes = [n * 1.5 for n in ROWS]
    _, text = draft(csv_of(tmp_path, size=sizes + sizes[:3], kind=[*"ab" * 30, *"abb"]))
    assert re.search(r"^# dedup: \{\} +# would leave out 2 rows as copies", text, re.MULTILINE)
    assert Spec.load(parse_yaml(text.replace("# dedup", "dedup"), "the draft")[0]).dedup.keep == "first"
    assert "dedup" not in draft(csv_of(tmp_path, "distinct.csv", size=sizes))[1]
    assert "dedup" not in draft(csv_of(tmp_path, "few.csv", kind="ab" * 30, colour="xyz" * 20))[1]
