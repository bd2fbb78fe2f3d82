"""Finds the rows of totals at the end of delimited text."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from featmill.readers.base import Layout
from featmill.readers.csv_cells import parse_cells
from featmill.readers.csv_records import Dialect, Scan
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


def last_rows(scans: Iterable[tuple[int, Scan]]) -> dict[int, Row]:
    """The cells of as many last rows as a footer may have, by their positions."""
    rows: deque[tuple[int, Row]] = deque(maxlen=MOST_FOOTER_ROWS)
    for offset, scan in scans:
        for record in np.flatnonzero(scan.rows[0])[-MOST_FOOTER_ROWS:]:
            cells = [cell.decode(errors="replace") for cell in scan.cells(record)]
            rows.append((offset + int(scan.offsets[record]), cells))
    return dict(rows)


def read_footer(text: TextFile, layout: Layout, dialect: Dialect, last: dict[int, Row]) -> CsvFooter | None:
    """The footer among a file's `last` rows. The whole file is read again if they look like one."""
    if (
        0 < len(last) < MOST_FOOTER_ROWS
        and min(last) > layout.data_start
        and all(map(may_follow_totals, last.values()))
    ):
        last = last_rows(text.scans(layout.data_start, None, dialect))  # The footer may begin in an earlier block.
    if not may_have_footer(list(last.values())):
        return None
    above = _columns_before(min(last), text.scans(layout.data_start, None, dialect), len(layout.columns))
    footer = find_footer(list(last.values()), above, len(layout.columns))
    if footer is None:
        return None
    return CsvFooter({at: as_text(last[at]) for at in list(last)[-footer.rows :]}, footer.is_doubtful)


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
