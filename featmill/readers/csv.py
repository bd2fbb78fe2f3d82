"""CSV, TSV and other delimited text."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from featmill.errors import DataError, counted
from featmill.readers import csv_cuts
from featmill.readers.base import Block, InputFile, Layout, Piece, Reader, find_columns
from featmill.readers.csv_cuts import MAX_RECORD_BYTES
from featmill.readers.csv_quotes import first_merged_record
from featmill.readers.csv_records import WHITESPACE, Dialect, Scan
from featmill.readers.streams import CHUNK_BYTES, as_utf8, encoding_error, read_chunks, skipping, split_suffixes
from featmill.spec.options import expand_ranges
from featmill.values.arrays import cut_bytes, flags
from featmill.values.convert import Conventions

_HEAD_BYTES = 64 << 10
_STRAY_QUOTE_CURE = "Close or remove the stray quote; if quotes are plain text in this file, set `input.quote: null`."


class CsvReader(Reader):
    suffixes = (".csv", ".tsv", ".tab")

    def inspect(self, file: InputFile) -> Layout:
        options = self.options
        delimiter = options.delimiter or ("\t" if split_suffixes(file.path)[0] in (".tsv", ".tab") else ",")
        start = self._after_skipped_lines(file)
        if options.columns:
            columns = expand_ranges(options.columns)
        else:
            columns, start = self._header(file, start, self._dialect(delimiter))
        if columns:
            find_columns(self.wanted, columns, file.path)
        conventions = Conventions(tuple(options.missing), True, options.trim, options.decimal)
        settings = {"format": "csv", "delimiter": delimiter, "encoding": options.encoding, "decimal": options.decimal}
        return Layout(tuple(columns), conventions, settings, start)

    def cut(self, whole: Piece, piece_bytes: int) -> list[Piece]:
        if self._can_seek(whole.file) and b"\n" in next(self._chunks(whole.file, whole.start), b""):
            return csv_cuts.even_pieces(whole, piece_bytes)
        return [whole]

    def probe(self, piece: Piece) -> Any:
        return csv_cuts.probe(self.files, piece, self._dialect(piece.layout.settings["delimiter"]))

    def mend(self, probed: list[tuple[Piece, Any]]) -> list[Piece]:
        return csv_cuts.mend(probed)

    def read(self, piece: Piece) -> Iterator[Block]:
        if not piece.layout.columns:
            return
        positions = find_columns(self.wanted, piece.layout.columns, piece.file.path)
        dialect = self._dialect(piece.layout.settings["delimiter"])
        for offset, scan in self._scans(piece.file, piece.start, piece.stop, dialect):
            if merged := first_merged_record(scan, len(piece.layout.columns), self.options.multiline):
                place = self._place(piece.file, offset + scan.offsets[merged[0]])
                raise DataError(f"{place}: a quoted cell runs over several lines, {merged[1]}. {_STRAY_QUOTE_CURE}")
            yield self._block(piece, offset, scan, positions)

    def _dialect(self, delimiter: str) -> Dialect:
        return Dialect(delimiter, self.options.quote, self.options.comment, self.options.trim)

    def _can_seek(self, file: InputFile) -> bool:
        return self.options.encoding in ("utf-8", "utf-8-sig") and not split_suffixes(file.path)[1]

    def _chunks(self, file: InputFile, start: int, stop: int | None = None, size: int = CHUNK_BYTES) -> Iterator[bytes]:
        """Positions count the bytes of the text in UTF-8."""
        if self._can_seek(file):
            return read_chunks(self.files, file.path, start, stop, size)
        chunks = read_chunks(self.files, file.path, size=size)
        is_utf8 = self.options.encoding in ("utf-8", "utf-8-sig")
        return skipping(chunks if is_utf8 else as_utf8(chunks, self.options.encoding, file.path), start)

    def _scans(
        self, file: InputFile, start: int, stop: int | None, dialect: Dialect, size: int = CHUNK_BYTES
    ) -> Iterator[tuple[int, Scan]]:
        """Blocks of whole records, each with its position."""
        rest = b""
        for chunk in chain(self._chunks(file, start, stop, size), [b""]):
            if not chunk and not rest:
                return
            text = rest + (chunk or b"\n")
            scan = Scan(text, dialect)
            end = int(scan.offsets[-1])
            if end:
                yield start, scan
            rest, start = text[end:], start + end
            if len(rest) > MAX_RECORD_BYTES or (rest and not chunk):
                limit = f"the record is over {MAX_RECORD_BYTES >> 20} MiB, the most that one may have"
                found = f"{limit}." if chunk else "a quote opens here and is never closed. Is the file cut short?"
                raise DataError(f"{self._place(file, start)}: {found} {_STRAY_QUOTE_CURE}")

    def _after_skipped_lines(self, file: InputFile) -> int:
        has_mark = next(self._chunks(file, 0, size=_HEAD_BYTES), b"").startswith(codecs.BOM_UTF8)
        start = len(codecs.BOM_UTF8) if has_mark else 0
        if not self.options.skip_rows:
            return start
        scans = self._scans(file, start, None, Dialect(",", quote=None))
        line_ends = (offset + int(end) for offset, scan in scans for end in scan.offsets[1:])
        return max(islice(line_ends, self.options.skip_rows), default=start)

    def _header(self, file: InputFile, start: int, dialect: Dialect) -> tuple[list[str], int]:
        for offset, scan in self._scans(file, start, None, dialect, _HEAD_BYTES):
            is_row, _ = _rows_of(scan)
            for record in np.flatnonzero(is_row)[:1]:
                count = int(scan.cell_counts()[record])
                cells = _parse(scan, np.arange(len(is_row)) == record, count, dict.fromkeys(range(count), pa.binary()))
                try:
                    names = [(column[0].as_py() or b"").decode() for column in cells.columns]
                except UnicodeDecodeError as error:
                    raise encoding_error(f"The header of {file.path}", self.options.encoding, error.reason) from None
                return [name.strip() for name in names], offset + int(scan.offsets[record + 1])
        return [], start

    def _block(self, piece: Piece, offset: int, scan: Scan, positions: dict[str, int]) -> Block:
        count = len(piece.layout.columns)
        types = dict.fromkeys(positions.values(), pa.binary())
        for name, position in positions.items():
            if any(kind is None or kind.type != "bytes" for kind in self.wanted[name]):
                types[position] = pa.string()
        types = types or {0: pa.binary()}
        is_row, empty_rows = _rows_of(scan)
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
        raw = cut_bytes(scan.text, scan.offsets)
        named = cells.select([str(position) for position in positions.values()]).rename_columns(list(positions))
        return Block(named, raw if is_row.all() else raw.filter(is_row), broken, empty_rows)

    def _parse_whole(self, piece: Piece, offset: int, scan: Scan, records: np.ndarray, types: dict[int, Any]) -> Any:
        """Parses records that have the right cells, so that only their encoding can be wrong."""
        try:
            return _parse(scan, records, len(piece.layout.columns), types)
        except pa.ArrowInvalid as invalid:
            try:
                scan.text[: scan.offsets[-1]].decode()
            except UnicodeDecodeError as error:
                place = self._place(piece.file, offset + error.start)
                raise encoding_error(place, self.options.encoding, error.reason) from None
            raise DataError(f"{self._place(piece.file, offset)}, or soon after: {invalid}") from None

    def _place(self, file: InputFile, position: int) -> str:
        """The file and line, counted only now that there is an error to report."""
        feeds = returns = 0
        for chunk in self._chunks(file, 0):
            feeds, returns = feeds + chunk.count(b"\n", 0, position), returns + chunk.count(b"\r", 0, position)
            position -= len(chunk)
            if position <= 0:
                break
        return f"{file.path}, line {(feeds or returns) + 1}"


def _rows_of(scan: Scan) -> tuple[np.ndarray, int]:
    """Which records are rows, as blank lines and comments are not; and how many hold only separators."""
    records = cut_bytes(scan.text, scan.offsets)
    first_bytes = scan.data[scan.offsets[:-1]]
    is_row = np.ones(len(records), bool)
    suspects = np.flatnonzero((first_bytes <= ord(" ")) | (first_bytes == scan.dialect.separators[0]))
    is_blank = flags(pc.match_substring_regex(records.take(suspects), r"\A[ \t\r\n]*\z"))
    separators = re.escape(scan.dialect.separators.decode())
    is_empty = flags(pc.match_substring_regex(records.take(suspects), rf"\A[ \t\r\n{separators}]*\z"))
    is_row[suspects[is_empty]] = False
    if scan.dialect.comment:
        is_row &= ~flags(pc.starts_with(records, scan.dialect.comment))
    return is_row, int(np.count_nonzero(is_empty & ~is_blank))


def _faults(scan: Scan, columns: int) -> pa.Array:
    """For each record, null or why its cells can't be told apart."""
    counts = scan.cell_counts()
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
            delimiter=delimiter, quote_char=dialect.quote or False, newlines_in_values=len(scan.quoting.edges) > 0
        ),
        pyarrow.csv.ConvertOptions(
            column_types=schema, include_columns=schema.names, null_values=[""], strings_can_be_null=True
        ),
    )
