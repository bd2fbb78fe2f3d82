"""A row of totals at the end of a table is no data, and a last row of data is no row of totals."""

import gzip

import pytest

from featmill.readers.formats import xlsx
from tests.reading.tables import read_text, workbook

FEATURES = {"name": "string", "sales": "float"}
HEADER = ["name", "land", "sales"]
ROWS = [["Shell", "NL", 10.5], ["BP", "UK", 20.0], ["Eni", "IT", 30.25], *[["Other", "US", 1.0]] * 6]
SUM = sum(row[2] for row in ROWS)
KEPT = [(name, sales) for name, _, sales in ROWS]


def as_csv(rows):
    return "".join(",".join("" if cell is None else str(cell) for cell in row) + "\n" for row in rows)


@pytest.fixture(params=["csv", "pieces", "gzip", "xlsx"])
def read_rows(request, tmp_path, monkeypatch):
    def read(rows, **options):
        if request.param == "xlsx":
            monkeypatch.setattr(xlsx, "_CELLS_IN_BLOCK", 6)
            return read_text(tmp_path, "a.xlsx", workbook(data=rows), FEATURES, **options)
        if request.param == "gzip":
            return read_text(tmp_path, "a.csv.gz", gzip.compress(as_csv(rows).encode()), FEATURES, **options)
        piece_bytes = 5 if request.param == "pieces" else None
        return read_text(tmp_path, "a.csv", as_csv(rows) + "\n", FEATURES, piece_bytes=piece_bytes, **options)

    return read


@pytest.mark.parametrize(
    "footer",
    [
        [["Total", None, SUM]],
        [[None, None, None], [None, "GRAND TOTAL:", round(SUM, 1)]],
        [["Summe", "alle", SUM]],
        [["Total: 9 rows", None, SUM]],
        [["All", None, SUM]],
        [[None, None, SUM]],
        [["Total sales", None, SUM], ["Average", None, 7.4], ["Source: our books", None, None]],
    ],
)
def test_totals_are_passed_over_and_listed(read_rows, footer):
    found = read_rows([HEADER, *ROWS, *footer])
    assert (found.rows, found.rejects) == (KEPT, [])
    assert len(found.footer) == sum(map(any, footer))


@pytest.mark.parametrize(
    "last", [["Total", "FR", 999], ["Total Recall", None, 999], [None, None, 999], ["Equinor", None, SUM]]
)
def test_a_last_row_of_data_is_kept(read_rows, last):
    found = read_rows([HEADER, *ROWS, last])
    assert (found.rows, found.footer) == ([*KEPT, (last[0], last[2])], [])


def test_a_row_that_may_be_either_is_a_reject_that_names_the_options(read_rows):
    rows = [HEADER, *ROWS, ["Total", None, 999]]
    found = read_rows(rows)
    assert found.rows == KEPT and "`input.totals: false`" in found.reasons[len(ROWS) + 1]
    assert read_rows(rows, totals=False).rows == [*KEPT, ("Total", 999)]
    assert read_rows(rows, comment="Total").rejects == []


def test_totals_add_up_with_decimal_commas(tmp_path):
    found = read_text(tmp_path, "a.csv", "name;sales\na;1.200,5\nb;2,25\nSum;1.202,75\n", FEATURES)
    assert found.rows == [("a", 1200.5), ("b", 2.25)]


def test_total_may_be_a_name_like_any_other(tmp_path):
    assert read_text(tmp_path, "a.csv", "name,sales\nBP,20\nEni,30\nTotal,35\n", FEATURES).rows[-1] == ("Total", 35)
