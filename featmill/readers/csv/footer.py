"""Finds the rows of totals at the end of delimited text."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from featmill.readers.base import Layout
from featmill.readers.csv.cells import parse_cells
from featmill.readers.csv.records import Scan
from featmill.readers.headers import Row
from featmill.readers.text_file import TextFile
from featmill.readers.totals import (
    MOST_COLUMNS_ADDED,
    MOST_FOOTER_ROWS,
    as_text,
    find_footer,
    may_follow_totals,
    may_have_footer,
)


@dataclass(frozen=True)
class CsvFooter:
    """The position and the text of each of a footer's rows. If `is_doubtful`, the first may be data."""

    rows: dict[int, str]
    is_doubtful: bool


def read_footer(text: TextFile, layout: Layout, ending: list[tuple[int, Scan]]) -> CsvFooter | None:
    """The footer of a file whose last blocks are `ending`. The file is read again if it seems to have one."""
    if not any(not row[0] or may_follow_totals(row) for row in _last_rows(ending, 1).values()):
        return None
    last, dialect = _last_rows(ending, MOST_FOOTER_ROWS), ending[0][1].dialect
    if len(last) < MOST_FOOTER_ROWS and ending[0][0] > layout.data_start and all(map(may_follow_totals, last.values())):
        # The footer may begin in an earlier block.
        last = _last_rows(text.scans(layout.data_start, None, dialect), MOST_FOOTER_ROWS)
    if not may_have_footer(list(last.values())):
        return None
    above = _columns_before(min(last), text.scans(layout.data_start, None, dialect), len(layout.columns))
    footer = find_footer(list(last.values()), above, len(layout.columns))
    if footer is None:
        return None
    return CsvFooter({at: as_text(last[at]) for at in list(last)[-footer.rows :]}, footer.is_doubtful)


def _last_rows(scans: Iterable[tuple[int, Scan]], count: int) -> dict[int, Row]:
    """The cells of that many last rows, by their positions."""
    rows: deque[tuple[int, Row]] = deque(maxlen=count)
    for offset, scan in scans:
        for record in np.flatnonzero(scan.rows[0])[-count:]:
            cells = [cell.decode(errors="replace") for cell in scan.cells(record)]
            rows.append((offset + int(scan.offsets[record]), cells))
    return dict(rows)


def _columns_before(stop: int, scans: Iterable[tuple[int, Scan]], width: int) -> Iterator[list[pa.Array]]:
    for offset, scan in scans:
        records = scan.rows[0] & (scan.cell_counts <= width) & (offset + scan.offsets[:-1] < stop)
        records[scan.records_at(scan.quoting.run_on)] = False
        cells = parse_cells(
            scan, records, width, dict.fromkeys(range(width)[:MOST_COLUMNS_ADDED], pa.binary()), pads=True
        )
        yield [_as_text(column) for column in cells.columns]


def _as_text(cells: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A column that the spec doesn't read need not be valid text, and then has no numbers."""
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.nulls(len(cells), pa.string())
