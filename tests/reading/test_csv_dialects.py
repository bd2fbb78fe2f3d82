"""Delimited text as Spark, R and spreadsheets write it."""

import csv
import random

import pandas as pd
import pytest

from featmill.errors import DataError
from tests.reading.tables import csv_text, read, read_text

TEXT = {"id": "int", "text": "string"}
AWKWARD = ['a "big" box', '5"', '"', '""', 'a", b', "C:\\dir\\", '\\"', "two\nlines", '"\n3,x', "a,b", "plain", "\\\\"]


def spark(text):
    """Spark quotes only the cells that need it, and leaves the backslashes of the others alone."""
    if not set(text) & set('",\n'):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def spark_file(texts):
    return "id,text\n" + "".join(f"{index},{spark(text)}\n" for index, text in enumerate(texts))


@pytest.mark.parametrize("piece_bytes", [None, 1, 23])
@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_MINIMAL, csv.QUOTE_NONE])
def test_escaped_text_is_what_python_wrote(tmp_path, quoting, piece_bytes):
    rng = random.Random(0)
    rows = [{"id": index, "text": "".join(rng.choices(AWKWARD, k=2))} for index in range(30)]
    content = csv_text(rows, escapechar="\\", doublequote=False, quoting=quoting)
    quote = None if quoting == csv.QUOTE_NONE else '"'
    found = read_text(
        tmp_path, "a.csv", content, TEXT, escape="\\", quote=quote, multiline=True, piece_bytes=piece_bytes
    )
    assert found.rows == [tuple(row.values()) for row in rows]


def test_a_backslash_before_anything_else_is_text(tmp_path):
    texts = ["C:\\temp\\new", "end\\", 'a "big" box', "C:\\a, b"]
    assert read_text(tmp_path, "a.csv", spark_file(texts), TEXT, escape="\\").columns["text"] == texts


@pytest.mark.parametrize("piece_bytes", [None, 7])
@pytest.mark.parametrize("text", [text for text in AWKWARD if '"' in text])
@pytest.mark.parametrize("following", [[], ["x", "a,b"], ['6"']])
def test_escaped_quotes_are_refused_without_the_option(tmp_path, text, following, piece_bytes):
    with pytest.raises(DataError, match=r"a\.csv, line 3: .*`input.escape: '\\'`"):
        read_text(tmp_path, "a.csv", spark_file(["plain", text, *following]), TEXT, piece_bytes=piece_bytes)


def test_escaped_quotes_in_an_unquoted_cell_are_refused_too(tmp_path):
    content = csv_text([{"id": 1, "text": 'a "big" box'}], escapechar="\\", doublequote=False)
    with pytest.raises(DataError, match=r"input\.escape"):
        read_text(tmp_path, "a.csv", content, TEXT)
    assert read(tmp_path / "a.csv", TEXT, escape='"').rows == [(1, 'a \\"big\\" box')]


def test_backslashes_beside_doubled_quotes_need_no_option(tmp_path):
    rows = [{"id": index, "text": text} for index, text in enumerate([*AWKWARD, "a, b\\", '{"a": "\\"b\\""}'])]
    found = read_text(tmp_path, "a.csv", csv_text(rows), TEXT, multiline=True)
    assert found.rows == [tuple(row.values()) for row in rows]
    found = read_text(tmp_path, "a.tsv", 'id\ttext\n1\t{"a": "\\"b\\""}\n', TEXT)
    assert found.rows == [(1, '{"a": "\\"b\\""}')]


ABC = dict.fromkeys("abc", "int")


def test_short_rows_are_rejects_that_name_the_option(tmp_path):
    found = read_text(tmp_path, "a.csv", "a;b;c\n1;2;\n3;4\n5;6\n", ABC)
    assert found.rows == [(1, 2, None)]
    assert ["`input.short_rows: missing`" in reason for reason in found.reasons.values()] == [True, True]


@pytest.mark.parametrize("piece_bytes", [None, 4])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("delimiter", "option"), [(";", None), ("  ", "whitespace")])
def test_the_absent_cells_of_short_rows_may_be_missing(tmp_path, delimiter, option, ending, piece_bytes):
    content = 'a;b;c\n1;"2"\n\n3 \n4;5;6\n7;8;9;0\n1;1'.replace(";", delimiter).replace("\n", ending)
    found = read_text(tmp_path, "a.csv", content, ABC, short_rows="missing", delimiter=option, piece_bytes=piece_bytes)
    assert found.rows == [(1, 2, None), (3, None, None), (4, 5, 6), (1, 1, None)]
    assert found.reasons == {4: "4 cells in a table of 3 columns"}


@pytest.mark.parametrize("quoting", [csv.QUOTE_NONNUMERIC, csv.QUOTE_MINIMAL])
@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize("names", [["1", "2", "3"], ["Fiat 128", "Volvo", "Saab"]])
def test_a_header_that_is_one_name_short_has_row_names_first(tmp_path, names, delimiter, quoting):
    frame = pd.DataFrame({"kind": list("aba"), "len": [5.0, 5.25, 5.5], "wid": [10, 13, 16]}, names)
    content = frame.to_csv(sep=delimiter, index_label=False, quoting=quoting)
    found = read_text(tmp_path, "a.csv", content, {"kind": "string", "len": "float", "wid": "int"})
    assert found.columns == frame.to_dict("list")


@pytest.mark.parametrize("rows", ["1,2,5\n2,3,75", "1,Smith, Jo\n2,Doe, Al", "x,a,b\nx,c,d", "1.5,a,b\n2.5,c,d"])
def test_a_cell_too_many_for_another_reason_is_no_row_name(tmp_path, rows):
    found = read_text(tmp_path, "a.csv", f"id,text\n{rows}\n", {"text": "string"})
    assert (found.rows, len(found.rejects)) == ([], 2)


SPILLED = "label,text,,\nham,hello, ,\nspam,win a, prize now,\n"


def test_a_value_under_no_name_is_a_reject(tmp_path):
    found = read_text(tmp_path, "a.csv", SPILLED, {"label": "string", "text": "string"})
    assert found.rows == [("ham", "hello")]
    assert "column 3" in found.reasons[2] and "`input.columns`" in found.reasons[2]
    named = read(tmp_path / "a.csv", {"text": "string", "more": "string"}, columns=["label", "text", "more", "rest"])
    assert named.rows == [("hello", None), ("win a", "prize now")]


def test_an_index_and_an_unused_column_need_no_name(tmp_path):
    assert read_text(tmp_path, "a.csv", ",a,,b\n0,1,x,2\n1,3,y,4\n", {"a": "int", "b": "int"}).rows == [(1, 2), (3, 4)]
