"""For each shared spec, the exported preprocessing and `data.encode` give that spec's records."""

import csv
import gzip
import subprocess
import sys
from pathlib import Path

import pytest

from featmill import Spec
from tests.building import SHARED, build, needs_shared, write
from tests.serving.encoding import assert_same_batch, encoded_elsewhere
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
    if content["windows"]:
        header, *lines = content_of(content["input"]["files"]).splitlines()
        numbered = [f"{header},line", *(f"{line},{number}" for number, line in enumerate(lines))]
        content["input"]["files"] = write(folder / "numbered.csv", "\n".join(numbered))
    content["output"] |= {"report": False}
    return content


def content_of(files):
    path = Path(files if isinstance(files, str) else files[0])
    return (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()


def raw_rows(spec, data, split, folder):
    """The raw columns of the split's first records, joined and window columns included, from a second build."""
    features = {}
    for column in (one for one in data.manifest["serving"]["inputs"] if not one["label_only"]):
        # As text a cell keeps all its digits. A window needs its columns to have one type.
        as_text = not column["shape"] and not spec["windows"]
        type = "bytes" if column["type"] == "image" else "string" if as_text else column["type"]
        shape = {"shape": column["shape"]} if column["shape"] else {}
        features[f"raw/{column['name']}"] = {"from": column["column"], "type": type, "optional": True} | shape
    features |= {"raw/line": {"from": "line", "type": "int", "optional": True}} if spec["windows"] else {}
    wider = spec | {"features": spec["features"] | features, "output": spec["output"] | {"serving": False}}
    batch = next(iter(build(wider, folder).numpy(split, ROWS, features="raw")))
    return {name.removeprefix("raw/"): [cell(row, one) for row in batch[name]] for name, one in features.items()}


def cell(row, feature):
    """What `numpy` gives for an optional feature, as a plain value."""
    values = [value.decode() if feature["type"] == "string" else value for value in row.tolist()]
    if "shape" not in feature:
        return values[0] if values else None
    return values if values or feature["shape"] == [None] else None


@pytest.fixture(scope="module", params=[*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in OTHERS)])
def built(request, tmp_path_factory):
    """A spec, its data set, a split, the raw rows of that one's first records, and the features that are served."""
    folder = tmp_path_factory.mktemp("shared")
    spec = small_spec(request.param, folder)
    data = build(spec, folder / "data")
    split = list(data.splits)[-1]  # In train, `target_mean` differs from the graph on purpose.
    outside = [*data.manifest["labels"], "weight", "others"]  # The last two only make training data.
    features = [feature for feature in data.manifest["features"] if feature not in outside]
    return spec, data, split, raw_rows(spec, data, split, folder / "raw"), features


@needs_shared
def test_dense_tensors_alone_give_the_records(built, tmp_path):
    _, data, split, rows, features = built
    data.export(None, tmp_path / "model")
    (outputs,) = served([(tmp_path / "model", data.request(rows))], data.manifest["serving"]["text_ops"])
    assert_records(outputs, data, next(iter(data.load(split, ROWS, features=features))))


@needs_shared
def test_encode_gives_the_records_without_tensorflow(built):
    spec, data, split, rows, features = built
    call = {"rows": rows}
    if spec["windows"]:  # From the files' own rows, with nothing worked out.

        def table(files):
            return list(csv.DictReader(content_of(files or spec["input"]["files"]).splitlines()))

        events = {name: table(window.get("files")) for name, window in spec["windows"].items()}
        call = {"rows": list(map(table(None).__getitem__, rows["line"])), "events": events}
    (batch,) = encoded_elsewhere(data, [call | {"features": features}])
    assert_same_batch(batch, next(iter(data.numpy(split, ROWS, features=features))))
