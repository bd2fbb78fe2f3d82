"""The memory of a build whose `preprocessing_fn` has three phases of analyzers, at a tenth of the rows and at all."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.measure import Measured, featmill_build, measure, print_table, python

FEATURES = {
    "label": {"type": "int"},
    "counts": {"from": "I{1..13}", "type": "float", "steps": [{"fill": 0}]},
    "C{1..26}": {"type": "string", "steps": [{"fill": "<missing>"}]},
}


def three_phases(inputs: dict[str, Any]) -> dict[str, Any]:
    """The tokens are hashed, since a vocabulary would grow with the rows."""
    import tensorflow_transform as tft

    scaled = tft.scale_to_0_1(tft.scale_to_z_score(inputs["counts"], elementwise=True), elementwise=True)
    ids = {name: tft.hash_strings(tokens, 1 << 20) for name, tokens in inputs.items() if name.startswith("C")}
    return ids | {"label": inputs["label"], "counts": tft.scale_to_z_score(scaled)}


def build(rows: int, folder: Path) -> Measured:
    clicks, spec = folder / f"clicks-{rows}", folder / "spec.yaml"
    measure("making the input", python("-m", "benchmarks.make_clicks", rows, clicks, max(1, rows // 250_000)))
    function = f"{__file__}:three_phases"
    spec.write_text(json.dumps({"input": {"files": str(clicks)}, "features": FEATURES, "preprocessing_fn": function}))
    # Threads in both builds: the larger would otherwise get processes, whose memory has nothing to do with the rows.
    return measure(f"{rows:,} rows", featmill_build(spec, folder / "out", "--direct_running_mode=in_memory"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000, help="of the larger click log")
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch:
        tenth, whole = (build(count, Path(scratch)) for count in (rows // 10, rows))
    ratios = f"{whole.seconds / tenth.seconds:.1f}", f"{whole.peak_gb / tenth.peak_gb:.2f}"
    print_table([f"{rows // 10:,} rows", f"{rows:,} rows", "ratio of time", "of memory"], [[tenth, whole, *ratios]])


if __name__ == "__main__":
    main()
