"""Plain text, in which each line is a row."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import BadData, SpecError
from featmill.options import expand_ranges
from featmill.readers.base import Block, InputFile, Layout, Piece, Reader, even_pieces, find_columns
from featmill.readers.file_settings import FileSettings
from featmill.readers.limits import MAX_RECORD_BYTES
from featmill.spec.inputs import ReaderOptions
from featmill.storage.base import Files
from featmill.storage.streams import as_utf8, encoding_error, read_chunks, split_suffixes
from featmill.values.arrays import flags
from featmill.values.convert import Conventions

_UTF8 = ("utf-8", "utf-8-sig")


class TextReader(Reader[None]):
    suffixes = (".txt", ".text")

    def inspect(self, file: InputFile) -> Layout[None]:
        columns = expand_ranges(self.options.columns or ["text"])
        if len(columns) > 1:
            found = f"{file.path} is read as text, which has one column, but `input.columns` names {len(columns)}"
            raise SpecError(f"{found}. For delimited text, set `input.format: csv`.")
        find_columns(self.wanted, columns, file.path)
        return Layout(tuple(columns), Conventions(tuple(self.options.missing)), text_settings(self.options), None)

    def cut(self, whole: Piece[None], piece_bytes: int) -> list[Piece[None]]:
        """A piece holds the lines that start in it, so a cut may fall anywhere."""
        can_seek = self.options.encoding in _UTF8 and not split_suffixes(whole.file.path)[1]
        if not can_seek or self.options.skip_rows:
            return [whole]
        has_feeds = b"\n" in next(read_chunks(self.files, whole.file.path), b"")
        return even_pieces(whole, piece_bytes) if has_feeds else [whole]

    def read(self, piece: Piece[None]) -> Iterator[Block]:
        for lines in read_lines(self.files, piece.file.path, self.options, piece.start, piece.stop):
            rows = lines.filter(is_row(lines, self.options))
            yield Block(pa.table([rows], ["line"]).select([0] * len(self.wanted)).rename_columns([*self.wanted]), rows)


def text_settings(options: ReaderOptions) -> FileSettings:
    return {"format": "text", "encoding": options.encoding}


def is_row(lines: pa.Array, options: ReaderOptions) -> np.ndarray:
    """Blank lines and comments are not."""
    has_text = flags(pc.not_equal(pc.ascii_ltrim(lines, " \t"), ""))
    return has_text & ~flags(pc.starts_with(lines, options.comment)) if options.comment else has_text


def read_lines(
    files: Files, path: str, options: ReaderOptions, start: int = 0, stop: int | None = None
) -> Iterator[pa.Array]:
    """Every line that starts from `start` to `stop` and after `skip_rows`, without its end."""
    start = _next_line_start(files, path, start)
    stop = stop and _next_line_start(files, path, stop)
    chunks = read_chunks(files, path, start, stop)
    chunks = chunks if options.encoding in _UTF8 else as_utf8(chunks, options.encoding, path)
    to_skip, seen = options.skip_rows, 0
    for text in _whole_lines(chunks if start or stop else _with_line_feeds(chunks), path):
        text = text if start or seen else text.removeprefix(codecs.BOM_UTF8)
        try:
            decoded = text.decode()
        except UnicodeDecodeError as error:
            before = sum(chunk.count(b"\n") for chunk in read_chunks(files, path, 0, start)) if start else 0
            line = before + seen + text.count(b"\n", 0, error.start) + 1
            raise encoding_error(f"{path}, line {line}", options.encoding, error.reason) from None
        lines = pc.split_pattern(pa.array([decoded.replace("\r\n", "\n")]), "\n").flatten()[:-1]
        yield lines[to_skip:]
        to_skip, seen = max(0, to_skip - len(lines)), seen + len(lines)


def _with_line_feeds(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A lone CR ends a line only in a file that starts with no LF. In any other it is text, as `wc -l` has it."""
    first = next(chunks, b"")
    every = chain([first], chunks)
    return (chunk.replace(b"\r", b"\n") for chunk in every) if b"\n" not in first and b"\r" in first[:-1] else every


def _next_line_start(files: Files, path: str, position: int) -> int:
    if not position:
        return 0
    with files.open(path) as file:
        file.seek(position - 1)
        rest = file.readline(MAX_RECORD_BYTES + 1)
    _require_short(rest, path)
    return position - 1 + len(rest)


def _whole_lines(chunks: Iterable[bytes], path: str) -> Iterator[bytes]:
    """The same bytes in blocks that each end with a line feed."""
    rest = b""
    for chunk in chain(chunks, [None]):
        text = rest + (chunk if chunk is not None else b"\n" if rest else b"")
        end = text.rfind(b"\n") + 1
        if end:
            yield text[:end]
        rest = text[end:]
        _require_short(rest, path)


def _require_short(line: bytes, path: str) -> None:
    if len(line) > MAX_RECORD_BYTES:
        found = f"{path} has a line of over {MAX_RECORD_BYTES >> 20} MiB, the most that a row may have"
        raise BadData(f"{found}. To make one row of a file, set `format: files`.")
