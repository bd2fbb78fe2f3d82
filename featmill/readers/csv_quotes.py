"""Tells a quoted cell of several lines from rows that stray quotes have merged."""

import re

import numpy as np

from featmill.readers.csv_records import WHITESPACE, Scan

_NUMBER = re.compile(rb"[+-]?[\d.,]*\d[\d.,]*([eE][+-]?\d+)?")
_GAP = re.compile(rb"|na|n/a|nan|null|\?", re.IGNORECASE)


def first_merged_record(scan: Scan, columns: int, trusts_multiline: bool) -> tuple[int, str] | None:
    """The number of the first record that is probably several rows, and what shows that."""
    if len(scan.line_ends) == len(scan.offsets) - 1:
        return None
    lines = scan.per_record(scan.line_ends - 1)
    run_on = scan.records_at(scan.quoting.run_on)
    suspects = [(record, "and more text follows its closing quote") for record in run_on[lines[run_on] > 1][:1]]
    if columns > 1 and not trusts_multiline:
        separators = scan.per_record(scan.separators)
        candidates = np.flatnonzero((lines > 1) & (separators >= 2 * (columns - 1)) & (separators % (columns - 1) == 0))
        merged = next((record for record in candidates if _lines_are_rows(scan, int(record), columns)), None)
        if merged is not None:
            suspects.append((merged, "each of which looks like a row (if it is one cell, set `input.multiline: true`)"))
    return min(suspects, default=None)


def _lines_are_rows(scan: Scan, record: int, columns: int) -> bool:
    """Whether each line has a row's cells, with numbers in the same columns."""
    text = scan.text[scan.offsets[record] : scan.offsets[record + 1]].replace((scan.dialect.quote or "").encode(), b"")
    separator = None if scan.dialect.delimiter == WHITESPACE else scan.dialect.separators
    rows = [line.split(separator) for line in text.splitlines() if line.strip()]
    if len(rows) < 2 or any(len(row) != columns for row in rows):
        return False
    for cells in zip(*rows, strict=True):
        filled = [cell.strip() for cell in cells if not _GAP.fullmatch(cell.strip())]
        if len({bool(_NUMBER.fullmatch(cell)) for cell in filled}) > 1:
            return False
    return True
