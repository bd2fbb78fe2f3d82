"""A small table with a column for every rule, and a spec for each rule."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from tests.building import column, write

RULES = {
    "default": {},
    "in_order": {"in_order": True},
    "stratify_by": {"stratify_by": "kind"},
    "group_by": {"group_by": ["user"]},
    "order_by": {"order_by": "time"},
    "cutoffs": {"order_by": "time", "cutoffs": {"val": "2024-02-10", "test": "2024-02-20"}},
    "per": {"order_by": "time", "per": "user", "sizes": {"train": "rest", "val": 1, "test": 1}},
    "by_column": {"by_column": "fold"},
}


def write_events(folder, rows=600):
    """One user has half the rows, and one has a single row, which is the only one of its kind. Days tie."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "row": np.arange(rows),
            "user": np.where(np.arange(rows) % 2, random.integers(1, 40, rows), 0),
            "kind": random.choice(["a", "b", "c"], rows, p=[0.7, 0.2, 0.1]),
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 60, rows), "D"),
            "fold": random.choice(["train", "validation"], rows),
        }
    )
    frame.loc[rows // 2, ["user", "kind"]] = 99, "rare"
    frame.to_csv(folder / "events.csv", index=False)
    return frame


def events_spec(folder, **sections):
    return {"input": {"files": str(folder / "events.csv")}, "features": {"row": {"type": "int"}}} | sections


def splits_of(data):
    """Each written row's split, by its number. A row that was written twice is there twice."""
    pairs = sorted((row, split) for split in data.manifest["splits"] for row in column(data, "row", split))
    return pd.Series([split for _, split in pairs], [row for row, _ in pairs])


def save_splits(part, job):
    names = [job.plan.splits.names[index] for index in part.load_assignment()]
    write(Path(job.output) / f"{part.index:05}.json", json.dumps(names))
