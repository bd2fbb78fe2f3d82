"""Times a whole command, and watches the memory of all its processes."""

import contextlib
import os
import platform
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
_SECONDS_BETWEEN_SAMPLES = 0.2


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} CPU s, {self.peak_gb:.2f} GB"


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _resident_bytes(root: psutil.Process) -> int:
    with contextlib.suppress(psutil.Error):
        return sum(process.memory_info().rss for process in [root, *root.children(recursive=True)])
    return 0


def measure(name: str, command: Sequence[object], status: int = 0) -> Measured:
    """Runs the command, prints its figures, and stops the benchmark if it doesn't exit with `status`."""
    cpu, started, peak = _children_cpu(), time.perf_counter(), 0
    environment = os.environ | {"NO_GCE_CHECK": "true", "TF_CPP_MIN_LOG_LEVEL": "2"}
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=ROOT, env=environment)
        while True:
            try:
                exit_status = process.wait(_SECONDS_BETWEEN_SAMPLES)
                break
            except (psutil.TimeoutExpired, subprocess.TimeoutExpired):
                peak = max(peak, _resident_bytes(process))
        measured = Measured(time.perf_counter() - started, _children_cpu() - cpu, peak / 1e9)
        if exit_status != status:
            log.seek(0)
            raise SystemExit(f"{name} exited with {exit_status}:\n{log.read()[-4000:]}")
    print(f"  {name}: {measured}", flush=True)
    return measured


def python(*arguments: object) -> list[object]:
    return [sys.executable, *arguments]


def featmill_build(spec: object, output: object, *flags: object, workers: int = 2) -> list[object]:
    return python("-m", "featmill", "build", spec, "-o", output, "--overwrite", "--workers", workers, *flags)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, after a line on the hardware."""
    memory = psutil.virtual_memory().total / 2**30
    print(f"\n{os.cpu_count()} cores, {memory:.0f} GiB, {platform.machine()}, Python {platform.python_version()}\n")
    for row in [headings, ["---"] * len(headings), *rows]:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
