"""Keys of JSON that first appear after the rows that a file's inspection looks at."""

import json

import pyarrow as pa
import pytest

from featmill.errors import FeatmillError
from featmill.readers.json.late_keys import with_other_keys
from tests.reading.tables import json_lines, read_text

# A little over a MiB, in few rows.
EARLY = [{"n": 0, "padding": "x" * 40_000}] * 32


def read_late(folder, late_rows, features, name="t.jsonl", **options):
    rows = [*EARLY, *({"n": 1} | row for row in late_rows)]
    content = json.dumps(rows) if name.endswith(".json") else json_lines(rows)
    return read_text(folder, name, content, {"n": "int"} | features, **options)


@pytest.mark.parametrize(("name", "piece_bytes"), [("t.jsonl", None), ("t.jsonl", 500_000), ("t.json", None)])
def test_a_late_key_is_matched_like_an_early_one(tmp_path, name, piece_bytes):
    late = {"Note": 1, "a.b": 2, "User": {"ID": 3}, "Größe": 4}
    features = dict.fromkeys(["note", "a.b", "user.id", "größe"], "int")
    found = read_late(tmp_path, [{}, late], features, name, piece_bytes=piece_bytes)
    assert found.rows == [(0, None, None, None, None)] * len(EARLY) + [(1, None, None, None, None), (1, 1, 2, 3, 4)]
    assert found.warnings == []


def test_a_late_key_is_found_behind_broken_rows_and_other_new_keys(tmp_path):
    others = json_lines({"n": 1, f"key{number}": 0} for number in range(50))
    content = json_lines(EARLY) + '{"n": "cut\n' * 50 + others + '{"n": 2, "NOTE": 7}\n'
    found = read_text(tmp_path, "t.jsonl", content, {"n": "int", "note": "int"})
    assert (found.rows[-1], len(found.rejects)) == ((2, 7), 50)


def test_a_misspelling_of_a_late_key_is_refused(tmp_path):
    with pytest.raises(FeatmillError, match=r"has no column 'extras'\. Did you mean 'extra'"):
        read_late(tmp_path, [{"extra": 7}], {"extras": "int"})
    # The late key is no sign of a mistake if it is unlike the name, or if the spec uses it too.
    assert "'note' is absent" in read_late(tmp_path, [{"extra": 7}], {"note": "int"}).warnings[0]
    assert "'extras' is absent" in read_late(tmp_path, [{"extra": 7}], {"extra": "int", "extras": "int"}).warnings[0]


@pytest.mark.parametrize("piece_bytes", [None, 500_000])
def test_a_late_key_wins_over_a_folder_in_the_rows_that_have_it(tmp_path, piece_bytes):
    late = [{"Country": "NO", "year": 1999, "shop": {"day": 9}}, {}]
    features = {"country": "string", "year": "int", "day": "int"}
    found = read_late(tmp_path / "country=all/year=2020/day=3", late, features, piece_bytes=piece_bytes)
    assert found.rows == [(0, "all", 2020, 3)] * len(EARLY) + [(1, "NO", 1999, 3), (1, "all", 2020, 3)]


def test_only_rows_with_a_new_key_are_left_for_python():
    known = ['{"a": "b", "é" : ["c", "d\\": "]}', '{"\\u00e9": {"a": 1}, "x (y)": "\\\\"}', "{}"]
    new = ['{"a": "b", "b": 1}', '{"a": [{"A": "a"}]}', '{"aa": 1}', '{"a\\"": 1}']
    assert with_other_keys(pa.array(known + new), {"a", "é", "x (y)", "\udc00"}).to_pylist() == new
