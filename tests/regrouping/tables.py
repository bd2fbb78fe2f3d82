"""Small tables as files, and the windows' results as a build wrote them."""

import csv
import io
from datetime import UTC, datetime
from fractions import Fraction

import numpy as np

from tests.building import AS_GIVEN, records, write

# Every batch, range and block is a few rows.
TINY = {"unit_bytes": 400, "bucket_bytes": 3000}


def spelled(value):
    if isinstance(value, Fraction):
        seconds, rest = divmod(value, 1)
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}.{int(rest * 10**9):09}"
    return value


def write_csv(path, rows, names=None):
    """A `Fraction` is written as a time, and None as an empty cell."""
    text = io.StringIO()
    writer = csv.DictWriter(text, names or list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: spelled(value) for name, value in row.items()} for row in rows)
    return write(path, text.getvalue())


def spec_of(files, windows, types=None, **sections):
    """Writes each row's `id` and every window column under its own name, in the order of the input."""
    names = [f"{name}.{column}" for name, window in windows.items() for column in window["columns"]]
    features = {"id": {"type": "int"}} | {name: {"optional": True} for name in names}
    return {
        "input": {"files": files, "types": types or {}},
        "windows": windows,
        "features": features,
        **AS_GIVEN,
        **sections,
    }


def by_id(data, name, splits=("train",)):
    """Returns a feature's values as a list for each row's `id`."""
    return {record["id"][0]: record.get(name, []) for split in splits for record in records(data, split)}


def as_written(value):
    """Returns a result as the list that an Example holds."""
    values = [] if value is None else value if isinstance(value, list) else [value]
    return [
        one.encode() if isinstance(one, str) else one if isinstance(one, int) else float(np.float32(float(one)))
        for one in values
    ]
