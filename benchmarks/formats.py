"""The reference workload from CSV, Parquet and JSON Lines. Parquet should be no slower than CSV, and JSON Lines at
most twice as slow. All three must give the same shards.

usage: python -m benchmarks.formats [--rows N] [--workers N]
"""

import argparse
import json
import tempfile
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from benchmarks import make_clicks
from benchmarks.measure import ROOT, featmill_build, measure, print_table

FORMATS = ("csv", "parquet", "jsonl")
_FILES = 8


def write_inputs(folder: Path, rows: int) -> None:
    make_clicks.main(rows, folder / "csv", _FILES)
    for format in FORMATS[1:]:
        (folder / format).mkdir()
    for index in range(_FILES):
        table = make_clicks.click_table(rows // _FILES, seed=index)
        pq.write_table(table, folder / f"parquet/part-{index:03}.parquet")
        pl.DataFrame(table).write_ndjson(folder / f"jsonl/part-{index:03}.jsonl")


def shard_hashes(output: Path) -> list[str]:
    manifest = json.loads((output / "manifest.json").read_text())
    return [shard["sha256"] for split in manifest["splits"].values() for shard in split["shards"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, measured, rows = Path(scratch), {}, []
        write_inputs(folder, arguments.rows)
        for format in FORMATS:
            inputs, output = folder / format, folder / f"out-{format}"
            build = featmill_build(
                ROOT / "benchmarks/clicks.yaml", output, "--input", inputs, workers=arguments.workers
            )
            measured[format] = one = measure(format, build)
            if shard_hashes(output) != shard_hashes(folder / "out-csv"):
                raise SystemExit(f"The shards from {format} differ from those from CSV.")
            megabytes = sum(file.stat().st_size for file in inputs.iterdir()) / 1e6
            figures = (megabytes, one.seconds, one.cpu_seconds, one.peak_gb, one.seconds / measured["csv"].seconds)
            rows.append(
                [format, *(f"{value:.{digits}f}" for value, digits in zip(figures, (0, 1, 1, 2, 2), strict=True))]
            )
    print_table(["format", "input MB", "seconds", "CPU seconds", "peak GB", "time against CSV"], rows)


if __name__ == "__main__":
    main()
