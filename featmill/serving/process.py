"""A process of its own for the export, so that a local build neither imports TensorFlow nor waits for it."""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from featmill.errors import DataError, FeatmillError

if TYPE_CHECKING:
    from featmill.serving.request import Exported, Request
    from featmill.spec.model import Spec

_SHOWN_LOG_BYTES = 2000
_SECONDS_TO_END = 5

# By the id of the job that each works for; None while it has none.
_JOBS: dict["_ExportProcess", str | None] = {}
_CHOOSING = threading.Lock()


class _ExportProcess:
    """It ends when its standard input closes, which the system sees to even if this process is killed."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "featmill.serving.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the build to handle.
        )
        self._requests, self._answers = self._process.stdin, self._process.stdout

    def ask(self, request: "Request") -> None:
        with contextlib.suppress(BrokenPipeError):  # `answer` says why.
            # Pickled twice, so that the process can take it in before it has imported what it holds.
            pickle.dump(pickle.dumps(request), self._requests)  # type: ignore[arg-type]
            self._requests.flush()  # type: ignore[union-attr]

    def answer(self) -> "Exported":
        try:
            answer = pickle.load(self._answers)  # type: ignore[arg-type]
        except (EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            self._log.seek(0)
            log = self._log.read()[-_SHOWN_LOG_BYTES:].decode(errors="replace").strip()
            how = f"was ended by signal {-status}" if status < 0 else f"failed with status {status}"
            advice = "`output.serving: false` builds without it."
            raise DataError(f"The process that exports the serving graph {how}. {advice}\n{log}".strip()) from None
        if isinstance(answer, FeatmillError):
            raise answer
        return answer

    def close(self) -> None:
        for stream in (self._requests, self._answers, self._log):
            with contextlib.suppress(OSError):
                stream.close()  # type: ignore[union-attr]
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_END)
        self._process.kill()
        self._process.wait()


@contextlib.contextmanager
def export_process(spec: "Spec", wanted: bool = True) -> Iterator[None]:
    """Enter this as early as possible, for a build whose workers are threads of this process.

    It does nothing if there will be no export, if TensorFlow is or will be imported here anyway, or inside itself.
    """
    if not (wanted and spec.output.serving) or spec.preprocessing_fn or "tensorflow" in sys.modules or is_waiting():
        yield
        return
    process = _ExportProcess()
    with _CHOOSING:
        _JOBS[process] = None
    try:
        yield
    finally:
        with _CHOOSING:
            del _JOBS[process]
        process.close()


def is_waiting() -> bool:
    """Whether a process is ready to take an export."""
    return _process_of(None) is not None


def begin(job_id: str, request: "Request") -> None:
    """Hands the export to the waiting process, if there is one, and returns at once."""
    if process := _process_of(None, claim_for=job_id):
        process.ask(request)


def result(job_id: str) -> "Exported | None":
    """Waits for the export. None if no process has begun it."""
    process = _process_of(job_id)
    return process.answer() if process else None


def _process_of(job_id: str | None, claim_for: str | None = None) -> _ExportProcess | None:
    with _CHOOSING:
        found = next((process for process, its_job in _JOBS.items() if its_job == job_id), None)
        if found and claim_for:
            _JOBS[found] = claim_for
        return found
