"""Finds the header among the first rows of a table that may have a title and notes above it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from featmill.readers.base import loose_name

ROWS_TO_SEARCH = 60
# More full rows than this above a line of names are data, and must not be passed over.
_MOST_HEADER_ROWS = 3

Row = Sequence[str]


@dataclass(frozen=True)
class Header:
    """Its place among the rows, how many wanted names it has, and the share of rows below it that are equally wide."""

    index: int
    names_found: int
    regularity: float


def usual_width(rows: Sequence[Row]) -> int:
    return max(Counter(map(len, rows)).items(), key=lambda found: found[::-1])[0]


def find_header(rows: Sequence[Row], wanted: Collection[str]) -> Header:
    """The row with most of the wanted names; where none has any, the first that is too full to be a title."""
    width = usual_width(rows)
    in_use = len({at for row in rows if len(row) == width for at, cell in enumerate(row) if cell})
    is_full = [_is_full(row, width, in_use) for row in rows]
    names_at = next((at for at, row in enumerate(rows) if len(row) == width and is_full[at]), 0)
    if not _has_numbers(rows[names_at]) and any(map(_has_numbers, rows[names_at + 1 :])):
        # Rows above what must be names are titles with commas, unless they head a table whose rows are mostly short.
        longer = {len(row) for row in rows[names_at:] if len(row) > width}
        is_full[:names_at] = [is_full[at] and len(rows[at]) in longer for at in range(names_at)]
    full = [index for index, one in enumerate(is_full) if one]
    searched = rows[: full[_MOST_HEADER_ROWS] + 1] if len(full) > _MOST_HEADER_ROWS else rows
    names = set(map(loose_name, wanted))
    found = [len(names.intersection(map(loose_name, row))) if names else 0 for row in searched]
    index = max(range(len(found)), key=lambda at: (found[at], is_full[at], -at))
    below = rows[index + 1 :] or rows[index:]
    return Header(index, found[index], sum(len(row) == width for row in below) / len(below))


def is_header_of(row: Row, columns: Sequence[str]) -> bool:
    """Whether a file that was given its `columns` has a header after all, perhaps with some of the names left out."""
    names, given = list(map(loose_name, row)), list(map(loose_name, columns))
    agrees = all(name in ("", column) for name, column in zip_longest(names, given, fillvalue=""))
    return len(given) > 1 and any(names) and (agrees or names == given[1:])


def spacer_columns(columns: Sequence[str], rows: Sequence[Row]) -> tuple[int, ...]:
    """The positions of the unnamed columns that must stay empty, since a value there has spilled out of its cell.

    Those before the first name are an index, and one between names that the first `rows` mostly fill is just unused.
    """
    named = [position for position, name in enumerate(columns) if name]
    if not named:
        return ()

    def is_in_use(position: int) -> bool:
        return position < named[-1] and 2 * sum(any(row[position : position + 1]) for row in rows) > len(rows)

    return tuple(at for at in range(named[0], len(columns)) if not columns[at] and not is_in_use(at))


def spill_reason(position: int) -> str:
    return f"has a value in column {position + 1}, which has no name (if it is a column, name all in `input.columns`)"


def _has_numbers(row: Row) -> bool:
    return any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in row)


def _is_full(row: Row, width: int, in_use: int) -> bool:
    if len(row) != width and row[0].startswith(("#", "sep=")):
        return False
    is_index_header = len(row) == width > 1 and all(row[1:])  # As pandas writes it, with no name for the first column.
    return is_index_header or 2 * sum(map(bool, row)) > in_use
