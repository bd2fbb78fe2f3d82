"""Excel workbooks. One sheet is read, as a stream."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

import pyarrow as pa

from featmill.errors import DataError, listing, show, suggest
from featmill.readers.base import Block, InputFile, Layout, Piece, Reader, find_columns, loose_name, table_of
from featmill.readers.headers import ROWS_TO_SEARCH, find_header
from featmill.readers.limits import MAX_EXPANDED_BYTES, mebibytes
from featmill.readers.streams import refuse_other_format
from featmill.spec.options import expand_ranges
from featmill.values.convert import Conventions
from featmill.values.kinds import Kind

_CELLS_IN_BLOCK = 100_000


class XlsxReader(Reader):
    suffixes = (".xlsx", ".xlsm")
    spells_numbers = True

    def inspect(self, file: InputFile) -> Layout:
        conventions = Conventions(tuple(self.options.missing), True, self.options.trim)
        tables = {}
        if file.size:
            with self._opened(file) as book:
                tables = {sheet.title: table for sheet in self._sheets(book, file) if (table := self._table(sheet))}
        if not tables:
            return Layout((), conventions, {"format": "xlsx"})
        names = set(map(loose_name, self.wanted))
        found = {title: len(names.intersection(map(loose_name, table[0]))) for title, table in tables.items()}
        title = max(tables, key=lambda one: (found[one], sum(map(bool, tables[one][0])) > 1))
        columns, start, gaps = tables[title]
        place = f"{file.path}, sheet {show(title)}" if len(tables) > 1 else file.path
        positions = set(find_columns(self.wanted, columns, place).values())
        if len(rivals := [one for one in tables if names and found[one] == len(names)]) > 1:
            raise DataError(f"{file.path} has the columns in the sheets {listing(rivals)}. Set `input.sheet` to one.")
        self._require_calculated(file, title, {(row, column) for row, column in gaps if column - 1 in positions})
        settings = {"format": "xlsx", "sheet": title, "skip_rows": start - (not self.options.columns)}
        return Layout(tuple(columns), conventions, settings, start)

    def read(self, piece: Piece) -> Iterator[Block]:
        if not piece.layout.columns:
            return
        positions = find_columns(self.wanted, piece.layout.columns, piece.file.path)
        with self._opened(piece.file) as book:
            rows = self._rows(book[piece.layout.settings["sheet"]], piece.start)
            while some := list(islice(rows, max(1, _CELLS_IN_BLOCK // len(piece.layout.columns)))):
                columns = {
                    name: _column([row[at] if at < len(row) else None for _, row in some], self.wanted[name])
                    for name, at in positions.items()
                }
                yield Block(table_of(columns, len(some)))

    def _sheets(self, book: Any, file: InputFile) -> list[Any]:
        sheets, name = {sheet.title: sheet for sheet in book.worksheets}, self.options.sheet
        if name is None:
            return [sheet for sheet in sheets.values() if sheet.sheet_state == "visible"]
        if name not in sheets:
            raise DataError(f"{file.path} has no sheet {show(name)}. {suggest(name, sheets)}")
        return [sheets[name]]

    def _require_calculated(self, file: InputFile, title: str, gaps: set[tuple[int, int]]) -> None:
        """Libraries write formulas without their results, and those look like empty cells."""
        if not gaps:
            return
        with self._opened(file, results=False) as book:
            book[title].reset_dimensions()
            cells = (cell for row in book[title].iter_rows(max_row=max(gaps)[0]) for cell in row)
            found = next((one for one in cells if one.data_type == "f" and (one.row, one.column) in gaps), None)
        if found:
            advice = "Open the workbook in a spreadsheet program and save it."
            raise DataError(f"{file.path}, cell {found.coordinate}: the formula has never been calculated. {advice}")

    def _table(self, sheet: Any) -> tuple[list[str], int, set[tuple[int, int]]] | None:
        """The sheet's columns, how many rows lie above its data, and where its first rows have cells with no value."""
        head = list(islice(self._rows(sheet, self.options.skip_rows), ROWS_TO_SEARCH))
        if not head:
            return None
        empty = (cell for _, row in head for cell in row if cell.value is None and cell.data_type == "n")
        gaps = {(cell.row, cell.column) for cell in empty if hasattr(cell, "row")}
        if self.options.columns:
            return expand_ranges(self.options.columns), self.options.skip_rows, gaps
        width = max(len(row) for _, row in head)
        rows = [[(_text(cell) or "").strip() for cell in row] + [""] * (width - len(row)) for _, row in head]
        index = 0 if self.options.skip_rows else find_header(rows, self.wanted).index
        return rows[index], head[index][0], gaps

    def _rows(self, sheet: Any, above: int) -> Iterator[tuple[int, Sequence[Any]]]:
        """The rows that hold anything, each with its number."""
        sheet.reset_dimensions()  # Some writers state a wrong size, past which rows would be left out.
        comment = self.options.comment
        for number, row in enumerate(sheet.iter_rows(min_row=above + 1), above + 1):
            first = next((text for cell in row if cell.value is not None and (text := str(cell.value).strip())), None)
            if first and not (comment and first.startswith(comment)):
                yield number, row

    @contextmanager
    def _opened(self, file: InputFile, results: bool = True) -> Iterator[Any]:
        import openpyxl

        warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions, which aren't read.
        with self.files.open(file.path) as stream:
            if not (head := stream.read(64)).startswith(b"PK"):
                refuse_other_format(head, file.path, "an .xlsx workbook")
                raise DataError(f"{file.path} is not an .xlsx workbook. Rename it, or set `input.format`.")
            try:
                _require_small_parts(zipfile.ZipFile(stream), file.path)
                yield openpyxl.load_workbook(stream, read_only=True, data_only=results, keep_links=False)
            except DataError:
                raise
            except Exception as error:  # openpyxl raises whatever the damage happens to cause.
                found = f"{file.path} is cut short, damaged or no workbook ({show(str(error))})"
                raise DataError(f"{found}. Fetch or save it again.") from None


