"""Lets the local runner's threads hand their heavy calls to processes.

A quarter of a build's work holds the GIL, so threads alone would stop scaling at four cores. Beam still deals out
the work, and only its descriptions cross: the rows are in staged files.
"""

import functools
import math
import os
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from apache_beam.io.filesystem import FileSystem

from featmill.runtime import progress
from featmill.runtime.child_process import ChildProcess
from featmill.staging.job import Job

Step = TypeVar("Step", bound=Callable[..., Iterator[Any]])

_ADVICE = "Most often it lacks memory: try fewer --workers, or --direct_running_mode=in_memory for threads alone."


class _Pool:
    def __init__(self, workers: int, settings: dict[str, Any]) -> None:
        self._most, self._settings = workers, settings
        self._started: list[ChildProcess] = []
        self._idle: queue.SimpleQueue[ChildProcess] = queue.SimpleQueue()
        self._changing = threading.Lock()

    def start_for(self, job: Job, work_bytes: int) -> None:
        """The more threads there are, the sooner their waiting for the GIL costs more than starting processes."""
        with self._changing:
            if work_bytes * self._most < job.tuning.process_bytes:
                return
            while len(self._started) < min(self._most, work_bytes / job.tuning.unit_bytes):
                process = ChildProcess("featmill.pipelines.runners.worker_program", "A worker's process", _ADVICE)
                self._started.append(process)
                process.send(self._settings)
                self._idle.put(process)

    def call(self, step: Callable[..., Iterator[Any]], element: Any, job: Job, side_inputs: Any) -> list[Any] | None:
        """The step's results, or None if no process is idle."""
        try:
            process = self._idle.get_nowait()
        except queue.Empty:
            return None
        try:
            process.send((step, element, job, side_inputs))
            while isinstance(answer := process.receive(), tuple):  # A stage, and the rows that it has done.
                progress.count_rows(job.id, *answer)
        finally:
            self._idle.put(process)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        with self._changing:
            self._most = 0
        for process in self._started:
            process.dismiss()
        for process in self._started:
            process.close()


_POOLS: dict[str, _Pool] = {}


@contextmanager
def worker_processes(job: Job, workers: int, settings: dict[str, Any]) -> Iterator[None]:
    """Surrounds a job whose workers are threads of this process. `settings` are its Beam options."""
    pool = _Pool(processes := min(workers, _usable_cores()), settings)
    if processes > 1 and job.tuning.by_reference is not False and not _has_own_file_system():
        _POOLS[job.id] = pool
    try:
        yield
    finally:
        _POOLS.pop(job.id, None)
        pool.close()


def _usable_cores() -> int:
    """A container may see all its host's cores, and has memory for only as many processes as it can run."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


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
        results = pool.call(placed, element, job, side_inputs) if (pool := _POOLS.get(job.id)) else None
        yield from step(element, job, *side_inputs) if results is None else results

    return cast(Step, placed)
