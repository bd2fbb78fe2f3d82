"""Writes a job's files into its staging folder."""

import hashlib
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from featmill.manifest.contents import TRAILER_BYTES
from featmill.staging.stopping import StopSwitch
from featmill.storage.beam_files import FILES

Chunks = Iterable[bytes | memoryview | pa.Buffer]


@dataclass(frozen=True)
class StagedFile:
    """A file that will be part of the data set. `trailer` is its last bytes, in hex."""

    path: str
    size: int
    sha256: str
    trailer: str = ""


@dataclass(frozen=True)
class Stager:
    folder: str
    switch: StopSwitch

    def write(self, stage: str, chunks: Chunks) -> str:
        """Writes a file and returns its path. The name is new, so a bundle that runs twice or dies harms nothing."""
        path = f"{self.folder}/{stage}/{uuid.uuid4().hex}"
        with self.switch.writing(), FILES.create(path) as file:
            for chunk in chunks:
                self.switch.require_running()
                file.write(chunk)
        return path

    def write_for_dataset(self, chunks: Chunks) -> StagedFile:
        """Writes a file, and returns what the manifest must say of it."""
        digest, size, trailer = hashlib.sha256(), 0, b""

        def measured() -> Iterator[bytes | memoryview | pa.Buffer]:
            nonlocal size, trailer
            for chunk in chunks:
                digest.update(chunk)
                size += len(chunk)
                trailer = (trailer + bytes(chunk[-TRAILER_BYTES:]))[-TRAILER_BYTES:]
                yield chunk

        path = self.write("dataset", measured())
        return StagedFile(path, size, digest.hexdigest(), trailer.hex())
