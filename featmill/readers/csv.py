"""CSV, TSV and other delimited text."""

import codecs
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from featmill.errors import DataError, counted
from featmill.readers import csv_cuts
from featmill.readers.base import Block, InputFile, Layout, Piece, Reader, find_columns
from featmill.readers.csv_layout import find_table
from featmill.readers.csv_quotes import first_merged_record
from featmill.readers.csv_records import WHITESPACE, Dialect, Scan
from featmill.readers.text_file import STRAY_QUOTE_CURE, TextFile
from featmill.values.arrays import cut_bytes, flags
from featmill.values.convert import Conventions


class CsvReader(Reader):
    suffixes = (".csv", ".tsv", ".tab", ".psv")
    spells_numbers = True

    def inspect(self, file: InputFile) -> Layout:
        options = self.options
        table = find_table(self._text(file), options, self.wanted)
        if table.columns:
            find_columns(self.wanted, table.columns, file.path)
        settings = {
            "format": "csv",
            "delimiter": table.delimiter,
            "encoding": options.encoding,
            "skip_rows": table.lines_above,
        }
        conventions = Conventions(tuple(options.missing), True, options.trim)
        return Layout(tuple(table.columns), conventions, settings, table.start, details=table.header)

    def cut(self, whole: Piece, piece_bytes: int) -> list[Piece]:
        return self._text(whole.file).cut(whole, piece_bytes)

    def probe(self, piece: Piece) -> Any:
        return csv_cuts.probe(self.files, piece, self._dialect(piece))

    def mend(self, probed: list[tuple[Piece, Any]]) -> list[Piece]:
        return csv_cuts.mend(probed)

    def read(self, piece: Piece) -> Iterator[Block]:
        if not piece.layout.columns:
            return
        positions = find_columns(self.wanted, piece.layout.columns, piece.file.path)
        text = self._text(piece.file)
        for offset, scan in text.scans(piece.start, piece.stop, self._dialect(piece)):
            if merged := first_merged_record(scan, len(piece.layout.columns), self.options.multiline):
                place = text.place(offset + scan.offsets[merged[0]])
                raise DataError(f"{place}: a quoted cell runs over several lines, {merged[1]}. {STRAY_QUOTE_CURE}")
            yield self._block(piece, offset, scan, positions)

    def _text(self, file: InputFile) -> TextFile:
        return TextFile(self.files, file, self.options.encoding)

    def _dialect(self, piece: Piece) -> Dialect:
        return Dialect(piece.layout.settings["delimiter"], self.options.quote, self.options.comment, self.options.trim)

    def _block(self, piece: Piece, offset: int, scan: Scan, positions: dict[str, int]) -> Block:
        count = len(piece.layout.columns)
        types = dict.fromkeys(positions.values(), pa.binary())
        for name, position in positions.items():
            if any(kind is None or kind.type != "bytes" or kind.shape for kind in self.wanted[name]):
                types[position] = pa.string()
        types = types or {0: pa.binary()}
        is_row, empty_rows = scan.rows
        raw = cut_bytes(scan.text, scan.offsets)
        raw = raw if is_row.all() else raw.filter(is_row)
        broken = None
        try:
            cells = None if len(scan.quoting.run_on) else _parse(scan, is_row, count, types)
        except pa.ArrowInvalid:
            cells = None
        if cells is None:
            broken = _faults(scan, count).filter(is_row)
            is_whole = is_row.copy()
            is_whole[is_row] = flags(broken.is_null())
            cells = self._parse_whole(piece, offset, scan, is_whole, types)
            cells = cells.take(pa.array(np.cumsum(is_whole[is_row]) - 1, mask=~is_whole[is_row]))
        if count > 1 and (repeats := pc.equal(raw, pa.scalar(piece.layout.details, raw.type))).true_count:
            reason = "repeats the header, as if files were put end to end"
            broken = pc.if_else(repeats, reason, pa.scalar(None, pa.string()) if broken is None else broken)
        named = cells.select([str(position) for position in positions.values()])
        return Block(named.rename_columns(list(positions)) if positions else named, raw, broken, empty_rows)

    def _parse_whole(self, piece: Piece, offset: int, scan: Scan, records: np.ndarray, types: dict[int, Any]) -> Any:
        """Parses records that have the right cells, so that only their encoding can be wrong."""
        try:
            return _parse(scan, records, len(piece.layout.columns), types)
        except pa.ArrowInvalid as invalid:
            text = self._text(piece.file)
            text.decoded(scan.text[: scan.offsets[-1]], offset)
            raise DataError(f"{text.place(offset)}, or soon after: {invalid}") from None


def _faults(scan: Scan, columns: int) -> pa.Array:
    """For each record, null or why its cells can't be told apart."""
    counts = scan.cell_counts.copy()
    counts[scan.records_at(scan.quoting.run_on)] = 0
    distinct, which = np.unique(counts, return_inverse=True)
    reasons = {count: f"{counted(count, 'cell')} in a table of {counted(columns, 'column')}" for count in distinct}
    reasons[0] = "text follows a closing quote (if quotes are plain text, set `input.quote: null`)"
    return pa.array([None if count == columns else reasons[count] for count in distinct], pa.string()).take(which)


def _parse(scan: Scan, records: np.ndarray, columns: int, types: dict[int, pa.DataType]) -> pa.Table:
    """The cells of the marked records, in columns named by their positions. An empty cell is a null."""
    schema = pa.schema([(str(position), type) for position, type in types.items()])
    if not records.any():
        return schema.empty_table()
    data, dialect = scan.for_arrow(records), scan.dialect
    if data[:3].tobytes() == codecs.BOM_UTF8:  # Arrow would drop it from whichever row comes first in a block.
        data = np.insert(data, 0, ord("\n"))
    names = [str(position) for position in range(columns)]
    delimiter = "\t" if dialect.delimiter == WHITESPACE else dialect.delimiter
    return pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, quote_char=dialect.quote or False, newlines_in_values=scan.has_quotes
        ),
        pyarrow.csv.ConvertOptions(
            column_types=schema, include_columns=schema.names, null_values=[""], strings_can_be_null=True
        ),
    )
