"""The rows of one sheet of a workbook, with the value of each merged range in all its cells."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from featmill.storage.streams import CHUNK_BYTES

if TYPE_CHECKING:
    from openpyxl.cell.read_only import EmptyCell, ReadOnlyCell
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

Cell: TypeAlias = "ReadOnlyCell | EmptyCell"
Cells: TypeAlias = Sequence[Cell]

_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})["']\s*/?>""")
_NO_RESULT = re.compile(rb"</(?:\w+:)?f>\s*(?:<(?:\w+:)?v\s*(?:/>|></)|</)")
_OVERLAP_BYTES = 16 << 10  # More than a cell with the longest formula.


class Merged(NamedTuple):
    """A range of cells, counted from 1 and including its last row and column."""

    left: int
    top: int
    right: int
    bottom: int


@dataclass(frozen=True)
class Sheet:
    """Rows that start with `comment` are left out."""

    worksheet: "ReadOnlyWorksheet"
    comment: str | None = None

    @cached_property
    def _markup(self) -> tuple[list[Merged], bool]:
        """The merged ranges come after the rows, and openpyxl gives them only with the whole sheet in memory."""
        from openpyxl.utils import range_boundaries

        ranges: set[bytes] = set()
        text, lacks_results = b"", False
        with self.worksheet._get_source() as source:
            while chunk := source.read(CHUNK_BYTES):
                text = text[-_OVERLAP_BYTES:] + chunk
                ranges.update(_MERGED.findall(text))
                ends = (found.start() for found in _NO_RESULT.finditer(text, max(0, len(text) - len(chunk) - 32)))
                lacks_results = lacks_results or not all(_is_in_text_cell(text, end) for end in ends)
        return [Merged(*range_boundaries(cells.decode())) for cells in ranges], lacks_results

    @property
    def merged(self) -> list[Merged]:
        return self._markup[0]

    @property
    def may_lack_results(self) -> bool:
        """Whether some formula seems to have been saved without its result."""
        return self._markup[1]

    def rows(self, above: int, width: int = 0) -> Iterator[tuple[int, Cells]]:
        """The rows below the first `above` that hold anything of their own, each with its number.

        A merged range's value is repeated down its first column, and across as far as the first `width` columns.
        """
        from openpyxl.cell.read_only import EMPTY_CELL

        self.worksheet.reset_dimensions()  # Some writers state a wrong size, past which rows would be left out.
        waiting = sorted((cells for cells in self.merged if cells.top > above), key=lambda cells: -cells.top)
        reaching: dict[Merged, Cell] = {}
        for number, row in enumerate(self.worksheet.iter_rows(min_row=above + 1), above + 1):
            while waiting and waiting[-1].top <= number:
                cells = waiting.pop()
                if cells.left <= len(row) and row[cells.left - 1].value is not None:
                    reaching[cells] = row[cells.left - 1]
            if not _first_text(row):
                continue
            if reaching := {cells: cell for cells, cell in reaching.items() if cells.bottom >= number}:
                row = list(row)
                for cells, cell in reaching.items():
                    right = max(cells.left, min(cells.right, width))
                    row += [EMPTY_CELL] * (right - len(row))
                    row[cells.left - 1 : right] = [cell] * (right - cells.left + 1)
            if not (self.comment and _first_text(row).startswith(self.comment)):
                yield number, row


def _is_in_text_cell(markup: bytes, position: int) -> bool:
    """Whether the formula that ends here gave text, which may well be empty."""
    cell = markup.rfind(b"<c ", 0, position)
    return cell >= 0 and b't="str"' in markup[cell : markup.index(b">", cell)]


def _first_text(row: Cells) -> str:
    return next((text for cell in row if cell.value is not None and (text := str(cell.value).strip())), "")
