"""A vocabulary's two files in a data set: `NAME.txt` for other tools, and `NAME.parquet`, which is exact."""

import hashlib
from typing import Any, BinaryIO
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from featmill.values.arrays import bytes_and_offsets, flags, whole
from featmill.vocabulary.tokens import TokenIds, token_bytes

_LONGEST_FILE_STEM = 200


def file_stem(name: str) -> str:
    """The name as part of a path, such that no name can leave `vocab/` or stand for another."""
    stem = "".join(char if char.isalnum() or char in " _-" else quote(char, safe="") for char in name)
    if len(stem.encode()) > _LONGEST_FILE_STEM:
        return f"{stem[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return stem


def text_lines(vocabulary: TokenIds) -> bytes:
    """A line for each id. A token that is empty or has a line break gets a placeholder."""
    lines = token_bytes(vocabulary.tokens)
    no_line = ~flags(pc.match_substring_regex(lines, r"\A[^\r\n]+\z"))
    if no_line.any():
        placeholders = [f"<featmill placeholder {id}>".encode() for id in np.flatnonzero(no_line)]
        lines = pc.replace_with_mask(lines, no_line, pa.array(placeholders))
    return bytes_and_offsets(pc.binary_join_element_wise(lines, b"", b"\n"))[0].tobytes()


def parquet_bytes(vocabulary: TokenIds) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    table = pa.table({"token": vocabulary.tokens, "count": vocabulary.counts})
    pyarrow.parquet.write_table(table, sink, use_dictionary=False)
    return sink.getvalue()


def read_token_ids(name: str, facts: dict[str, Any], parquet: BinaryIO) -> TokenIds:
    """The inverse of `TokenIds.facts` and `parquet_bytes`."""
    table = pyarrow.parquet.ParquetFile(parquet).read()
    tokens, counts = whole(table["token"]), table["count"].to_numpy()
    return TokenIds(name, facts["type"], tokens, counts, facts["oov_start"], facts["oov_buckets"], facts["unknown_id"])
