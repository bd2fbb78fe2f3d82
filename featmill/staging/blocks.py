"""Turns values into the blocks that cross a shuffle, and back.

There are two transports. By value, a block is the value's bytes. By reference, it says where in a staged file they
lie. `tuning.by_reference` chooses, and receivers can't tell which it was.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from featmill.staging import codec
from featmill.staging.job import Job
from featmill.storage.files import FILES
from featmill.storage.paths import is_url
from featmill.values.arrays import from_ipc

# A name, an index, and a lane. Where one group would grow with the input, its senders are dealt out to lanes.
Key = tuple[str, int, int]


@dataclass(frozen=True)
class _StagedBytes:
    path: str
    start: int
    length: int


@dataclass(frozen=True)
class _StagedRows:
    path: str
    rows: slice


Block = bytes | _StagedBytes | _StagedRows
Group = tuple[Key, Iterable[Block]]


def pack(job: Job, values: Iterable[tuple[Key, object]]) -> Iterator[tuple[Key, Block]]:
    """Gives a block for each value. One of over `tuning.most_block_bytes` goes by reference on any transport."""
    encoded = ((key, list(codec.encode(value))) for key, value in values)
    if job.tuning.by_reference:
        yield from _staged_together(job, encoded)
        return
    for key, pieces in encoded:
        if sum(map(len, pieces)) <= job.tuning.most_block_bytes:
            yield key, b"".join(pieces)
        else:
            yield from _staged_together(job, [(key, pieces)])


def pack_slices(
    job: Job, path: str, table: pa.Table, slices: Iterable[tuple[Key, slice]]
) -> Iterator[tuple[Key, Block]]:
    """Like `pack`, for slices of a table that is staged at `path`. On a local disk, none is copied."""
    if job.tuning.by_reference and not is_url(path):
        return ((key, _StagedRows(path, rows)) for key, rows in slices)
    return pack(job, ((key, table[rows]) for key, rows in slices))


def unpack(block: Block) -> Any:
    """Returns the block's value. Its arrays are read-only."""
    if isinstance(block, _StagedRows):
        rows = from_ipc(FILES.mapped(block.path))[block.rows]
        return pa.table(pa.concat_batches(rows.to_batches()))  # A copy, since a process can map only so many files.
    if isinstance(block, _StagedBytes):
        return codec.decode(FILES.read(block.path, block.start, block.length))
    return codec.decode(block)


def _staged_together(job: Job, encoded: Iterable[tuple[Key, list[codec.Bytes]]]) -> Iterator[tuple[Key, Block]]:
    lengths: list[tuple[Key, int]] = []

    def chunks() -> Iterator[codec.Bytes]:
        for key, pieces in encoded:
            lengths.append((key, sum(map(len, pieces))))
            yield from pieces

    path, start = job.stager.write("shuffle", chunks()), 0
    for key, length in lengths:
        yield key, _StagedBytes(path, start, length)
        start += length
