"""A file's bytes, decompressed and in UTF-8, a few megabytes at a time."""

import bz2
import codecs
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

import pyarrow as pa
from isal import igzip, isal_zlib

from featmill.errors import DataError
from featmill.files import Files

# Arrow parses blocks that fit the processor's cache more than twice as fast as large ones.
CHUNK_BYTES = 2 << 20

# Beam's own decompression is not used: it returns the first part of a cut file with no error.
_DECOMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": igzip.open,
    ".gzip": igzip.open,
    ".bz2": bz2.open,
    ".zst": lambda file: pa.CompressedInputStream(file, "zstd"),
    ".zstd": lambda file: pa.CompressedInputStream(file, "zstd"),
}


def split_suffixes(path: str) -> tuple[str, str]:
    """The format's and the compression's suffix: `a.CSV.gz` gives `.csv` and `.gz`."""
    stem, last = os.path.splitext(path.lower())
    return (os.path.splitext(stem)[1], last) if last in _DECOMPRESSORS else (last, "")


def read_chunks(
    files: Files, path: str, start: int = 0, stop: int | None = None, size: int = CHUNK_BYTES
) -> Iterator[bytes]:
    """The decompressed bytes. Only a file that isn't compressed can be read from `start` to `stop`."""
    compression = split_suffixes(path)[1]
    with files.open(path) as file:
        file.seek(start)
        try:
            stream = _DECOMPRESSORS[compression](file) if compression else file
            while chunk := stream.read(size if stop is None else min(size, stop - start)):
                start += len(chunk)
                yield chunk
        except (OSError, EOFError, isal_zlib.error) as error:
            cause = f"It is cut short, damaged or no {compression} file; fetch it again." if compression else ""
            raise DataError(f"Can't read {path}: {error}. {cause}".rstrip()) from None


def as_utf8(chunks: Iterable[bytes], encoding: str, path: str) -> Iterator[bytes]:
    try:
        yield from (text.encode() for text in codecs.iterdecode(chunks, encoding))
    except UnicodeError as error:
        raise encoding_error(path, encoding, str(error)) from None


def encoding_error(place: str, encoding: str, detail: str) -> DataError:
    advice = "Set `input.encoding` to the file's encoding, such as cp1252 or utf-16."
    return DataError(f"{place} is not {encoding} text ({detail}). {advice}")


def skipping(chunks: Iterable[bytes], count: int) -> Iterator[bytes]:
    """The chunks less their first `count` bytes."""
    for chunk in chunks:
        if count < len(chunk):
            yield chunk[count:]
        count = max(0, count - len(chunk))
