"""Builds a folder of photos, in featmill and in a loop that decodes each and writes it with `tf.io.TFRecordWriter`.

The files are links to 200 distinct JPEGs, so they are made in seconds, and both jobs read them from the cache.

usage: python -m benchmarks.images [--gigabytes N] [--workers N] [--gzip-loop]
"""

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import featmill_build, measure, print_table, python

_DISTINCT = 200
_CLASSES = 10


def write_photos(folder: Path, total_bytes: float) -> int:
    """Smooth colors under grain, which at 500 by 375 pixels take about 110 KB, as ImageNet's photos do."""
    draw, originals = np.random.default_rng(0), []
    for number in range(_DISTINCT):
        smooth = Image.fromarray(draw.integers(0, 256, (24, 32, 3), np.uint8)).resize((500, 375))
        pixels = np.asarray(smooth) + draw.normal(0, 12, (375, 500, 1))
        originals.append(folder / f"original-{number}.jpg")
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(originals[-1], quality=95)
    count = max(100, round(total_bytes / np.mean([path.stat().st_size for path in originals])))
    for number in range(count):
        path = folder / "photos" / f"class-{number % _CLASSES}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(originals[draw.integers(_DISTINCT)], path)
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--gzip-loop", action="store_true", help="also time the loop with GZIP, which takes minutes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        count = write_photos(folder, arguments.gigabytes * 1e9)
        features = {
            "image": {"from": "content", "type": "image"},
            "label": {"from": "folder", "type": "string", "steps": ["label"]},
        }
        (folder / "spec.yaml").write_text(json.dumps({"input": {"files": "photos/*/*.jpg"}, "features": features}))
        build = featmill_build(folder / "spec.yaml", folder / "out", workers=arguments.workers)
        results = {"featmill": measure("featmill", build)}
        if json.loads((folder / "out/manifest.json").read_text())["rows"]["accepted"] != count:
            raise SystemExit("The data set lacks some of the images.")
        shutil.rmtree(folder / "out")
        for compression in ["NONE", "GZIP"][: 1 + arguments.gzip_loop]:
            name = "loop, with GZIP" if compression == "GZIP" else "loop, not compressing"
            loop = python("benchmarks/baselines/image_loop.py", folder / "photos", folder / "loop", compression)
            results[name] = measure(name, loop)
    print_table([f"{count:,} JPEGs, {arguments.gigabytes:g} GB", "time and memory"], results.items())


if __name__ == "__main__":
    main()
