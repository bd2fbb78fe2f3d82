"""Tables as people save them give the clean file's rows with no option set."""

from datetime import UTC, datetime

import pytest

from featmill.errors import DataError, SpecError
from featmill.storage.streams import CHUNK_BYTES
from tests.building import write
from tests.reading.tables import all_columns, read, read_text

FEATURES = {"name": "string", "price": "float", "count": "int"}
ROWS = [("Ann, B", 1234.5, 2000), ("Cy", 0.25, 3)]
BODY = '"Ann, B",1234.5,2000\nCy,0.25,3\n'
CLEAN = f"name,price,count\n{BODY}"
SAVED = {
    "semicolons": "name;price;count\nAnn, B;1234.5;2000\nCy;0.25;3\n",
    "tabs": "name\tprice\tcount\nAnn, B\t1234.5\t2000\n\t\t\nCy\t0.25\t3\n",
    "bars": "name | price | count\nAnn, B | 1234.5 | 2000\nCy | 0.25 | 3\n",
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": f"Sales, by name\n\n{CLEAN}",
    "padded title": f"Sales,,\n,,\n{CLEAN}",
    "notes": f"# Exported: Monday, 9:00\n# name\n{CLEAN}",
    "a note with a column's name": f"name\n\n{CLEAN}",
    "sep line": "sep=;\nname;price;count\nAnn, B;1234.5;2000\nCy;0.25;3\n",
    "empty rows": '\nname,price,count\n,,\n"Ann, B",1234.5,2000\n \n"","",""\nCy,0.25,3\n,,\n\n',
    "header's case and spaces": f' Name ,"PRICE ", count\n{BODY}',
    "separator after the header": f"name,price,count,\n{BODY}",
    "separator after each row": "name,price,count\n" + BODY.replace("\n", ",\n"),
    "decimal commas": "name;price;count\nAnn, B;1234,5;2000,0\nCy;0,25;3\n",
    "quoted decimal commas": 'name,price,count\n"Ann, B","1234,5",2000\nCy,"0,25",3\n',
    "thousands points": "name;price;count\nAnn, B;1.234,5;2.000\nCy;0,25;3\n",
    "thousands commas": 'name,price,count\n"Ann, B","1,234.5","2,000"\nCy,0.25,3.0\n',
    "thousands spaces": "name;price;count\nAnn, B;1\u00a0234,5;2 000\nCy;0,25;3\n",
}


def seconds(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp())


@pytest.mark.parametrize("saved", SAVED)
def test_saved_tables(tmp_path, saved):
    path = write(tmp_path / "t.csv", SAVED[saved])
    for piece_bytes in (None, 9):
        found = read(path, FEATURES, piece_bytes)
        assert (found.rows, found.rejects) == (ROWS, [])
    assert read(path, {"name": "string"}).columns == {"name": ["Ann, B", "Cy"]}
    with_no_spec = all_columns(path)
    assert ([name.lower() for name in with_no_spec.column_names], len(with_no_spec)) == (list(FEATURES), 2)


def test_each_file_has_its_own_decisions_and_they_are_recorded(tmp_path):
    write(tmp_path / "1.csv", "Report\n\nx;at\n1,5;25/03/2020\n1,234;01/02/2020\n")
    write(tmp_path / "2.csv", 'x,at\n1.5,03/25/2020\n"1,234",01/02/2020\n')
    found = read(tmp_path, {"x": "float", "at": "timestamp"})
    march = seconds(2020, 3, 25)
    assert found.rows == [(1.5, march), (1.234, seconds(2020, 2, 1)), (1.5, march), (1234, seconds(2020, 1, 2))]
    keys = ("delimiter", "skip_rows", "decimal", "time_format")
    assert [[settings[key] for key in keys] for settings in found.settings] == [
        [";", 2, ",", {"at": "day_first"}],
        [",", 0, ".", {"at": "month_first"}],
    ]


