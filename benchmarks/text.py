"""Splits text and looks its words up, in featmill and in tf.Transform. Both write GZIP shards and a serving graph.

usage: python -m benchmarks.text [--lines N] [--workers N]
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.measure import featmill_build, measure, print_table, python

_FILES = 8
_DISTINCT_WORDS = 300_000


def write_lines(folder: Path, lines: int) -> None:
    """Sentences of 5 to 45 made-up words, whose frequencies follow Zipf's law."""
    draw = np.random.default_rng(0)
    letters = draw.integers(ord("a"), ord("z") + 1, (_DISTINCT_WORDS, 10), np.uint8)
    sizes = 2 + np.minimum(8, np.log(np.arange(1, _DISTINCT_WORDS + 1)) * 0.7).astype(int)  # Common words are short.
    words = pa.array([row[:size].tobytes().decode() for row, size in zip(letters, sizes, strict=True)])
    for file in range(_FILES):
        offsets = np.cumsum([0, *draw.integers(5, 46, lines // _FILES)])
        ranks = (_DISTINCT_WORDS ** draw.random(offsets[-1])).astype(int) - 1
        sentences = pc.binary_join(pa.ListArray.from_arrays(offsets, words.take(ranks)), " ")
        (folder / f"part-{file}.txt").write_text("\n".join(sentences.to_pylist()) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, pattern = Path(scratch), f"{scratch}/*.txt"
        write_lines(folder, arguments.lines)
        words = {"from": "text", "type": "string", "steps": ["split", {"vocabulary": {"min_count": 2}}]}
        spec = {"input": {"files": pattern}, "split": {"sizes": {"train": 1.0}}, "features": {"words": words}}
        (folder / "spec.yaml").write_text(json.dumps(spec | {"output": {"report": False}}))
        ours = measure("featmill", featmill_build(folder / "spec.yaml", folder / "ours", workers=arguments.workers))
        baseline = python("benchmarks/baselines/tft_text.py", pattern, folder / "theirs", arguments.workers)
        theirs = measure("tf.Transform", baseline)
        (their_vocabulary,) = (folder / "theirs/transform_fn/assets").iterdir()
        if (folder / "ours/vocab/words.txt").read_bytes() != their_vocabulary.read_bytes():
            raise SystemExit("The two vocabularies differ, so the jobs are not the same.")
        megabytes = sum(path.stat().st_size for path in folder.glob("*.txt")) / 1e6
    rows = [["featmill", ours, f"{theirs.seconds / ours.seconds:.1f}"], ["tf.Transform", theirs, "1"]]
    print_table([f"{arguments.lines:,} lines, {megabytes:.0f} MB", "time and memory", "speed"], rows)


if __name__ == "__main__":
    main()
