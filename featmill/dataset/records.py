"""Reads shards back without TensorFlow, checking each record's CRC."""

import struct
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from isal import igzip, isal_zlib

from featmill.dataset.folder import Folder
from featmill.encoding.entries import row_length_names
from featmill.encoding.tfrecord import FRAME_BYTES, checksums
from featmill.errors import DataError
from featmill.values.arrays import leaves, list_lengths, make_lists, numbers
from featmill.values.kinds import Kind

_CHUNK_BYTES = 4 << 20
_HEADER_BYTES = 12


def _framed_records(stream: BinaryIO, path: str) -> Iterator[pa.Array]:
    rest = b""
    while chunk := stream.read(max(_CHUNK_BYTES, len(rest))):
        data, start, records, footers = rest + chunk, 0, [], []
        while start + FRAME_BYTES <= len(data):
            stop = start + FRAME_BYTES + struct.unpack_from("<Q", data, start)[0]
            if stop > len(data):
                break
            records.append(data[start + _HEADER_BYTES : stop - 4])
            footers.append(data[stop - 4 : stop])
            start = stop
        rest, batch = data[start:], pa.array(records, pa.large_binary())
        if not np.array_equal(checksums(batch), np.frombuffer(b"".join(footers), "<u4")):
            raise DataError(f"{path} is damaged: a record's checksum is wrong.")
        yield batch
    if rest:
        raise DataError(f"{path} is cut short: it ends inside a record.")


def shard_records(folder: Folder, shard: Mapping[str, Any]) -> Iterator[pa.Array]:
    """Batches of serialized Examples. A shard that is damaged or short raises `DataError`."""
    path, count = folder.path_of(shard["path"]), 0
    with folder.open(shard["path"]) as file:
        try:
            for batch in _framed_records(igzip.open(file), path):
                count += len(batch)
                yield batch
        except (OSError, EOFError, isal_zlib.error) as error:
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
