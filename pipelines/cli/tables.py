"""Tables for the terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

from featmill.pipelines.terminal import printable

SHOWN_ROWS = 30


def show_table(
    headings: Sequence[str], rows: Iterable[Sequence[Any]], text_columns: int = 1, most: int = SHOWN_ROWS
) -> None:
    """The first `text_columns` are set to the left, and the others, which hold figures, to the right."""
    listed = list(rows)
    if not listed:
        return
    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="left" if index < text_columns else "right", overflow="fold")
    for row in listed[:most]:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else printable(cell).replace("\n", "\\n") for cell in row))
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 200
    console.print()
    console.print(table)
    if len(listed) > most:
        console.print(f"and {len(listed) - most:,} more")
