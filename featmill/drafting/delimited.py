"""Finds what a build won't find by itself in delimited text: no header, plain quotes, comments."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.drafting.draft import Entry, in_force
from featmill.drafting.features import MOST_REJECTS
from featmill.drafting.profiles import share_matching
from featmill.drafting.samples import Sample, input_files, input_of, readable_rows, spread
from featmill.errors import DataError, counted, show
from featmill.options import expand_ranges
from featmill.readers.base import InputFile, Layout, OptionNeededError, RawBatch
from featmill.readers.input_reader import InputReader
from featmill.readers.listing.units import WorkUnit
from featmill.spec.inputs import Input
from featmill.storage.base import Files
from featmill.values.arrays import bytes_and_offsets, whole
from featmill.values.convert import Conventions, convert, filled_text
from featmill.values.kinds import Kind

_LOOK_BYTES = 1 << 20
_FILES_LOOKED_AT = 4
_ROWS_LOOKED_AT = 2000
_COLUMNS_LOOKED_AT = 200
_COMMENT_MARKS = ("#", "%", "|", "//", "!", ";")
# Where more of a column's cells start with a quote, the writer quoted them.
_MOST_PLAIN_QUOTES = 0.1


class _Trial:
    """Reads the start of a few files with the options found so far."""

    def __init__(self, entries: list[Entry], files: Files) -> None:
        self.entries = list(entries)
        self._files = files
        listed = input_files(in_force(entries), files)
        self._read: dict[str, list[RawBatch]] = {}
        self._chosen = spread([file for file in listed if file.size] or listed, _FILES_LOOKED_AT)

    def has(self, option: str) -> bool:
        return option in in_force(self.entries)

    def layout(self) -> Layout:
        return layout_of(in_force(self.entries), self._files, self._chosen[0])

    def batches(self, count: int = _FILES_LOOKED_AT, **more: Any) -> list[RawBatch]:
        options = input_of(in_force(self.entries) | more)
        key = f"{count} {options.model_dump_json()}"
        if key not in self._read:
            self._read[key] = [self._first_batch(options, file) for file in self._chosen[:count]]
        return self._read[key]

    def _first_batch(self, options: Input, file: InputFile) -> RawBatch:
        columns = Counter(
            expand_ranges(options.columns or []) or InputReader(self._files, options, {}).whole(file).layout.columns
        )
        named = [name for name, times in columns.items() if name and times == 1]
        wanted = dict.fromkeys(spread(named, _COLUMNS_LOOKED_AT), (Kind("string"),))
        return next(InputReader(self._files, options, wanted).batches(WorkUnit((file,)), _LOOK_BYTES))


def layout_of(options: dict[str, Any], files: Files, file: InputFile) -> Layout:
    return InputReader(files, input_of(options), {}).whole(file).layout


def with_text_options(entries: list[Entry], files: Files, header: bool | None) -> list[Entry]:
    trial = _Trial(entries, files)
    try:
        trial.batches()
    except OptionNeededError as needed:
        trial.entries += needed_entries(needed)
    except DataError:
        pass  # It is raised again below, unless the quotes were its cause.
    if _quotes_are_text(trial):
        trial.entries.append(Entry("quote", None, "quotes in these files are plain text"))
    layout = trial.layout()
    if layout.columns and (header is False or (header is None and _header_is_data(trial, layout))):
        count = len(layout.columns)
        names = [f"c{{1..{count}}}"] if count > 30 else [f"c{number + 1}" for number in range(count)]
        if not trial.has("delimiter"):
            trial.entries.append(Entry("delimiter", layout.settings["delimiter"]))
        trial.entries.append(Entry("columns", names, "no header: rename these here and below", guessed=header is None))
    if mark := _comment_mark(trial.batches()):
        trial.entries.append(Entry("comment", mark, "lines that start so are not rows"))
    title_lines = layout.settings["skip_rows"] if trial.has("columns") else 0
    if title_lines and all(len(batch) and batch.places["broken"][0].is_valid for batch in trial.batches()):
        trial.entries.append(Entry("skip_rows", title_lines, "a title"))
    return trial.entries


def needed_entries(needed: OptionNeededError) -> list[Entry]:
    return [Entry(key, value, "these files can't be read without it") for key, value in needed.options.items()]


def options_for_broken_rows(sample: Sample, options: dict[str, Any], files: Files) -> Iterator[Entry]:
    """`short_rows` and `columns`, if that is how the files are written. A few odd rows stay rejects."""
    reasons = pa.chunked_array([whole(batch.places["broken"]).drop_null() for _, batch in sample.batches], pa.string())
    short = reasons.filter(pc.match_substring(reasons, "`input.short_rows"))
    of_several_cells = len(short.filter(pc.invert(pc.starts_with(short, "1 cell "))))
    if of_several_cells > 1 or len(short) > MOST_REJECTS * sample.rows:
        yield Entry("short_rows", "missing", f"for {counted(len(short), 'row')} without the last cells", guessed=True)
    if len(reasons.filter(pc.match_substring(reasons, "`input.columns`"))) > MOST_REJECTS * sample.rows:
        headers = {layout_of(options, files, file).columns for file in sample.files}
        names = [name or f"c{number}" for number, name in enumerate(min(headers), 1)]
        if len(headers) == 1 and len(set(names)) == len(names):
            yield Entry("columns", names, "the header leaves columns that hold values unnamed", guessed=True)


def decimal_mark(sample: Sample) -> Entry | None:
    """A build refuses a file whose `1,234` could be read in two ways. This is the likelier way, marked as a guess."""
    for _, batch in sample.batches:
        has_semicolons = batch.tallies[0].settings.get("delimiter") == ";"
        doubtful = rf"^[^\d.,]{{0,4}}[1-9]\d?\d?{'[.,]' if has_semicolons else ','}\d{{3}}[^\d.,]{{0,4}}$"
        if batch.conventions.grouped:
            continue
        for name, column in zip(batch.cells.column_names, batch.cells.columns, strict=True):
            if not np.isin(bytes_and_offsets(whole(column))[0], list(b".," if has_semicolons else b",")).any():
                continue
            cells = filled_text(whole(column).unique(), batch.conventions).drop_null()
            found = cells.filter(pc.match_substring_regex(cells, doubtful))
            if len(found) and share_matching(cells, r"^[^\pL\d]*[\d.,]+[^\pL\d]*$") > 0.9:
                cell = found[0].as_py()
                mark = "," if has_semicolons and "," in cell else "."
                value = cell.replace(",", "." if mark == "," else "")
                return Entry("decimal", mark, f"so {show(cell)} in {show(name)} is {value}", guessed=True)
    return None


def _broken(batches: list[RawBatch]) -> int:
    return sum(len(batch) - batch.places["broken"].null_count for batch in batches)


def _quotes_are_text(trial: _Trial) -> bool:
    try:
        with_quotes: float = _broken(trial.batches())
    except DataError:
        with_quotes = float("inf")
    if not with_quotes:
        return False
    try:
        without = trial.batches(quote=None)
    except DataError:
        return False
    quoted = (share_matching(whole(cells), '^ *"') for batch in without for cells in batch.cells.columns)
    return _broken(without) < min(with_quotes, 1 + 0.001 * sum(map(len, without))) and all(
        share <= _MOST_PLAIN_QUOTES for share in quoted
    )


def _comment_mark(batches: list[RawBatch]) -> str | None:
    """What only lines that are no rows start with."""
    for mark in _COMMENT_MARKS:
        marked = [batch.places.filter(pc.starts_with(batch.places["raw"], mark)) for batch in batches]
        if any(map(len, marked)) and not any(places["broken"].null_count for places in marked):
            return mark
    return None


def _header_is_data(trial: _Trial, layout: Layout) -> bool:
    """Whether the first row is more like the rows below it than unlike them."""
    names = [f"column {number} of the trial" for number in range(len(layout.columns))]
    batch = trial.batches(1, columns=names, **{key: layout.settings[key] for key in ("delimiter", "skip_rows")})[0]
    if len(batch) and batch.places["broken"][0].is_valid:  # As R writes it: the header has no cell for the rows' names.
        return False
    columns = [whole(cells)[:_ROWS_LOOKED_AT] for cells in readable_rows(batch).columns]
    votes = [vote for cells in columns for vote in _vote(cells, batch.conventions)]
    return not _counts_up(layout.columns, columns) and votes.count(True) > 2 * votes.count(False)


def _vote(cells: pa.Array, conventions: Conventions) -> Iterator[bool]:
    """Whether the first cell is like the others, if that can be told."""
    filled = filled_text(cells, conventions)
    head, body = filled[:1], filled[1:].drop_null()
    if not len(body) or head.null_count:
        return
    if head[0].as_py() in body.unique().to_pylist():
        yield True
        return
    for kind in (Kind("float"), Kind("timestamp")):
        if convert(body, kind, conventions).values.null_count < len(body) / 2:
            yield not convert(head, kind, conventions).bad
            return
    if len(body) >= 10 * len(body.unique()):
        yield False


def _counts_up(header: tuple[str, ...], columns: list[pa.Array]) -> bool:
    """Years, or a data frame's 0, 1, 2, make a header of numbers. But not where the next row counts up too."""

    def steps(row: list[str]) -> set[int]:
        integers = [int(cell) for cell in row if cell.isascii() and cell.isdigit() and len(cell) < 10]
        return {later - earlier for earlier, later in pairwise(integers)} if len(integers) > 2 else set()

    below = [(cell or "").strip() for column in columns for cell in column[1:2].to_pylist()]
    return len(steps(list(header))) == 1 and min(steps(list(header))) > 0 and len(steps(below)) != 1
