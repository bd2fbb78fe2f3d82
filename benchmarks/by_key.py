"""Fits that are tables by key. The reference workload with a `target_mean` beside each of its 26 vocabularies should
take at most twice the plain one's time, and a table of 5 million keys less than 3 GB.

usage: python -m benchmarks.by_key [--scale SHARE] [--only NAME...]
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import yaml

from benchmarks import make_clicks
from benchmarks.measure import featmill_build, measure, print_table
from benchmarks.reference import SPEC

# What was measured, the figure, and its target.
Row = tuple[str, str, str]

_CLICKS, _KEYS, _ROUNDS = 1_000_000, 5_000_000, 2
_OF_MANY_KEYS = {
    "target_mean": {"from": "token", "type": "string", "steps": [{"target_mean": "label"}]},
    "frequency": {"from": "token", "type": "string", "steps": ["frequency"]},
    "zscore": {"from": "number", "type": "float", "steps": [{"zscore": {"per": "token"}}]},
}


def clicks(folder: Path, share: float) -> Row:
    rows, spec = int(_CLICKS * share), yaml.safe_load(SPEC.read_text())
    make_clicks.main(rows, folder / "clicks", 8)
    for number in range(1, 27):
        spec["features"][f"M{number}"] = {"from": f"C{number}", "type": "string", "steps": [{"target_mean": "label"}]}
    (folder / "spec.yaml").write_text(json.dumps(spec))
    builds = {
        name: featmill_build(path, folder / "out", "--input", folder / "clicks")
        for name, path in (("plain", SPEC), ("target_mean", folder / "spec.yaml"))
    }
    rounds = [[measure(name, build) for name, build in builds.items()] for _ in range(_ROUNDS)]
    plain, means = (min(runs, key=lambda run: run.seconds) for runs in zip(*rounds, strict=True))
    found = f"{means.seconds / plain.seconds:.2f} ({means} against {plain})"
    return f"{rows:,} clicks with 26 `target_mean`s, over the plain time", found, "at most 2"


def many_keys(step: str, folder: Path, share: float) -> Row:
    """Each key has a row, and a fifth of them have two."""
    keys, rng = int(_KEYS * share), np.random.default_rng(0)
    rows = keys * 6 // 5
    tokens = rng.permutation(rows) % keys + 10**9
    table = pa.table({"token": tokens, "label": rng.integers(0, 2, rows), "number": rng.lognormal(3, 1, rows).round(2)})
    pyarrow.csv.write_csv(table, folder / "a.csv")
    spec = {
        "input": {"files": "a.csv", "types": {"token": "string"}},
        "split": {"sizes": {"train": "rest", "val": 100, "test": 100}},
        "labels": ["label"],
        "features": {"label": {"type": "int"}, "feature": _OF_MANY_KEYS[step]},
    }
    (folder / "spec.yaml").write_text(json.dumps(spec))
    measured = measure(step, featmill_build(folder / "spec.yaml", folder / "out"))
    return f"`{step}` of {keys:,} keys", str(measured), "under 3 GB"


def main() -> None:
    parts = {"clicks": clicks} | {step: partial(many_keys, step) for step in _OF_MANY_KEYS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    arguments, rows = parser.parse_args(), []
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(parts[name](Path(scratch), arguments.scale))
    print_table(["", "measured", "target"], rows)


if __name__ == "__main__":
    main()
