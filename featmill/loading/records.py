"""Reads shards back without TensorFlow, checking each record's CRC."""

import struct
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from isal import igzip, isal_zlib

from featmill.errors import DataError
from featmill.manifest.stored import DatasetFiles
from featmill.shards.entries import row_length_names
from featmill.shards.tfrecord import FRAME_BYTES, checksums, frame_header
from featmill.shards.wire import by_length
from featmill.values.arrays import bytes_and_offsets, cut_bytes, leaves, list_lengths, make_lists, numbers
from featmill.values.kinds import Kind

_CHUNK_BYTES = 2 << 20
_HEADER_BYTES = 12
_LENGTH = struct.Struct("<Q")


def _frame_edges(data: bytes) -> np.ndarray:
    """Where each whole frame starts, and where the last one ends."""
    edges = [0]
    if len(data) >= FRAME_BYTES and (size := FRAME_BYTES + _LENGTH.unpack_from(data)[0]) <= len(data):
        # The records of most tables have one length, and need no loop.
        lengths = np.ndarray(len(data) // size, "<u8", data, strides=size)
        if np.all(lengths == lengths[0]):
            edges = list(range(0, len(data) + 1, size))
    start = edges[-1]
    while start + FRAME_BYTES <= len(data):
        start += FRAME_BYTES + _LENGTH.unpack_from(data, start)[0]
        if start <= len(data):
            edges.append(start)
    return np.array(edges)


def _framed_records(stream: BinaryIO, path: str) -> Iterator[pa.Array]:
    rest = b""
    while chunk := stream.read(max(_CHUNK_BYTES, len(rest))):
        data = rest + chunk
        edges = _frame_edges(data)
        cuts = np.stack([edges[:-1], edges[:-1] + _HEADER_BYTES, edges[1:] - 4], axis=1)
        parts = cut_bytes(data, np.append(cuts, edges[-1]))
        headers, records, footers = (parts.take(np.arange(first, len(parts), 3)) for first in range(3))
        stored = bytes_and_offsets(footers)[0].view("<u4")
        if not (headers.equals(by_length(records, frame_header)) and np.array_equal(checksums(records), stored)):
            raise DataError(f"{path} is damaged: a record's checksum is wrong.")
        rest = data[edges[-1] :]
        if len(records):
            yield records
    if rest:
        raise DataError(f"{path} is cut short: it ends inside a record.")


def shard_records(stored: DatasetFiles, shard: Mapping[str, Any], hashed: bool = False) -> Iterator[pa.Array]:
    """Batches of serialized Examples. A shard that is damaged or short raises `DataError`."""
    path, count = f"{stored.path}/{shard['path']}", 0
    with stored.open(shard["path"], hashed) as file:
        try:
            for batch in _framed_records(igzip.open(file), path):
                count += len(batch)
                yield batch
        except (OSError, EOFError, isal_zlib.error) as error:
            stored.require_standing()  # On an object store, even a file that is open changes.
            raise DataError(f"{path} is cut short or damaged: {error}.") from None
    if count != shard["records"]:
        raise DataError(f"{path} has {count:,} records, but the manifest says {shard['records']:,}.")


def decode_examples(records: pa.Array) -> dict[str, pa.Array]:
    """Each feature that any record has, as a flat list for each record: null where it is absent."""
    from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

    batch = ExamplesToRecordBatchDecoder().DecodeBatch(records.to_pylist())
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def shaped(name: str, kind: Kind, columns: Mapping[str, pa.Array], rows: int) -> pa.Array:
    """A feature of `decode_examples` with its nesting restored."""
    lists = columns.get(name)
    if lists is None:
        return pa.nulls(rows)
    values, outer = leaves(lists), lists
    if not kind.shape:
        present = numbers(lists.is_valid())
        return values.take(pa.array(np.cumsum(present) - 1, mask=~present))
    if lengths_names := row_length_names(name, kind):
        for lengths_name in reversed(lengths_names):
            outer = columns[lengths_name]
            values = make_lists(values, numbers(leaves(outer)))
        return make_lists(values, list_lengths(outer), lists)
    for size in reversed(kind.shape[1:]):
        values = make_lists(values, np.full(len(values) // (size or 1), size))
    return make_lists(values, list_lengths(lists) * (kind.shape[0] or 1) // kind.values_in_row, lists)
