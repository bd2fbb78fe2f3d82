"""The reference workload beside its baselines, all in one run.

usage: python -m benchmarks.reference [--rows N] [--only NAME...]
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from benchmarks import make_clicks
from benchmarks.measure import ROOT, Measured, featmill_build, measure, print_table, python

SPEC = ROOT / "benchmarks/clicks.yaml"
_ROWS_IN_FILE = 125_000
_SHORT_SECONDS = 30

# What is compared, the figure, and the target.
Row = tuple[str, str, str]


def _best(name: str, command: list[object], output: Path, status: int = 0) -> Measured:
    """A short command varies by a fifth with the state of the disk's cache, so the quickest of three counts."""
    runs: list[Measured] = []
    while not runs or (len(runs) < 3 and runs[0].seconds < _SHORT_SECONDS):
        runs.append(measure(name, command, status))
        shutil.rmtree(output, ignore_errors=True)
    return min(runs, key=lambda run: run.seconds)


class Workload:
    """Makes each input, and runs each command, once."""

    def __init__(self, scratch: Path, rows: int) -> None:
        self.scratch, self.rows = scratch, rows
        self.pattern, self.ours, self.baseline = cache(self._pattern), cache(self._ours), cache(self._baseline)

    def _pattern(self, scale: int) -> str:
        folder, rows = self.scratch / f"clicks-{scale}", self.rows * scale
        make_clicks.main(rows, folder, max(2, rows // _ROWS_IN_FILE))
        return f"{folder}/*.csv"

    def _measured(self, name: str, command: list[object]) -> Measured:
        return _best(name, command, self.scratch / "out")

    def _ours(self, scale: int, workers: int = 2, runner: str = "direct") -> Measured:
        flags = "--input", self.pattern(scale), "--runner", runner
        command = featmill_build(SPEC, self.scratch / "out", *flags, workers=workers)
        return self._measured(f"featmill, {self.rows * scale:,} rows, {workers} workers, {runner}", command)

    def _baseline(self, script: str, scale: int, *arguments: object) -> Measured:
        command = python(ROOT / "benchmarks/baselines" / script, self.pattern(scale), self.scratch / "out", *arguments)
        return self._measured(f"{script}, {self.rows * scale:,} rows", command)


def _ratio(first: Measured, second: Measured) -> str:
    return f"{first.seconds / second.seconds:.2f} ({first.seconds:.1f} s / {second.seconds:.1f} s)"


def _peers(work: Workload) -> list[Row]:
    ours = work.ours(1)
    return [
        ("tf.Transform / featmill", _ratio(work.baseline("tft_baseline.py", 1, 2), ours), "at least 15"),
        ("pandas / featmill", _ratio(work.baseline("pandas_baseline.py", 1), ours), "at least 5"),
    ]


def _fastest(work: Workload) -> list[Row]:
    ours = work.ours(1)
    return [
        ("Polars / featmill", _ratio(work.baseline("polars_baseline.py", 1), ours), "at least 1.4"),
        ("featmill / floor", _ratio(ours, work.baseline("floor.py", 1)), ""),
        ("featmill's memory", f"{ours.peak_gb:.2f} GB", "under 2 GB"),
    ]


def _tenfold(work: Workload) -> list[Row]:
    ours = work.ours(10)
    return [
        ("tenfold: Polars / featmill", _ratio(work.baseline("polars_baseline.py", 10), ours), "at least 1.7"),
        ("tenfold: featmill / floor", _ratio(ours, work.baseline("floor.py", 10)), "at most 1.2"),
        ("tenfold / onefold", _ratio(ours, work.ours(1)), "at most 11"),
        ("tenfold: featmill's memory", f"{ours.peak_gb:.2f} GB", "under 2.5 GB"),
        ("tenfold: 1 worker / 2 workers", _ratio(work.ours(10, 1), ours), "at least 1.7"),
    ]


def _flink(work: Workload) -> list[Row]:
    return [("embedded Flink / direct", _ratio(work.ours(1, 2, "flink"), work.ours(1)), "at most 4")]


def _small(work: Workload) -> list[Row]:
    example = ROOT / "examples/penguins"
    text = (example / "penguins.yaml").read_text().replace("penguins.csv", str(example / "penguins.csv"))
    specs = {"whole": text, "bare": f"{text}output: {{serving: false}}\n", "wrong": text.replace("zscore", "zcore")}
    times, output = {}, work.scratch / "out"
    for name, content in specs.items():
        spec = work.scratch / f"{name}.yaml"
        spec.write_text(content)
        times[name] = _best(f"penguins, {name}", featmill_build(spec, output), output, 2 * (name == "wrong"))
    beam = _best("import apache_beam", python("-c", "import apache_beam"), output)
    return [
        ("penguins, `serving: false` / importing Beam", _ratio(times["bare"], beam), "at most 3"),
        ("penguins: what the export adds", f"{times['whole'].seconds - times['bare'].seconds:.1f} s", "at most 10 s"),
        ("a mistake in the spec", f"{times['wrong'].seconds:.2f} s", "under 1 s"),
    ]


PARTS: dict[str, Callable[[Workload], list[Row]]] = {
    "small": _small,
    "fastest": _fastest,
    "peers": _peers,
    "flink": _flink,
    "tenfold": _tenfold,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = Workload(Path(scratch), arguments.rows)
        rows = [row for name in arguments.only for row in PARTS[name](work)]
    print_table([f"{arguments.rows:,} rows, 2 workers", "measured", "target"], rows)


if __name__ == "__main__":
    main()
