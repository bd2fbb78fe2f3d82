"""What statistics, warnings and report add to the reference workload, and to a table of 2,000 features.

usage: python -m benchmarks.statistics [--rows 1000000] [--features 2000] [--repeats 3] [--no-serving]
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import yaml

from benchmarks import make_clicks
from benchmarks.measure import ROOT, measure, print_table, python

_WIDE_ROWS = 2000
# No option of the product turns the statistics off, so both builds go through the same private call.
_BUILD = """
import sys
from featmill import Spec
from featmill.serving.process import export_process
spec = Spec.load(sys.argv[1])
with export_process(spec) as assign_export:
    from featmill.pipelines.build_dataset import prepare_job
    from featmill.pipelines.run import run_job
    from featmill.staging.job import Tuning
    job = prepare_job(spec, sys.argv[2], True, Tuning(statistics=sys.argv[3] == "with"))
    assign_export(job.id)
    run_job(job, workers=2)
"""


def clicks_spec(folder: Path, rows: int, serving: bool) -> dict[str, object]:
    make_clicks.main(rows, folder / "clicks", 8)
    return yaml.safe_load((ROOT / "benchmarks/clicks.yaml").read_text()) | {"output": {"serving": serving}}


def wide_spec(folder: Path, features: int) -> dict[str, object]:
    random, names = np.random.default_rng(0), range(1, features // 2 + 1)
    columns = {f"n{index}": random.normal(size=_WIDE_ROWS).round(3) for index in names}
    columns |= {f"c{index}": random.choice(list("abcdefgh"), _WIDE_ROWS) for index in names}
    pyarrow.csv.write_csv(pa.table(columns), folder / "wide.csv")
    declared = {
        f"n{{1..{len(names)}}}": {"type": "float", "steps": ["zscore"]},
        f"c{{1..{len(names)}}}": {"type": "string", "steps": ["vocabulary"]},
    }
    return {"input": {"files": "wide.csv"}, "features": declared, "output": {"serving": False}}


def compared(name: str, spec: dict[str, object], folder: Path, repeats: int) -> list[str]:
    """The builds take turns, and the quickest of each counts."""
    (folder / "spec.yaml").write_text(json.dumps(spec))
    runs = {"without": [], "with": []}
    for _ in range(repeats):
        for way, found in runs.items():
            found.append(measure(f"{name}, {way}", python("-c", _BUILD, folder / "spec.yaml", folder / "out", way)))
    cells = []
    for unit in ("seconds", "cpu_seconds"):
        without, with_them = (min(getattr(run, unit) for run in found) for found in runs.values())
        cells += [f"{without:.1f}", f"{with_them:.1f}", f"{with_them / without - 1:+.0%}"]
    return [name, *cells, f"{(folder / 'out/report.html').stat().st_size / 1e6:.1f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, default=2000, help="of the wide table; 0 leaves it out")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-serving", action="store_true", help="leaves the serving graph out of the click builds")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        clicks = clicks_spec(folder, flags.rows, not flags.no_serving)
        rows = [compared(f"{flags.rows:,} click rows", clicks, folder, flags.repeats)]
        if flags.features:
            name = f"{flags.features:,} features of {_WIDE_ROWS:,} rows"
            rows.append(compared(name, wide_spec(folder, flags.features), folder, 1))
    print_table(["workload", "s without", "s with", "added", "CPU s without", "CPU s with", "added", "report"], rows)


if __name__ == "__main__":
    main()
