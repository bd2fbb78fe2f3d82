"""Moves blocks of bytes between workers, by key."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import pyarrow as pa

from featmill.staging.job import Job
from featmill.staging.worker_processes import heavy
from featmill.storage.beam_files import FILES
from featmill.transforms.exchange.stage import Stage
from featmill.values.arrays import from_ipc

Key = tuple[str, int]


@dataclass(frozen=True)
class _Reference:
    path: str
    start: int
    length: int


@dataclass(frozen=True)
class StagedRows:
    """Rows of a table that is staged on this machine's disk. As a block, it saves staging them again."""

    path: str
    rows: slice

    def table(self) -> pa.Table:
        """A copy, since a process can map only so many files."""
        return pa.table(pa.concat_batches(from_ipc(FILES.mapped(self.path))[self.rows].to_batches()))


class Shuffle(Stage):
    """Calls `send(element, job, *side_inputs)` for `(key, bytes)` pairs, and gives each key with its blocks.

    Open those with `opened`. Beam's local runner holds a shuffle in memory at six times its size, so there a block
    crosses as a reference to a staged file.
    """

    def __init__(self, job: Job, send: Callable[..., Iterable[tuple[Key, Any]]], *side_inputs: Any) -> None:
        super().__init__(job)
        self.send = send
        self.arguments = side_inputs

    def expand(self, elements: beam.PCollection[Any]) -> beam.PCollection[tuple[Key, Iterable[Any]]]:
        return elements | "Send" >> beam.FlatMap(_send, self.job, self.send, *self.arguments) | beam.GroupByKey()


@heavy
def _send(element: Any, job: Job, send: Any, *side_inputs: Any) -> Iterator[tuple[Key, Any]]:
    blocks = send(element, job, *side_inputs)
    if not job.tuning.by_reference:
        yield from ((key, bytes(block)) for key, block in blocks)
        return
    places: list[tuple[Key, int]] = []

    def noted(pair: tuple[Key, Any]) -> Any:
        places.append((pair[0], len(pair[1])))
        return pair[1]

    path, start = job.stager.write("shuffle", map(noted, blocks)), 0
    for key, length in places:
        yield key, _Reference(path, start, length)
        start += length


def opened(blocks: Iterable[Any]) -> Iterator[bytes]:
    """The bytes of each block, one at a time."""
    for block in blocks:
        yield FILES.read(block.path, block.start, block.length) if isinstance(block, _Reference) else block


def opened_tables(blocks: Iterable[Any]) -> Iterator[pa.Table]:
    """Blocks that are Arrow tables, one at a time."""
    for block in blocks:
        yield block.table() if isinstance(block, StagedRows) else from_ipc(next(opened([block])))


def bounded_tables(blocks: Iterable[Any], limit: int) -> Iterator[list[pa.Table]]:
    """The same, about `limit` bytes of them at a time."""
    waiting: list[pa.Table] = []
    size = 0
    for table in opened_tables(blocks):
        waiting.append(table)
        size += table.nbytes
        if size >= limit:
            yield waiting
            waiting, size = [], 0
    if waiting:
        yield waiting
