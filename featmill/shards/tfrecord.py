"""TFRecord's frames and their gzip members."""

import struct
from typing import Any

import google_crc32c
import numpy as np
import pyarrow as pa
from isal import igzip
from zlib_ng import gzip_ng

from featmill.shards.wire import by_length, joined
from featmill.values.arrays import bytes_and_offsets, matrix_rows

FRAME_BYTES = 16
_ISAL_LEVELS = range(1, 4)
_SAMPLES, _SAMPLE_BYTES = 16, 4096
_MOST_KEPT = 0.9


def masked(crc: Any) -> Any:
    """TFRecord's form of a CRC, for one or for an array of uint64."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def checksums(records: pa.Array) -> np.ndarray:
    as_bytes = records.to_numpy(zero_copy_only=False)
    return masked(np.fromiter(map(google_crc32c.value, as_bytes), np.uint64, len(records))).astype("<u4")


def frame_header(length: int) -> bytes:
    packed = struct.pack("<Q", length)
    return packed + struct.pack("<I", masked(google_crc32c.value(packed)))


def framed(records: pa.Array) -> np.ndarray:
    """The bytes of a TFRecord file that holds these records."""
    footers = matrix_rows(checksums(records).view(np.uint8).reshape(-1, 4))
    return bytes_and_offsets(joined(by_length(records, frame_header), records, footers))[0]


def gzip_member(data: Any, level: int) -> bytes:
    """Members laid end to end are one gzip file, so each can be made by another worker."""
    return (igzip if level in _ISAL_LEVELS else gzip_ng).compress(data, level, mtime=0)


def is_compressible(data: np.ndarray) -> bool:
    """By a few samples. Photos shrink by a few percent, which takes most of the time of writing and reading them."""
    starts = np.linspace(0, len(data), _SAMPLES, endpoint=False).astype(np.int64)
    sample = b"".join(data[start : start + _SAMPLE_BYTES].tobytes() for start in starts)
    return len(gzip_member(sample, 1)) < len(sample) * _MOST_KEPT
