"""Lets the local runner's threads hand their heavy calls to processes.

About a fifth of a build's work holds the GIL, so threads alone would stop scaling at five cores. Beam still deals out
the work, and only its descriptions cross: the rows are in staged files.
"""

import functools
import math
import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from apache_beam.io.filesystem import FileSystem

from featmill.child_process import ChildProcess
from featmill.transforms import progress
from featmill.transforms.job import Job

Step = TypeVar("Step", bound=Callable[..., Iterator[Any]])

_ADVICE = "Most often it lacks memory: try fewer --workers, or --direct_running_mode=in_memory for threads alone."


class _Pool:
    def __init__(self, workers: int, settings: dict[str, Any]) -> None:
        self._workers, self._settings = workers, settings
        self.started: list[ChildProcess] = []
        self._idle: queue.SimpleQueue[ChildProcess] = queue.SimpleQueue()

    def start_for(self, job: Job, work_bytes: int) -> None:
        """The more threads there are, the sooner their waiting for the GIL costs more than starting processes."""
        if self.started or work_bytes * self._workers < job.tuning.process_bytes:
            return
        for _ in range(min(self._workers, math.ceil(work_bytes / job.tuning.unit_bytes))):
            process = ChildProcess("featmill.transforms.worker", "A worker's process", _ADVICE)
            self.started.append(process)
            process.send(self._settings)
            self._idle.put(process)

    def call(self, step: Callable[..., Iterator[Any]], element: Any, job: Job, side_inputs: Any) -> list[Any]:
        process = self._idle.get()
        try:
            process.send((step, element, job, side_inputs))
            while isinstance(answer := process.receive(), tuple):  # A stage, and the rows that it has done.
                progress.count_rows(job.id, *answer)
        finally:
            self._idle.put(process)
        if isinstance(answer, Exception):
            raise answer
        return answer


_POOLS: dict[str, _Pool] = {}


@contextmanager
def worker_processes(job: Job, workers: int, settings: dict[str, Any]) -> Iterator[None]:
    """Surrounds a job whose workers are threads of this process. `settings` are its Beam options."""
    pool = _Pool(workers, settings)
    if workers > 1 and job.tuning.by_reference is not False and not _has_own_file_system():
        _POOLS[job.id] = pool
    try:
        yield
    finally:
        _POOLS.pop(job.id, None)
        for process in pool.started:
            process.dismiss()
        for process in pool.started:
            process.close()


def _has_own_file_system() -> bool:
    """One that the caller has defined would be unknown to a new process."""
    return any(not kind.__module__.startswith("apache_beam.") for kind in FileSystem.get_all_subclasses())


def expect_work(job: Job, work_bytes: int) -> None:
    """Starts the processes, if the job may have them and is large enough to gain by them."""
    if pool := _POOLS.get(job.id):
        pool.start_for(job, work_bytes)


def heavy(step: Step) -> Step:
    """Marks a generator of `(element, job, *side_inputs)` that runs in a worker's process, if the job has those."""

    @functools.wraps(step)
    def placed(element: Any, job: Job, *side_inputs: Any) -> Iterator[Any]:
        if (pool := _POOLS.get(job.id)) and pool.started:
            yield from pool.call(placed, element, job, side_inputs)
        else:
            yield from step(element, job, *side_inputs)

    return cast(Step, placed)
