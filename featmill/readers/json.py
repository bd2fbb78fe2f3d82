"""JSON Lines, JSON arrays, and objects that follow one another on several lines each. The content says which."""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import DataError
from featmill.readers import csv_cuts
from featmill.readers.base import Block, InputFile, Layout, Piece, Reader
from featmill.readers.json_blocks import BlockParser, parse_rows
from featmill.readers.json_records import spanning_records
from featmill.readers.nested import Fields, Path
from featmill.readers.python_rows import leaf_paths
from featmill.readers.streams import CHUNK_BYTES
from featmill.readers.text_file import HEAD_BYTES, LINES, TextFile
from featmill.values.arrays import cut_bytes
from featmill.values.convert import Conventions

_LINES, _ARRAY, _OBJECTS = "lines", "array", "objects"
_BYTES_TO_SEARCH = 1 << 20


class JsonReader(Reader):
    suffixes = (".jsonl", ".ndjson", ".json", ".jsonlines")

    def inspect(self, file: InputFile) -> Layout:
        text = self._text(file)
        start, form = text.start(self.options.skip_rows, "JSON"), _LINES
        head = next(text.chunks(start, size=HEAD_BYTES), b"")
        if opening := re.match(rb"\s*\[(?![^\r\n]*\][ \t]*[\r\n]+\s*[{\[])", head):
            start, form = start + opening.end(), _ARRAY
        elif re.match(rb'\s*\{[ \t]*[\r\n]+\s*"', head):
            form = _OBJECTS
        fields = self._fields(file, start, form)
        paths = fields.find(self.wanted, file.path, required=False)
        unseen = {name: tuple(name.split(".")) for name in self.wanted if name not in paths}
        settings = {"format": "jsonl" if form == _LINES else "json", "encoding": self.options.encoding}
        conventions = Conventions(tuple(self.options.missing))
        return Layout(fields.columns, conventions, settings, start, (form, paths | unseen), tuple(unseen))

    def cut(self, whole: Piece, piece_bytes: int) -> list[Piece]:
        return self._text(whole.file).cut(whole, piece_bytes) if whole.layout.details[0] == _LINES else [whole]

    def probe(self, piece: Piece) -> Any:
        return csv_cuts.probe(self.files, piece, LINES)

    def mend(self, probed: list[tuple[Piece, Any]]) -> list[Piece]:
        return csv_cuts.mend(probed)

    def read(self, piece: Piece) -> Iterator[Block]:
        form, paths = piece.layout.details
        parser = BlockParser(paths, self.wanted, spans_lines=form != _LINES)
        for text, records in self._records(piece.file, piece.start, piece.stop, form, CHUNK_BYTES):
            yield parser.block(text, records)

    def _text(self, file: InputFile) -> TextFile:
        return TextFile(self.files, file, self.options.encoding)

    def _records(
        self, file: InputFile, start: int, stop: int | None, form: str, size: int
    ) -> Iterator[tuple[bytes, pa.Array]]:
        """Blocks of text, each with its records."""
        source = self._text(file)
        if form == _LINES:
            scans = source.scans(start, stop, LINES, size)
            blocks = ((offset, scan.text[: scan.offsets[-1]], scan.offsets) for offset, scan in scans)
        else:
            blocks = (block for block in spanning_records(source, start, form == _ARRAY, size))
        for offset, text, offsets in blocks:
            if not text.isascii():
                source.decoded(text, offset)
            records = pc.ascii_trim(cut_bytes(text, offsets).view(pa.large_string()), " \t\r\n")
            is_row = pc.not_equal(records, "")
            if self.options.comment:
                is_row = pc.and_not(is_row, pc.starts_with(records, self.options.comment))
            if is_row.true_count:
                yield text, records.filter(is_row) if is_row.false_count else records

    def _fields(self, file: InputFile, start: int, form: str) -> Fields:
        """The fields of the first rows: as few as show every wanted one."""
        found: dict[Path, None] = {}
        unseen, searched, reason = set(self.wanted), 0, None
        for text, records in self._records(file, start, None, form, HEAD_BYTES):
            for some in (records[:4], records[4:]):
                for row in parse_rows(some):
                    reason = "" if isinstance(row, dict) else row.reason if reason is None else reason
                    found |= dict.fromkeys(leaf_paths(row))
                if self.wanted and not (unseen := unseen - set(map(".".join, found))):
                    return Fields(found)
            if (searched := searched + len(text)) >= _BYTES_TO_SEARCH:
                break
        if reason:
            advice = "Each row must be a JSON object. If this is another format, rename it or set `input.format`."
            raise DataError(f"{file.path} has no row that can be read at its start; the first is {reason}. {advice}")
        return Fields(found)
