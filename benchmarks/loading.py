"""How fast the reference workload's records are read: `load` and `numpy` against the usual tf.data code.

usage: python -m benchmarks.loading [--rows N] [--batch-size N] [--passes N] [--folder DIR]
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tensorflow as tf

import featmill
from benchmarks import make_clicks
from benchmarks.measure import ROOT, featmill_build, measure, print_table

USUAL = "`map(parse_single_example).batch()`"
_BUFFER = 10_000


def readers(data: featmill.Dataset, batch_size: int, shuffle: bool) -> dict[str, Iterable[Any]]:
    types = {"int": tf.int64, "float": tf.float32}
    spec = {name: tf.io.FixedLenFeature([], types[kind["type"]]) for name, kind in data.manifest["features"].items()}
    records = tf.data.TFRecordDataset(data.files(), "GZIP")
    records = records.shuffle(_BUFFER) if shuffle else records
    usual = records.map(lambda record: tf.io.parse_single_example(record, spec)).batch(batch_size)
    cores = os.cpu_count() or 1
    tuned = {
        f"`make_batched_features_dataset`, {reading} + {parsing} threads": (
            tf.data.experimental.make_batched_features_dataset(
                data.files(),
                batch_size,
                spec,
                reader_args=["GZIP"],
                num_epochs=1,
                shuffle=shuffle,
                shuffle_buffer_size=_BUFFER,
                reader_num_threads=tf.data.AUTOTUNE if reading == "auto" else reading,
                parser_num_threads=tf.data.AUTOTUNE if parsing == "auto" else parsing,
            )
        )
        for reading, parsing in dict.fromkeys([(1, cores), (cores, cores), ("auto", "auto")])
    }
    ours = {f"`{read.__name__}`": read("train", batch_size, shuffle) for read in (data.load, data.numpy)}
    return {USUAL: usual, **tuned, **ours}


def timed(batches: Iterable[Any], records: int) -> tuple[float, float]:
    """The seconds and CPU seconds of one pass."""
    started, cpu = time.perf_counter(), time.process_time()
    if (count := sum(len(batch["label"]) for batch in batches)) != records:
        raise SystemExit(f"A reader gave {count:,} records of {records:,}.")
    return time.perf_counter() - started, time.process_time() - cpu


def compare(data: featmill.Dataset, batch_size: int, passes: int, shuffle: bool) -> None:
    records, contenders = data.splits["train"], readers(data, batch_size, shuffle)
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
    for turn in range(passes):  # In turns, so that a busy moment of the machine doesn't fall on one reader.
        for name, batches in contenders.items():
            if name != USUAL or not turn:  # It takes as long as all the others together.
                times[name].append(timed(batches, records))
    best = {name: min(runs) for name, runs in times.items()}
    speed = {name: records / seconds for name, (seconds, _) in best.items()}
    order = "shuffled" if shuffle else "in stored order"
    rows = [(name, f"{speed[name]:,.0f}", f"{cpu / records * 1e6:.1f}") for name, (_, cpu) in best.items()]
    print_table([f"{records:,} records, {order}, batches of {batch_size}", "records/s", "CPU µs a record"], rows)
    tuned = max(value for name, value in speed.items() if "make_batched" in name)
    print(f"\nload / the usual: {speed['`load`'] / speed[USUAL]:.2f} (target 3)")
    print(f"load / the best make_batched_features_dataset: {speed['`load`'] / tuned:.2f} (target 0.95)")
    print(f"numpy / load: {speed['`numpy`'] / speed['`load`']:.2f} (target 0.5)")


def built(rows: int, folder: Path) -> featmill.Dataset:
    if not (folder / "out/manifest.json").exists():
        make_clicks.main(rows, folder / "clicks", 4)
        spec = (ROOT / "benchmarks/clicks.yaml").read_text() + "output: {shards: 4, serving: false, report: false}\n"
        (folder / "clicks.yaml").write_text(spec)
        measure("build", featmill_build(folder / "clicks.yaml", folder / "out"))
    return featmill.open(folder / "out")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--batch-size", type=int, default=1024)
    parser.add_argument("--passes", type=int, default=3, help="the fastest counts")
    parser.add_argument("--folder", type=Path, help="keeps the data set here, and uses one that is here already")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = built(options.rows, options.folder or Path(scratch))
        for shuffle in (False, True):
            compare(data, options.batch_size, options.passes, shuffle)


if __name__ == "__main__":
    main()
