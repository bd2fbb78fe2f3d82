"""A process of its own for the export, so that a worker neither imports TensorFlow nor waits for it."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from featmill.errors import FeatmillError
from featmill.runtime.child_process import ChildProcess

if TYPE_CHECKING:
    from featmill.serving.request import Exported, Request
    from featmill.spec.model import Spec

# By the id of the job that each works for; None while it has none.
_JOBS: dict[ChildProcess, str | None] = {}
_CHOOSING = threading.Lock()


@contextlib.contextmanager
def export_process(spec: "Spec", wanted: bool = True) -> Iterator[None]:
    """Enter this as early as possible, in the process that will ask for the export.

    It does nothing if there will be no export, if TensorFlow is or will be imported here anyway, or inside itself.
    """
    if not (wanted and spec.output.serving) or spec.preprocessing_fn or "tensorflow" in sys.modules or is_waiting():
        yield
        return
    advice = "`output.serving: false` builds without it."
    process = ChildProcess("featmill.serving.worker", "The process that exports the serving graph", advice)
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
        process.send(request)


def result(job_id: str) -> "Exported | None":
    """Waits for the export. None if no process has begun it."""
    process = _process_of(job_id)
    answer = process.receive() if process else None
    if isinstance(answer, FeatmillError):
        raise answer
    return answer


def _process_of(job_id: str | None, claim_for: str | None = None) -> ChildProcess | None:
    with _CHOOSING:
        found = next((process for process, its_job in _JOBS.items() if its_job == job_id), None)
        if found and claim_for:
            _JOBS[found] = claim_for
        return found
