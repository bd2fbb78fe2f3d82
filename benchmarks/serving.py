"""What the serving graph's export and skew check add to a build, and how fast the graph encodes."""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.measure import ROOT, featmill_build, measure, print_table, python
from featmill import Spec
from featmill.spec.overrides import with_inputs


def with_and_without(name: str, spec: Spec, folder: Path) -> list[object]:
    figures = []
    for serving in (False, True):
        changed = spec.model_copy(update={"output": spec.output.model_copy(update={"serving": serving})})
        (folder / "spec.yaml").write_text(changed.to_yaml())
        figures.append(measure(f"{name}, serving {serving}", featmill_build(folder / "spec.yaml", folder / "out")))
    return [name, *figures, f"{figures[1].seconds - figures[0].seconds:.1f} s"]


def milliseconds_for_batch(dataset: Path, clicks: Path, rows: int) -> float:
    import pandas as pd
    import tensorflow as tf

    import featmill

    encode, frame = featmill.open(dataset).serving_fn(), pd.read_csv(clicks, nrows=rows)
    columns = {
        name: tf.constant(frame[name].astype(float) if name.startswith("I") else frame[name].fillna("").astype(str))
        for name in encode.input_signature
    }
    traced = tf.function(encode).get_concrete_function(columns)
    traced(columns)
    started = time.perf_counter()
    for _ in range(100):
        traced(columns)
    return (time.perf_counter() - started) * 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the click log")
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        measure("making the input", python("-m", "benchmarks.make_clicks", rows, folder / "clicks", 4))
        clicks = with_inputs(Spec.load(ROOT / "benchmarks/clicks.yaml"), [f"{folder}/clicks/*.csv"])
        builds = [
            with_and_without("penguins", Spec.load(ROOT / "examples/penguins/penguins.yaml"), folder),
            with_and_without(f"{rows:,} clicks", clicks, folder),
        ]
        print_table(["build", "without the graph", "with it", "added"], builds)
        first_file = min((folder / "clicks").iterdir())
        speeds = [[size, f"{milliseconds_for_batch(folder / 'out', first_file, size):.1f} ms"] for size in (1, 1024)]
        print_table(["clicks in a batch", "serving_fn in a tf.function"], speeds)


if __name__ == "__main__":
    main()
