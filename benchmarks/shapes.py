"""Awkward shapes of work, each at its size and at a tenth of it. Time should grow no faster than the data.

usage: python -m benchmarks.shapes [--scale SHARE] [--only NAME...]
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from isal import igzip

from benchmarks.measure import Measured, featmill_build, measure, print_table

NUMBER = {"type": "float", "steps": ["zscore"]}
TOKEN = {"type": "string", "steps": ["vocabulary"]}
FEATURES = {"number": NUMBER, "token": TOKEN}
_GIGABYTE = 10**9


def _table(rows: int, seed: int = 0, **columns: Any) -> pa.Table:
    rng = np.random.default_rng(seed)
    return pa.table({"number": rng.integers(0, 10**6, rows), "token": rng.zipf(1.3, rows) % 100_000} | columns)


def _write(table: pa.Table, file: Path | BinaryIO, header: bool = True) -> None:
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=header))


def _texts(rows: int, seed: int, separator: str) -> pa.Array:
    rng = np.random.default_rng(seed)
    return pa.array([separator.join(rng.bytes(40).hex() for _ in range(3)) for _ in range(rows)])


def _write_until(file: BinaryIO, stored: BinaryIO, size: float, table: pa.Table) -> None:
    _write(table, file)
    while stored.tell() < size:
        _write(table, file, header=False)


def wide(folder: Path, share: float) -> dict[str, Any]:
    """2,000 columns of 20,000 rows"""
    half, rng = int(1000 * share), np.random.default_rng(0)
    _write(
        pa.table({f"{kind}{at}": rng.integers(0, 50, 20_000) for kind in "nt" for at in range(half)}), folder / "a.csv"
    )
    return {"features": {f"n{{0..{half - 1}}}": NUMBER, f"t{{0..{half - 1}}}": TOKEN}}


def tiny_files(folder: Path, share: float) -> dict[str, Any]:
    """20,000 files of 10 rows"""
    for index in range(int(20_000 * share)):
        _write(_table(10, index), folder / f"{index:05}.csv")
    return {"features": FEATURES}


def one_gzip(folder: Path, share: float) -> dict[str, Any]:
    """one gzip file of 2 GB"""
    with open(folder / "a.csv.gz", "wb") as stored, igzip.open(stored, "wb", 1) as file:
        _write_until(file, stored, 2 * _GIGABYTE * share, _table(20_000, text=_texts(20_000, 0, " ")))
    return {"features": FEATURES}


def quoted_breaks(folder: Path, share: float) -> dict[str, Any]:
    """one CSV of 2 GB with quoted line breaks"""
    with open(folder / "a.csv", "wb") as file:
        _write_until(file, file, 2 * _GIGABYTE * share, _table(20_000, text=_texts(20_000, 0, "\r\n")))
    return {"features": FEATURES | {"text": {"type": "string", "steps": [{"hash": 1000}]}}}


def large_vocabulary(folder: Path, share: float) -> dict[str, Any]:
    """a vocabulary of 20 million tokens"""
    tokens = np.random.default_rng(0).permutation(int(20_000_000 * share)) + 10**9
    _write(pa.table({"token": tokens}), folder / "a.csv")
    return {"features": {"token": TOKEN}, "split": {"sizes": {"train": "rest", "val": 100, "test": 100}}}


def one_hot_key(folder: Path, share: float) -> dict[str, Any]:
    """10 million rows, 90% of one token, stratified by it"""
    rows, rng = int(10_000_000 * share), np.random.default_rng(1)
    _write(_table(rows, token=np.where(rng.random(rows) < 0.9, 0, rng.integers(1, 100, rows))), folder / "a.csv")
    return {"features": FEATURES, "split": {"stratify_by": "token"}}


def half_rejected(folder: Path, share: float) -> dict[str, Any]:
    """5 million rows, half of them rejected"""
    _write(_table(int(5_000_000 * share)), folder / "a.csv")
    return {"features": FEATURES | {"number": NUMBER | {"check": {"max": 500_000}}}, "rejects": {"max_fraction": 0.6}}


def many_shards(folder: Path, share: float) -> dict[str, Any]:
    """5 million rows in 1,000 shards"""
    _write(_table(int(5_000_000 * share)), folder / "a.csv")
    return {"features": FEATURES, "output": {"shards": {"train": max(1, int(1000 * share))}}}


def one_hot_wide(folder: Path, share: float) -> dict[str, Any]:
    """200,000 rows, one-hot over 10,000 ids"""
    _write(_table(int(200_000 * share)), folder / "a.csv")
    token = {"type": "string", "steps": [{"hash": 10_000}, "one_hot"]}
    return {"features": {"token": token}, "output": {"serving": False}}


def embeddings(folder: Path, share: float) -> dict[str, Any]:
    """100,000 vectors of 768 floats"""
    values = np.random.default_rng(0).standard_normal(int(100_000 * share) * 768, np.float32)
    pyarrow.parquet.write_table(
        pa.table({"vector": pa.FixedSizeListArray.from_arrays(values, 768)}), folder / "a.parquet"
    )
    return {"input": {"files": "a.parquet"}, "features": {"vector": NUMBER | {"shape": [768]}}}


Shape = Callable[[Path, float], dict[str, Any]]
_ALL = (
    wide,
    tiny_files,
    one_gzip,
    quoted_breaks,
    large_vocabulary,
    one_hot_key,
    half_rejected,
    many_shards,
    one_hot_wide,
    embeddings,
)
SHAPES: dict[str, Shape] = {shape.__name__: shape for shape in _ALL}


def _measured(shape: Shape, share: float) -> Measured:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "spec.yaml").write_text(json.dumps({"input": {"files": "*.csv*"}} | shape(folder, share)))
        return measure(f"{shape.__name__} at {share:g}", featmill_build(folder / "spec.yaml", folder / "out"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--only", nargs="+", choices=list(SHAPES), default=list(SHAPES))
    arguments = parser.parse_args()
    rows = []
    for shape in map(SHAPES.__getitem__, arguments.only):
        tenth, whole = _measured(shape, arguments.scale / 10), _measured(shape, arguments.scale)
        times = f"{tenth.seconds:.1f} s", f"{whole.seconds:.1f} s", f"{whole.seconds / tenth.seconds:.1f}"
        rows.append((shape.__doc__, *times, f"{whole.peak_gb:.2f} GB"))
    print_table([f"shape, at {arguments.scale:g} of its size", "a tenth", "whole", "ratio", "memory"], rows)


if __name__ == "__main__":
    main()
