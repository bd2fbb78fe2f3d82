"""Finds where the records of delimited text end, by whole arrays.

Arrow parses the cells. It is given only whole records, since on its own it drops the LF of a quoted CRLF at the edge
of a block, and merges the rows between two stray quotes without a word.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from featmill.values.arrays import cut_bytes, flags

WHITESPACE = "whitespace"
_LF, _CR = b"\n\r"
# Stands for an escape and its character. No delimiter or quote can be it, since those are ASCII.
_MASK = b"\x80\x80"
_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str | None = '"'
    comment: str | None = None
    trim: bool = True
    escape: str | None = None

    @property
    def escapes(self) -> list[bytes]:
        """The pairs of bytes that stand for their second. Before anything else, as in `C:\\temp`, an escape is text."""
        if self.escape in (None, self.quote):
            return []
        escaped = self.quote or f'"\r\n{self.separators.decode()}'
        return [f"{self.escape}{character}".encode() for character in f"{self.escape}{escaped}"]

    def masked(self, text: bytes) -> bytes:
        """Text of the same length, in which escaped characters no longer look like quotes or separators."""
        for pair in self.escapes:
            text = text.replace(pair, _MASK)
        return text

    @property
    def separators(self) -> bytes:
        return b" \t" if self.delimiter == WHITESPACE else self.delimiter.encode()

    @property
    def padding(self) -> bytes:
        """The bytes that may stand between a cell's edge and its quote."""
        return bytes(byte for byte in b" \t" if self.trim and byte not in self.separators)


def is_any(values: np.ndarray, members: bytes) -> np.ndarray:
    table = np.zeros(256, bool)
    table[list(members)] = True
    return table[values]


@dataclass(frozen=True)
class Quoting:
    """The quoted cells of some text.

    Attributes:
        edges: the positions at which the text goes into or out of quotes.
        run_on: the closing quotes that more text follows in the same cell.
        plain: the quotes in the middle of a cell that isn't quoted, which are text.
        padded: the start and the stop of each run of spaces before an opening quote.
    """

    starts_inside: bool
    edges: np.ndarray
    run_on: np.ndarray
    plain: np.ndarray
    padded: tuple[np.ndarray, np.ndarray]

    def inside(self, positions: np.ndarray) -> np.ndarray:
        return (np.searchsorted(self.edges, positions) & 1).astype(bool) ^ self.starts_inside

    @property
    def ends_inside(self) -> bool:
        return self.starts_inside ^ bool(len(self.edges) & 1)


def _cell_edge(data: np.ndarray, positions: np.ndarray, step: int, dialect: Dialect) -> tuple[np.ndarray, np.ndarray]:
    """Walks from each position past any padding. Gives where that ends, and whether a cell does too."""
    bounded = np.concatenate([data, np.array([_LF], np.uint8)])  # Index -1 and index len(data) both read this.
    positions = positions.copy()
    moving = np.flatnonzero(is_any(bounded[positions], dialect.padding))
    positions[moving] += step
    moving = moving[is_any(bounded[positions[moving]], dialect.padding)]
    if len(moving):
        stops = np.concatenate([[-1], np.flatnonzero(~is_any(bounded, dialect.padding))])
        positions[moving] = stops[np.searchsorted(stops, positions[moving]) - (step < 0)]
    return positions, is_any(bounded[positions], dialect.separators + b"\r\n")


def find_quoting(text: bytes, dialect: Dialect, starts_inside: bool = False) -> Quoting:
    """`text` begins at the start of a line, and has no escaped quote and no quote in a comment.

    An even run of quotes changes nothing. An odd run at the start of a cell opens it, or closes the one that is open.
    Any other odd run leaves the text outside: either it closes a cell, or it is plain text, as in `5" disk`.
    """
    if dialect.quote is None or dialect.quote.encode() not in text:
        return Quoting(starts_inside, _NONE, _NONE, _NONE, (_NONE, _NONE))
    data = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(data == ord(dialect.quote))
    firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    starts, lengths = quotes[firsts], np.diff(firsts, append=len(quotes))
    is_odd = (lengths & 1).astype(bool)
    previous, starts_cell = _cell_edge(data, starts - 1, -1, dialect)

    toggles = np.cumsum(is_odd & starts_cell) + starts_inside
    inside_after = ((toggles - np.maximum.accumulate(toggles * (is_odd & ~starts_cell))) & 1).astype(bool)
    inside_before = np.concatenate([[starts_inside], inside_after[:-1]])
    opens = starts_cell & ~inside_before
    closes = (inside_before | opens) & ~inside_after

    _, ends_cell = _cell_edge(data, (starts + lengths)[closes], 1, dialect)
    is_padded = opens & (previous < starts - 1)
    padded = previous[is_padded] + 1, starts[is_padded]
    edges, plain = starts[inside_before != inside_after], starts[~inside_before & ~starts_cell]
    return Quoting(starts_inside, edges, starts[closes][~ends_cell], plain, padded)


