"""The time and memory of a join to a table as large as the input, with and without a key that fills half the input,
and of `dedup`. The same rows with neither give the ratios.

python -m benchmarks.joins [--rows 20000000] [--only join]
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.measure import featmill_build, measure, print_table

_ROWS_IN_FILE = 2_000_000
_OWN = {"customer": {"type": "int"}, "amount": {"type": "float", "steps": ["zscore"]}}
_JOINED = {
    "age": {"type": "int", "steps": [{"fill": 0}, "zscore"]},
    "town": {"type": "string", "steps": [{"fill": "unknown"}, "vocabulary"]},
}


def write_tables(rows: int, folder: Path) -> dict[str, int]:
    """Writes the orders and the customers, and returns the figures that the builds must find."""
    random = np.random.default_rng(0)
    ids = random.permutation(rows)
    customer = random.integers(0, rows + rows // 10, rows)
    hot, cents = np.where(random.random(rows) < 0.5, 7, customer), random.integers(1, 5, rows) * 250
    towns = pa.array([f"town {number}" for number in range(5000)])
    for name in ("orders", "customers"):
        (folder / name).mkdir()
    for start in range(0, rows, _ROWS_IN_FILE):
        some = slice(start, start + _ROWS_IN_FILE)
        orders = {"customer": customer[some], "hot": hot[some], "amount": cents[some] / 100}
        customers = {"id": ids[some], "age": ids[some] % 80, "town": towns.take(ids[some] % len(towns))}
        for name, columns in (("orders", orders), ("customers", customers)):
            csv.write_csv(pa.table(columns), folder / name / f"{start:010}.csv")
    copies = rows - len(np.unique(customer * 10_000 + cents))
    return {"join": int((customer < rows).sum()), "hot key": int((hot < rows).sum()), "dedup": copies}


def specs(folder: Path) -> dict[str, dict[str, object]]:
    def joined(key: str) -> dict[str, object]:
        join = {"files": f"{folder}/customers", "key": {key: "id"}, "as": "customer"}
        features = _OWN | {name: {"from": f"customer.{name}"} | feature for name, feature in _JOINED.items()}
        return {"input": {"files": f"{folder}/orders", "join": join}, "features": features}

    plain = {"input": {"files": f"{folder}/orders"}, "features": _OWN}
    return {"neither": plain, "join": joined("customer"), "hot key": joined("hot"), "dedup": plain | {"dedup": {}}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--only", action="append", help="the name of a build; may be repeated")
    given = parser.parse_args()
    results = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        expected = write_tables(given.rows, folder)
        for name, spec in specs(folder).items():
            if given.only and name not in given.only:
                continue
            (folder / "spec.yaml").write_text(json.dumps(spec))
            results[name] = measure(name, featmill_build(folder / "spec.yaml", folder / "out"))
            manifest = json.loads((folder / "out/manifest.json").read_text())
            if name in expected:
                found = manifest["filtered"]["copies"] if name == "dedup" else manifest["joins"]["customer"]["matched"]
                if found != expected[name]:
                    raise SystemExit(f"{name} counted {found:,}, where NumPy counts {expected[name]:,}.")
    first = next(iter(results.values()))
    rows = ([name, one, f"{one.seconds / first.seconds:.2f}"] for name, one in results.items())
    print_table([f"{given.rows:,} rows", "whole command, two workers", "time against the first"], rows)


if __name__ == "__main__":
    main()
