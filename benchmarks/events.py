"""The workload for windows: beside Polars, at ten times the rows, and with all rows in one key.

usage: python -m benchmarks.events [--rows N] [--only NAME...]
"""

import os
from collections.abc import Callable

from benchmarks import make_events
from benchmarks.measure import ROOT, featmill_build, python
from benchmarks.reference import Command, Row, Workload, ratio, run_parts

SPEC = ROOT / "benchmarks/events.yaml"
_ROWS_IN_FILE = 312_500


def _pattern(work: Workload, scale: int, users: int | None = None) -> str:
    folder, rows = work.scratch / f"events-{scale}-{users}", work.rows * scale
    if not folder.exists():
        make_events.main(rows, folder, max(2, rows // _ROWS_IN_FILE), users)
        os.sync()
    return f"{folder}/*.csv"


def _ours(work: Workload, scale: int, users: int | None = None) -> Command:
    words = featmill_build(SPEC, work.output, "--input", _pattern(work, scale, users))
    return Command(f"featmill, {work.rows * scale:,} rows{' of one user' if users == 1 else ''}", words)


def _polars(work: Workload) -> list[Row]:
    script = python(ROOT / "benchmarks/baselines/polars_events.py", _pattern(work, 1), work.output)
    ours, polars = work.side_by_side(_ours(work, 1), Command("polars_events.py", script))
    return [
        ("Polars / featmill", ratio(polars, ours), "at least 1"),
        ("memory of featmill, and of Polars", f"{ours.peak_gb:.2f} GB, {polars.peak_gb:.2f} GB", ""),
    ]


def _tenfold(work: Workload) -> list[Row]:
    tenfold, onefold = work.side_by_side(_ours(work, 10), _ours(work, 1))
    return [
        ("tenfold / onefold", ratio(tenfold, onefold), "at most 12"),
        ("tenfold: memory", f"{tenfold.peak_gb:.2f} GB", "under 3 GB"),
    ]


def _one_key(work: Workload) -> list[Row]:
    found = work.once(_ours(work, 4, users=1))
    return [("fourfold, one user: memory", f"{found.peak_gb:.2f} GB, in {found.seconds:.1f} s", "under 2.5 GB")]


PARTS: dict[str, Callable[[Workload], list[Row]]] = {"polars": _polars, "tenfold": _tenfold, "one_key": _one_key}


if __name__ == "__main__":
    run_parts(PARTS, __doc__, 5_000_000)