def without_quotes_in_comments(text: bytes, dialect: Dialect, inside: bool = False) -> bytes:
    """The same bytes, but that a quote in a comment line is a space. Inside a quoted cell no line is a comment."""
    if dialect.comment is None or dialect.quote is None or dialect.quote.encode() not in text:
        return text
    quote, prefix = dialect.quote.encode(), dialect.comment.encode()
    cleaned, done = bytearray(text), 0
    for line in re.finditer(re.escape(prefix) + rb"[^\r\n]*", text):
        if quote in line[0] and (line.start() == 0 or text[line.start() - 1] in b"\r\n"):
            inside = find_quoting(dialect.masked(text[done : line.start()]), dialect, inside).ends_inside
            done = line.start() if inside else line.end()
            if not inside:
                cleaned[line.start() + len(prefix) : line.end()] = line[0][len(prefix) :].replace(quote, b" ")
    return bytes(cleaned)


class Scan:
    """The lines and records of text that begins at the start of a line. `data` is `text` with escapes masked."""

    def __init__(self, text: bytes, dialect: Dialect, starts_inside: bool = False) -> None:
        self.text = without_quotes_in_comments(text, dialect, starts_inside)
        masked = dialect.masked(self.text)
        self.data = np.frombuffer(masked, np.uint8)
        self.dialect = dialect
        self.quoting = find_quoting(masked, dialect, starts_inside)

    @cached_property
    def line_ends(self) -> np.ndarray:
        """The position after each LF, CRLF or lone CR."""
        ends = self.data == _LF
        if b"\r" in self.text:
            lone = self.data == _CR
            lone[:-1] &= ~ends[1:]
            ends |= lone
        return np.flatnonzero(ends) + 1

    @cached_property
    def offsets(self) -> np.ndarray:
        """0, and the position after each whole record."""
        return np.concatenate([[0], self.line_ends[~self.quoting.inside(self.line_ends - 1)]])

    def records_at(self, positions: np.ndarray) -> np.ndarray:
        """The numbers of the whole records that hold these positions."""
        return np.searchsorted(self.offsets, positions[positions < self.offsets[-1]], side="right") - 1

    def per_record(self, positions: np.ndarray) -> np.ndarray:
        """How many of the sorted positions each record holds."""
        return np.diff(np.searchsorted(positions, self.offsets))

    @cached_property
    def separators(self) -> np.ndarray:
        """The position of each separator, quoted or not. Of a run of white space between cells, the first."""
        if self.dialect.delimiter != WHITESPACE:
            return np.flatnonzero(self.data == ord(self.dialect.delimiter))
        filled = np.flatnonzero(~is_any(self.data, b" \t"))
        in_line = ~is_any(self.data[filled], b"\r\n")
        return filled[:-1][(np.diff(filled) > 1) & in_line[:-1] & in_line[1:]] + 1

    @cached_property
    def cell_edges(self) -> np.ndarray:
        """The separators that are not inside quotes."""
        return self.separators[~self.quoting.inside(self.separators)] if self.has_quotes else self.separators

    @property
    def has_quotes(self) -> bool:
        return len(self.quoting.edges) > 0

    @cached_property
    def cell_counts(self) -> np.ndarray:
        return self.per_record(self.cell_edges) + 1

    def cells(self, record: int) -> list[bytes]:
        """One record's cells, trimmed and without their quotes. This is for headers: Arrow parses the rows."""
        start, stop = self.offsets[record : record + 2].tolist()
        edges = self.cell_edges[slice(*np.searchsorted(self.cell_edges, [start, stop]))].tolist()
        cells = [self.text[before + 1 : end].strip() for before, end in pairwise([start - 1, *edges, stop])]
        quote = (self.dialect.quote or "\n").encode()
        escapes = b"|".join(map(re.escape, self.dialect.escapes))
        in_quotes = b"|".join(filter(None, [escapes, re.escape(quote * 2)]))
        return [
            _unescaped(cell[1:-1], in_quotes).strip() if cell[:1] == quote == cell[-1:] else _unescaped(cell, escapes)
            for cell in cells
        ]

    @cached_property
    def rows(self) -> tuple[np.ndarray, int]:
        """Which records are rows, as blank lines and comments are not; and how many hold only separators."""
        records, dialect = cut_bytes(self.text, self.offsets), self.dialect
        firsts, seconds = (self.data[np.minimum(self.offsets[:-1] + at, len(self.data) - 1)] for at in (0, 1))
        starts_empty = (firsts == seconds) & is_any(firsts, (dialect.quote or "").encode())
        suspects = np.flatnonzero((firsts <= ord(" ")) | (firsts == dialect.separators[0]) | starts_empty)
        is_row = np.ones(len(records), bool)
        if dialect.comment:
            is_row &= ~flags(pc.starts_with(records, dialect.comment))
        if not len(suspects):
            return is_row, 0
        nothing = rf"[ \t]*({re.escape(dialect.quote or '') * 2})?[ \t]*"
        separated = rf"\A({nothing}{re.escape(dialect.delimiter)})+{nothing}[\r\n]*\z"
        is_blank = flags(pc.match_substring_regex(records.take(suspects), r"\A[ \t\r\n\x1a]*\z"))
        is_empty = flags(pc.match_substring_regex(records.take(suspects), separated))
        is_empty &= dialect.delimiter != WHITESPACE
        is_row[suspects[is_blank | is_empty]] = False
        return is_row, int(np.count_nonzero(is_empty))


def _unescaped(cell: bytes, pairs: bytes) -> bytes:
    """The cell with each pair that the pattern matches replaced by its second byte."""
    return re.sub(pairs, lambda pair: pair[0][1:], cell) if pairs else cell