@pytest.mark.parametrize(
    ("content", "type", "choices"),
    [
        ('x,y\n"1,234",a\n7,b\n', "float", {".": 1234, ",": 1.234}),
        ("x;y\n1.234;a\n7;b\n", "float", {".": 1.234, ",": 1234}),
        ("x,y\n03/04/2020,a\n", "timestamp", {"day_first": seconds(2020, 4, 3), "%m/%d/%Y": seconds(2020, 3, 4)}),
        ("x,y\n03/04/2020,a\n25/03/2020,b\n03/25/2020,c\n", "timestamp", {"day_first": seconds(2020, 4, 3)}),
        ("x,y\n43915,a\n", "timestamp", {"excel": seconds(2020, 3, 25), "epoch": 43915}),
        ("x,y\n2020,a\n", "timestamp", {"%Y": seconds(2020, 1, 1), "epoch": 2020}),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_option_that_settles_it(tmp_path, content, type, choices):
    option = "decimal" if type == "float" else "time_format"
    with pytest.raises(DataError, match=rf"t\.csv.*'x'.*`input\.{option}`"):
        read_text(tmp_path, "t.csv", content, {"x": type})
    for choice, expected in choices.items():
        assert read_text(tmp_path, "t.csv", content, {"x": type}, **{option: choice}).rows[0] == (expected,)


def test_the_last_row_of_a_large_file_settles_all_its_pieces(tmp_path):
    row = f"1,234;03/04/2020;{'f' * 1000}\n"
    count = 2 * CHUNK_BYTES // len(row)
    path = write(tmp_path / "t.csv", f"x;at;filler\n{row * count}0,5;25/04/2020;f\n")
    found = read(path, {"x": "float", "at": "timestamp"}, 1 << 20)
    assert found.pieces > 3
    assert found.rows == [(1.234, seconds(2020, 4, 3))] * count + [(0.5, seconds(2020, 4, 25))]


def test_numbers_with_the_rarer_mark_are_rejects(tmp_path):
    found = read_text(tmp_path, "t.csv", "x;y\n1,5;a\n2,5;b\n3.5;c\n", {"x": "float"})
    assert found.rows == [(1.5,), (2.5,)]
    assert "input.decimal" in found.reasons[3]


def test_one_column_with_decimal_commas(tmp_path):
    assert read_text(tmp_path, "t.csv", "x\n1,5\n2\n-3,25\n", {"x": "float"}).columns["x"] == [1.5, 2, -3.25]
    assert list(read_text(tmp_path, "t.csv", "x\n1\n2\n3,25\n", {"x": "float"}).reasons) == [3]


def test_a_placeholder_among_dates_is_not_a_time_in_1970(tmp_path):
    found = read_text(tmp_path, "t.csv", "at\n2020-03-25\n0\n2020-03-26\n2020-03-27\n1e999\n", {"at": "timestamp"})
    assert list(found.reasons) == [2, 5]
    assert read_text(tmp_path, "t.csv", "at\n0\n60\n1e999\n", {"at": "timestamp"}).reasons.keys() == {3}


def test_each_time_column_has_its_own_form(tmp_path):
    noon = seconds(2020, 4, 3, 12)
    content = f"a,b,c,d,e,f\n25/03/2020,03/04/2020 12:00,20200403,{noon}000,{noon},04|03|20\n"
    found = read_text(tmp_path, "t.csv", content, dict.fromkeys("abcdef", "timestamp"), time_format={"f": "%m|%d|%y"})
    assert found.rows == [(seconds(2020, 3, 25), noon, seconds(2020, 4, 3), noon, noon, seconds(2020, 4, 3))]
    with pytest.raises(SpecError, match="no column 'ff' as a timestamp"):
        read_text(tmp_path, "t.csv", content, {"a": "timestamp"}, time_format={"ff": "epoch"})


def test_rows_of_data_are_never_passed_over_to_reach_a_header(tmp_path):
    with pytest.raises(SpecError, match="has no column 'name'"):
        read_text(tmp_path, "t.csv", BODY * 3 + CLEAN, FEATURES)


def test_a_misspelled_column_is_reported_against_the_real_header(tmp_path):
    for features in ({"prize": "float"}, {"prize": "float", "name": "string"}):
        with pytest.raises(SpecError, match="Did you mean 'price'"):
            read_text(tmp_path, "t.csv", "Sales\n\n" + SAVED["decimal commas"], features)
