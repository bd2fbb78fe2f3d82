"""What every stage of one build knows: the spec, the folders, and the sizes that the work is cut to."""

import hashlib
import json
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cachetools import LRUCache

from featmill.errors import DataError
from featmill.manifest.contents import TRAILER_BYTES
from featmill.plan.plan import Plan
from featmill.spec.model import Spec
from featmill.storage.beam_files import FILES as FILES
from featmill.storage.beam_files import STAGING_PREFIX, BeamFiles

T = TypeVar("T")
_REMEMBERED: LRUCache[str, dict[Any, Any]] = LRUCache(maxsize=4)
_REMEMBERING = threading.RLock()
_WRITERS: Counter[str] = Counter()
_STOPPED: set[str] = set()
_WRITING = threading.Condition()


@dataclass(frozen=True)
class Tuning:
    """Tests shrink these to reach, with a few rows, the paths that large inputs take. None changes a record.

    Attributes:
        unit_bytes: the input that one worker reads at a time. The larger, the fewer distinct tokens for each row.
        fit_group_bytes: the staged rows whose summaries one worker merges.
        bucket_bytes: the records that one worker sorts in memory.
        least_block_bytes: where blocks would be smaller than this, the shuffle takes two levels.
        direct_fanout: but not while there are at most this many senders or buckets.
        by_reference: whether blocks cross a shuffle as references to staged files. None lets the runner decide.
        local_workers: how many workers the local runner has. It sets this itself.
        process_bytes: from this much input, times the workers, the local runner's threads are backed by processes.
        statistics: with False, no statistics, warnings from them or report. Only for measuring what they cost.
    """

    unit_bytes: int = 32 << 20
    fit_group_bytes: int = 1 << 30
    bucket_bytes: int = 64 << 20
    least_block_bytes: int = 64 << 10
    direct_fanout: int = 128
    by_reference: bool | None = None
    local_workers: int | None = None
    process_bytes: int = 2 << 30
    statistics: bool = True


@dataclass(frozen=True)
class StagedFile:
    """A file that will be part of the data set. `trailer` is its last bytes, in hex."""

    path: str
    size: int
    sha256: str
    trailer: str = ""


@dataclass(frozen=True)
class Job:
    """Small enough to travel with every function of the Beam graph: workers make the plan again from its text.

    Attributes:
        replaces: the id of the build whose data set was in the folder when this one began.
        fitted_build: the same for the folder of `fitted`.
        named_files: the path and digest that each step's `file`, and the module file, had when this build began.
    """

    spec_json: str = field(repr=False)
    output: str
    overwrite: bool = False
    tuning: Tuning = Tuning()
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    replaces: str | None = None
    fitted_build: str | None = None
    named_files: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    @classmethod
    def of(cls, plan: Plan, output: str, overwrite: bool, tuning: Tuning) -> "Job":
        job = cls(json.dumps(plan.spec.to_dict()), output, overwrite, tuning)
        job.remembered("plan", lambda: plan)
        return job

    @property
    def plan(self) -> Plan:
        return self.remembered("plan", lambda: Plan.of(Spec.load(json.loads(self.spec_json))))

    @property
    def files(self) -> BeamFiles:
        """The file system to list the input with, on which no wildcard matches inside the output."""
        return BeamFiles(self.output)

    @property
    def staging(self) -> str:
        """Inside the output folder, so that publishing is a rename on one file system."""
        return f"{self.output}/{STAGING_PREFIX}{self.id}"

    def remembered(self, key: Any, make: Callable[[], T]) -> T:
        """Makes a value once in each worker process."""
        with _REMEMBERING:
            values = _REMEMBERED.setdefault(self.id, {})
            if key not in values:
                values[key] = make()
            return values[key]

    def forget(self) -> None:
        with _REMEMBERING:
            _REMEMBERED.pop(self.id, None)

    def cancel(self) -> None:
        """Makes staging and publishing fail in this process from now on. A signal handler may call it."""
        _STOPPED.add(self.id)

    def stop(self) -> None:
        """Cancels, and waits for the files that are being written, and for a swap to end or be undone."""
        with _WRITING:
            self.cancel()
            _WRITING.wait_for(lambda: not _WRITERS[self.id])

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Surrounds a change to the output folder. `stop` waits for it."""
        with _WRITING:
            self.require_running()
            _WRITERS[self.id] += 1
        try:
            yield
        finally:
            with _WRITING:
                _WRITERS[self.id] -= 1
                _WRITING.notify_all()

    def require_running(self) -> None:
        if self.id in _STOPPED:
            raise DataError("The build was stopped.")

    def stage(self, stage: str, chunks: Iterable[Any]) -> str:
        """Writes a file under a new name, so that a bundle that runs twice, or dies halfway, harms nothing."""
        path = f"{self.staging}/{stage}/{uuid.uuid4().hex}"
        with self.writing(), FILES.create(path) as file:
            for chunk in chunks:
                self.require_running()
                file.write(chunk)
        return path

    def stage_for_dataset(self, chunks: Iterable[Any]) -> StagedFile:
        digest, sizes, trailer = hashlib.sha256(), [], bytearray()

        def measured(chunk: Any) -> Any:
            digest.update(chunk)
            sizes.append(len(chunk))
            trailer[:] = (trailer + bytes(chunk[-TRAILER_BYTES:]))[-TRAILER_BYTES:]
            return chunk

        path = self.stage("dataset", map(measured, chunks))
        return StagedFile(path, sum(sizes), digest.hexdigest(), trailer.hex())
