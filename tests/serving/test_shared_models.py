"""The exported preprocessing of each shared spec gives that spec's records."""

import gzip
import subprocess
import sys

import pytest

from featmill import Spec
from tests.building import SHARED, build, needs_shared, write
from tests.serving.server import assert_records, served

ROWS = 300
QUICK = ["specs/bitly"]
OTHERS = [
    *(f"specs/{name}" for name in ("adult", "camvid", "cifar", "clicks", "flights", "gunpoint", "movielens")),
    *(f"specs/{name}" for name in ("penguins", "sms_bert", "taxi", "translation")),
    *(f"jobs/{name}" for name in ("daily", "delays", "forecast", "next_movie")),
]


def small_spec(name, folder):
    spec = Spec.load(SHARED / f"{name}.yaml", {"day": "2013-12-04"} if name == "jobs/daily" else None)
    content = spec.to_dict()
    content.pop("gate", None)
    if name == "specs/clicks":
        subprocess.run([sys.executable, SHARED / "bench/make_clicks.py", "3000", folder / "clicks", "1"], check=True)
        content["input"]["files"] = str(folder / "clicks/*.csv")
    elif "flights.csv" in str(content["input"]["files"]):
        lines = gzip.decompress((SHARED / "data/flights/flights.csv.gz").read_bytes()).splitlines(keepends=True)
        content["input"]["files"] = write(folder / "flights.csv", b"".join(lines[::20]))
    elif "ratings.csv" in str(content["input"]["files"]):
        lines = (SHARED / "data/movielens/ratings.csv").read_bytes().splitlines(keepends=True)
        content["input"]["files"] = write(folder / "ratings.csv", b"".join(lines[:5000]))
    content["output"] |= {"report": False}
    return content


def raw_rows(spec, data, split, folder):
    """The raw columns of the split's first records, joined and window columns included, from a second build."""
    features = {}
    for column in (one for one in data.manifest["serving"]["inputs"] if not one["label_only"]):
        # As text a cell keeps all its digits. A window needs its columns to have one type.
        as_text = not column["shape"] and not spec["windows"]
        type = "bytes" if column["type"] == "image" else "string" if as_text else column["type"]
        shape = {"shape": column["shape"]} if column["shape"] else {}
        features[f"raw/{column['name']}"] = {"from": column["column"], "type": type, "optional": True} | shape
    wider = spec | {"features": spec["features"] | features, "output": spec["output"] | {"serving": False}}
    batch = next(iter(build(wider, folder).numpy(split, ROWS, features="raw")))
    return {name.removeprefix("raw/"): [cell(row, one) for row in batch[name]] for name, one in features.items()}


def cell(row, feature):
    """What `numpy` gives for an optional feature, as a plain value."""
    values = [value.decode() if feature["type"] == "string" else value for value in row.tolist()]
    if "shape" not in feature:
        return values[0] if values else None
    return values if values or feature["shape"] == [None] else None


@needs_shared
@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in OTHERS)])
def test_dense_tensors_alone_give_the_records(name, tmp_path):
    spec = small_spec(name, tmp_path)
    data = build(spec, tmp_path / "data")
    split = list(data.splits)[-1]  # In train, `target_mean` differs from the graph on purpose.
    data.export(None, tmp_path / "model")
    request = data.request(raw_rows(spec, data, split, tmp_path / "raw"))
    (outputs,) = served([(tmp_path / "model", request)], data.manifest["serving"]["text_ops"])
    outside = [*data.manifest["labels"], "weight", "others"]  # The last two only make training data.
    features = [feature for feature in data.manifest["features"] if feature not in outside]
    assert_records(outputs, data, next(iter(data.load(split, ROWS, features=features))))
