"""Merged cells, cells under no name, and formulas with no result."""

import io

import openpyxl
import pytest

from featmill.errors import DataError
from tests.reading.tables import read_text, workbook

SALES = {"region": "string", "sales": "int"}


def merged(rows, *ranges):
    book, sink = openpyxl.load_workbook(io.BytesIO(workbook(data=rows))), io.BytesIO()
    for cells in ranges:
        book.active.merge_cells(cells)
    book.save(sink)
    return sink.getvalue()


def test_every_row_of_a_merged_range_has_its_value(tmp_path):
    rows = [["Sales"], ["region", "sales"], ["north", 1], [None, 2], [None, 3], ["south", 4], [None, 5], [None, 6]]
    found = read_text(tmp_path, "a.xlsx", merged(rows, "A1:B1", "A3:A5", "A6:A7"), SALES)
    assert found.rows == [("north", 1), ("north", 2), ("north", 3), ("south", 4), ("south", 5), (None, 6)]


def test_a_range_reaches_across_and_a_row_that_is_two_high_is_one(tmp_path):
    rows = [["a", "b", "c"], [1, None, 2], [None, None, 3], [4, 5, 6], [], [7, 8, 9]]
    content = merged(rows, "A2:B3", "A4:A5", "B4:B5", "C4:C5", "C6:E6")
    found = read_text(tmp_path, "a.xlsx", content, dict.fromkeys("abc", "int"))
    assert found.rows == [(1, 1, 2), (1, 1, 3), (4, 5, 6), (7, 8, 9)]


@pytest.mark.parametrize(("name", "values"), [("q2", [2, 4]), ("sales", [1, 3])])
def test_a_header_of_two_rows_gives_no_data(tmp_path, name, values):
    rows = [["region", "sales"], [None, "q1", "q2"], ["north", 1, 2], ["south", 3, 4]]
    found = read_text(tmp_path, "a.xlsx", merged(rows, "A1:A2", "B1:C1"), {"region": "string", name: "int"})
    assert found.columns == {"region": ["north", "south"], name: values}


@pytest.mark.parametrize("rows_before", [1, 70])
def test_a_value_under_no_name_is_a_reject(tmp_path, rows_before):
    content = workbook(data=[["region", "sales"], *[["north", 1]] * rows_before, ["south", 2, "and more"]])
    found = read_text(tmp_path, "a.xlsx", content, SALES)
    assert len(found.rows) == rows_before and "`input.columns`" in found.reasons[rows_before + 1]
    named = read_text(tmp_path, "a.xlsx", content, SALES, columns=["region", "sales", "note"])
    assert (named.rows, named.rejects) == ([*found.rows, ("south", 2)], [])


def test_a_formula_with_no_result_is_refused_in_any_row(tmp_path):
    content = workbook(data=[["region", "sales"], *[["north", 1]] * 70, ["south", "=1+1"], ["west", 3]])
    with pytest.raises(DataError, match="cell B72: the formula has never been calculated"):
        read_text(tmp_path, "a.xlsx", content, SALES)
    assert len(read_text(tmp_path, "a.xlsx", content, {"region": "string"}).rows) == 72
