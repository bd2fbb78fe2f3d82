"""Writes a job's files into its staging folder, and reads them back."""

import hashlib
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from featmill.manifest.contents import TRAILER_BYTES
from featmill.staging import codec
from featmill.staging.stopping import StopSwitch
from featmill.storage.files import FILES
from featmill.values.arrays import from_ipc, to_ipc

# A process can map only so many files, and a table may have thousands of small vocabularies.
_LEAST_MAPPED_BYTES = 1 << 20


@dataclass(frozen=True)
class StagedFile:
    """A file that will be part of the data set. `trailer` is its last bytes, in hex."""

    path: str
    size: int
    sha256: str
    trailer: str = ""


@dataclass(frozen=True)
class StagedTable:
    path: str
    size: int

    def load(self) -> pa.Table:
        return from_ipc(FILES.mapped(self.path))


@dataclass(frozen=True)
class Stager:
    folder: str
    switch: StopSwitch

    def write(self, stage: str, chunks: Iterable[codec.Bytes]) -> str:
        """Writes a file and returns its path. The name is new, so a bundle that runs twice or dies harms nothing."""
        path = f"{self.folder}/{stage}/{uuid.uuid4().hex}"
        with self.switch.writing(), FILES.create(path) as file:
            for chunk in chunks:
                self.switch.require_running()
                file.write(chunk)
        return path

    def write_table(self, stage: str, table: pa.Table) -> StagedTable:
        content = to_ipc(table)
        return StagedTable(self.write(stage, [content]), len(content))

    def write_value(self, stage: str, value: object) -> str:
        """Writes anything that `codec` can encode, and returns the path for `read_value`."""
        return self.write(stage, codec.encode(value))

    def write_for_dataset(self, chunks: Iterable[codec.Bytes]) -> StagedFile:
        """Writes a file, and returns what the manifest must say of it."""
        digest, size, trailer = hashlib.sha256(), 0, b""

        def measured() -> Iterator[codec.Bytes]:
            nonlocal size, trailer
            for chunk in chunks:
                digest.update(chunk)
                size += len(chunk)
                trailer = (trailer + bytes(chunk[-TRAILER_BYTES:]))[-TRAILER_BYTES:]
                yield chunk

        path = self.write("dataset", measured())
        return StagedFile(path, size, digest.hexdigest(), trailer.hex())


def read_value(path: str) -> Any:
    """Returns a staged value. Processes share the arrays of a large local file, which stays mapped."""
    content = FILES.mapped(path)
    return codec.decode(content if len(content) >= _LEAST_MAPPED_BYTES else content.to_pybytes())