def _require_small_parts(archive: zipfile.ZipFile, path: str) -> None:
    """Sheets are streamed, but the other parts are held in memory. No part expands past its stated size."""
    held = (one for one in archive.infolist() if one.filename.endswith(".xml") and "/worksheets/" not in one.filename)
    if sum(one.file_size for one in held) > MAX_EXPANDED_BYTES:
        found = f"{path} has over {mebibytes(MAX_EXPANDED_BYTES)} of text, the most that a workbook may expand to"
        raise DataError(f"{found}. Save it as CSV.")


def _text(cell: Any) -> str | None:
    value = None if cell is None else cell.value
    if value is None:
        return None
    if isinstance(value, str):  # Excel escapes control characters as _x000D_.
        return re.sub(r"_x(00[01][0-9A-F])_", lambda found: chr(int(found[1], 16)), value) if "_x" in value else value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, date | time):
        return value.isoformat().removesuffix("T00:00:00").replace("T", " ")
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, int) and not cell.number_format.strip("0"):
        return str(value).zfill(len(cell.number_format))  # A code that is shown with leading zeros.
    return str(value).removesuffix(".0")


def _column(cells: list[Any], kinds: Sequence[Kind | None]) -> pa.Array:
    """Text, or numbers if all cells are. A true number must say nothing of the decimal mark of those typed as text."""
    texts = list(map(_text, cells))
    if any(kind and kind.type in ("string", "bytes") for kind in kinds):
        return pa.array(texts, pa.string())
    values = [None if cell is None else cell.value for cell in cells]
    fractions = [at for at, value in enumerate(values) if isinstance(value, float)]
    if fractions and all(value is None or type(value) in (int, float) for value in values):
        return pa.array([None if value is None else float(value) for value in values], pa.float64())
    for at in fractions if all(kinds) else ():
        sign, digits, exponent = Decimal(repr(values[at])).as_tuple()
        texts[at] = f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    return pa.array(texts, pa.string())
