"""How long `data.encode` takes for the click log, and `featmill preview` beside the smallest build."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pyarrow.csv

import featmill
from benchmarks.measure import ROOT, featmill_build, measure, print_table, python

_CALLS = 200


def median_milliseconds(calls: Iterable[Callable[[], object]]) -> str:
    """In CPU time."""
    times = []
    for call in calls:
        started = time.process_time()
        call()
        times.append(time.process_time() - started)
    return f"{statistics.median(times) * 1000:.1f} ms"


def encoding(dataset: Path, clicks: Path) -> list[list[str]]:
    encode, table = featmill.open(dataset).encode, pyarrow.csv.read_csv(clicks).combine_chunks()
    batches = {
        "one row, as a dict": [[row] for row in table[:_CALLS].to_pylist()],
        "one row, as an Arrow table": [table[row : row + 1] for row in range(_CALLS)],
        "1,024 rows, as an Arrow table": [table[row : row + 1024] for row in range(_CALLS // 10)],
    }
    first = median_milliseconds([partial(encode, table[:1])])
    later = ([name, median_milliseconds(partial(encode, one) for one in each)] for name, each in batches.items())
    return [["the first call, which reads the fits", first], *later]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the click log")
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch:
        folder, penguins = Path(scratch), ROOT / "examples/penguins/penguins.yaml"
        clicks, given = ROOT / "benchmarks/clicks.yaml", ("--input", f"{folder}/clicks/*.csv")
        measure("making the input", python("-m", "benchmarks.make_clicks", rows, folder / "clicks", 1))
        measure("building the clicks", featmill_build(clicks, folder / "out", *given))
        smallest = measure("building the penguins", featmill_build(penguins, folder / "penguins"))
        previews = {
            name: measure(f"previewing the {name}", python("-m", "featmill", "preview", *arguments))
            for name, arguments in {"penguins": [penguins], "clicks": [clicks, *given]}.items()
        }
        shares = ([name, one, f"{one.seconds / smallest.seconds:.2f}"] for name, one in previews.items())
        print_table(["preview", "takes", "share of the penguins' build"], shares)
        print_table(["data.encode", "CPU time"], encoding(folder / "out", min((folder / "clicks").iterdir())))


if __name__ == "__main__":
    main()
