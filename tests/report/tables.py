"""Builds from data frames, and reads what the statistics say."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from tensorflow_metadata.proto.v0 import statistics_pb2

from tests.building import build

FEATURES = {
    "amount": {"type": "float", "steps": ["zscore"]},
    "visits": {"type": "int", "steps": [{"fill": 0}]},
    "city": {"type": "string", "steps": ["vocabulary"]},
    "kind": {"type": "string", "steps": ["label"]},
}


def customers(rows, seed):
    """Independent rows, whose label `kind` depends a little on `amount`."""
    random = np.random.default_rng(seed)
    amount = random.normal(50, 10, rows)
    visits = pd.Series(random.poisson(4, rows), dtype="Int64").mask(random.random(rows) < 0.1)
    city = random.choice(["oslo", "lima", "pune", "kobe"], rows, p=[0.4, 0.3, 0.2, 0.1])
    kind = np.where(amount + random.normal(0, 15, rows) > 55, "keen", "idle")
    return pd.DataFrame({"amount": amount, "visits": visits, "city": city, "kind": kind})


def build_frames(folder, frames, features=FEATURES, labels=("kind",), spec=None, **options):
    """`frames` is one data frame to be split, or one for each split."""
    folder.mkdir(parents=True, exist_ok=True)

    def written(name, frame):
        frame.to_csv(folder / f"{name}.csv", index=False)
        return str(folder / f"{name}.csv")

    given = isinstance(frames, dict)
    files = {name: written(name, frame) for name, frame in frames.items()} if given else written("all", frames)
    whole = {"input": {"files": files}, "features": features, "labels": list(labels)} | (spec or {})
    return build(whole, folder / "out", **options)


def summary(data):
    return json.loads(Path(data.path, "stats/summary.json").read_text())


def figures(data, feature, split="train", side="raw"):
    return summary(data)[side][feature]["splits"][split]


def findings(data):
    return {(one["topic"], one["feature"]): one["message"] for one in summary(data)["findings"]}


def messages(data, side="raw"):
    """Each split's and feature's FeatureNameStatistics."""
    parsed = statistics_pb2.DatasetFeatureStatisticsList.FromString(Path(data.path, f"stats/{side}.pb").read_bytes())
    assert {one.name: one.num_examples for one in parsed.datasets} == data.splits
    return {one.name: {feature.path.step[0]: feature for feature in one.features} for one in parsed.datasets}


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(np.asarray(pixels, np.uint8)).save(file, "PNG")
    return file.getvalue()
