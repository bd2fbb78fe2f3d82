"""The one parser of TFRecord's frames, which reads both input files and shards."""

import pyarrow as pa
import pytest

from featmill.errors import DataError
from featmill.shards.tfrecord import framed, parse_records

RECORDS = [b"same", b"size", b"", b"x" * 100, b"last"]
CONTENT = framed(pa.array(RECORDS, pa.large_binary())).tobytes()
RECORD_OF_BYTE = [number for number, record in enumerate(RECORDS, 1) for _ in range(16 + len(record))]


def parsed(content, chunk_bytes):
    chunks = (content[start : start + chunk_bytes] for start in range(0, len(content), chunk_bytes))
    return [record for records in parse_records(chunks, "t") for record in records.to_pylist()]


@pytest.mark.parametrize("chunk_bytes", [1, 7, 20, 1000])
def test_records_and_errors_do_not_depend_on_the_chunks(chunk_bytes):
    assert parsed(CONTENT, chunk_bytes) == RECORDS
    for position, number in enumerate(RECORD_OF_BYTE):
        flipped = CONTENT[:position] + bytes([CONTENT[position] ^ 1]) + CONTENT[position + 1 :]
        with pytest.raises(DataError, match=f"t, record {number}: the checksum is wrong"):
            parsed(flipped, chunk_bytes)
        if position and RECORD_OF_BYTE[position - 1] == number:
            with pytest.raises(DataError, match=f"ends inside record {number}"):
                parsed(CONTENT[:position], chunk_bytes)
