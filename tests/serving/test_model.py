"""`data.export`, `data.request` and `featmill export`."""

import json
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
import tensorflow as tf

from featmill import SpecError
from featmill.serving.inputs import ServingInput
from featmill.serving.model.folder import ModelFolder
from featmill.serving.model.iso_times import read_times
from featmill.serving.model.signature import safe_name
from featmill.values.tensors import Tensors
from tests.building import AS_GIVEN, build, command, write
from tests.loading.numbered import plain
from tests.serving.comparing import raw_examples, whole_split
from tests.serving.conftest import COLUMNS
from tests.serving.server import assert_records, served

ROWS = [
    {"class": "a", "A": 1, "a": 5, "a b": 2, "a_b": 3, "at": "10/03/2024 07:30", "ids": [1, None], "tags": ["x"]},
    {"A": 2, "a": 6, "a b": 4, "a_b": 5, "ids": [], "pair": [None, True], "y": 1},
    {"class": "", "A": 3, "a": 7, "a b": 6, "a_b": 7, "at": "31/12/1960", "tags": [], "pair": [True, True], "y": 0},
]
FEATURES = {
    "class": {"type": "string", "steps": [{"fill": "unknown"}, "vocabulary"]},
    **{name: {"type": "int"} for name in ("A", "a", "a b", "a_b")},
    "at": {"type": "timestamp", "optional": True},
    "ids": {"type": "int", "shape": [None], "steps": [{"fill": 9}]},
    "tags": {"type": "string", "shape": [None], "optional": True, "steps": ["length"]},
    "pair": {"type": "bool", "shape": [2], "steps": [{"fill": False}]},
    "twice": {"from": "a", "type": "int"},
}


def built(folder, name, text, features):
    spec = AS_GIVEN | {"input": {"files": write(folder / name, text)}, "features": features, "labels": ["twice"]}
    return build(spec | {"output": {"shuffle": False, "serving": True}}, folder / "data")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return built(tmp_path_factory.mktemp("model"), "rows.jsonl", "\n".join(map(json.dumps, ROWS)), FEATURES)


@pytest.fixture(scope="module")
def exported(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "models/1"
    done = command("export", data.path, "-o", folder)
    assert (done.exit_code, "  class___present  bool (None,)" in done.output) == (0, True)
    return folder


@pytest.fixture(scope="module")
def model(exported):
    return tf.saved_model.load(str(exported))


def features_of(data):
    return {name: values for name, values in whole_split(data).items() if name not in data.manifest["labels"]}


def test_a_server_without_featmill_gives_the_records(awkward, data, exported, tmp_path):
    awkward.export(None, tmp_path / "awkward [1]")
    moved = (tmp_path / "awkward [1]").rename(tmp_path / "moved")
    of_awkward, of_data = served([(moved, awkward.request(COLUMNS)), (exported, data.request(ROWS))])
    assert_records(of_awkward, awkward, features_of(awkward))
    assert_records(of_data, data, features_of(data))


def test_a_request_holds_what_the_docs_say(data):
    assert plain(data.request(ROWS)) == {
        "class_": ["a", "", ""],
        "class___present": [True, False, True],
        "A": [1, 2, 3],
        "a_2": [5, 6, 7],
        "a_b": [3, 5, 7],
        "a_b_2": [2, 4, 6],
        "at": ["2024-03-10T07:30:00Z", "", "1960-12-31T00:00:00Z"],
        "at__present": [True, False, True],
        "ids": [[1, 0], [0, 0], [0, 0]],
        "ids__length": [2, 0, -1],
        "ids__item_present": [[True, False], [False, False], [False, False]],
        "tags": [["x"], [""], [""]],
        "tags__length": [1, -1, 0],
        "pair": [[False, False], [False, True], [True, True]],
        "pair__present": [False, True, True],
        "pair__item_present": [[False, False], [False, True], [True, True]],
    }
    assert [safe_name(name) for name in ("a.b/c", "1st", "_id", "größe")] == ["a_b_c", "x1st", "x_id", "gru00f6u00dfe"]


def test_a_request_needs_neither_tensorflow_nor_beam(data):
    script = """
import json, sys
sys.modules.update(tensorflow=None, apache_beam=None)
import featmill
print(featmill.open(sys.argv[1]).request(json.loads(sys.argv[2]))["ids__length"])
"""
    done = subprocess.run([sys.executable, "-c", script, data.path, json.dumps(ROWS)], capture_output=True, text=True)
    assert done.stdout == "[ 2  0 -1]\n", done.stderr


def test_the_signature_does_not_depend_on_the_format(data, tmp_path):
    text = "class,A,a,a b,a_b,at,ids,tags,pair\na,1,2,3,4,1710055800,[1],[],\n,1,2,3,4,,,,\n"
    built(tmp_path, "rows.csv", text, FEATURES).export(None, tmp_path / "model")
    _, specs = tf.saved_model.load(str(tmp_path / "model")).signatures["serving_default"].structured_input_signature
    request = data.request(ROWS)
    assert specs.keys() == request.keys()
    assert all(specs[name].is_compatible_with(tf.constant(values)) for name, values in request.items())


def test_examples_give_the_same(data, model):
    columns = {"class": ["a"], "A": [1], "a": [5], "a b": [2], "a_b": [3], "at": [1710055800], "tags": [["x"]]}
    columns |= {"ids": [[1, 2]], "pair": [[True, False]]}
    from_examples = model.signatures["examples"](examples=tf.constant(list(raw_examples(columns))))
    assert plain(from_examples) == plain(model.signatures["serving_default"](**data.request(columns)))
    assert plain(from_examples["at"]) == [1710055800]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ids__length": [3, 0, 0]}, "'ids' has a ids__length that its values don't fit"),
        ({"ids__length": [-2, 0, 0]}, "'ids' has a ids__length that its values don't fit"),
        ({"at__present": [True]}, "'at' has a at__present whose shape"),
        ({"A": [1]}, "differ in their numbers of rows"),
        ({"at": ["10/03/2024", "", ""]}, "'at' takes ISO 8601 times.*10/03/2024"),
    ],
)
def test_a_request_that_does_not_fit_fails(data, model, change, message):
    request = data.request(ROWS)
    request |= {name: np.array(values, request[name].dtype) for name, values in change.items()}
    with pytest.raises(tf.errors.InvalidArgumentError, match=message.replace("'", ".{1,2}")):
        model.signatures["serving_default"](**request)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": None}, "'A' is missing in row 2"),
        ({"A": "one"}, "'A' can't be read"),
        ({"tags": ["x", None]}, "'tags' has a list with a missing item"),
    ],
)
def test_rows_that_the_build_would_reject_are_refused(data, change, message):
    with pytest.raises(SpecError, match=message):
        data.request([ROWS[0], ROWS[1] | change])


def seconds_of(texts):
    given = Tensors.single(tf.constant(texts), tf.fill([len(texts)], True))
    return read_times(given, ServingInput("at", "at", "timestamp")).leaves.numpy().tolist()


def test_iso_times_are_pythons():
    draw = random.Random(0).randrange
    times = [
        datetime(2, 1, 1, tzinfo=timezone(timedelta(minutes=draw(-720, 840)))) + timedelta(draw(3_600_000), draw(86400))
        for _ in range(2000)
    ]
    assert seconds_of([time.isoformat() for time in times]) == [int(time.timestamp()) for time in times]
    spellings = ["2000-02-29", "20240310", " 2024-03-10 07:30", "2024-03-10T07:30:15.999Z", "20240310T073015-05"]
    parsed = [datetime.fromisoformat(text.strip()) for text in spellings]
    expected = [int(time.replace(tzinfo=time.tzinfo or UTC).timestamp()) for time in parsed]
    assert seconds_of([*spellings, "1710055800"]) == [*expected, 1710055800]
    for wrong in ("1900-02-29", "2024-13-01", "2024-04-31", "2024-03-10T24:00", "1710055800000", "20241310", "now"):
        with pytest.raises(tf.errors.InvalidArgumentError, match=wrong):
            seconds_of([wrong])


def test_a_function_brings_its_variables_and_tables(data, tmp_path):
    scale, tokens = tf.Variable(10, dtype=tf.int64), data.vocabulary("class").token_table()

    def predict(features):
        assert features.keys() == {"class", "a", "ids"}
        total = features["a"] * scale
        if tf.size(total) > 5:
            total = -total
        return total, {"token": tokens.lookup(features["class"]), "ids": features["ids"]}

    data.export(predict, tmp_path, features=["class", "a", "ids"])
    loaded = tf.saved_model.load(str(tmp_path))
    assert plain(loaded.signatures["serving_default"](**data.request(ROWS))) == {
        "output_0": [50, 60, 70],
        "output_1/token": [b"a", b"unknown", b""],
        "output_1/ids": [[1, 9], [0, 0], [0, 0]],
        "output_1/ids__length": [2, 0, 0],
    }
    with pytest.raises(SpecError, match=r"The model uses tf\.numpy_function"):
        data.export(lambda features: tf.numpy_function(abs, [features["a"]], tf.int64), tmp_path, overwrite=True)
    assert (tmp_path / "saved_model.pb").exists()


def test_only_a_saved_model_is_overwritten_and_only_on_request(data, exported, tmp_path):
    done = command("export", data.path, "-o", exported)
    assert (done.exit_code, "holds a model already" in done.output) == (2, True)
    for folder, message in ((data.path, "and no SavedModel"), (f"{data.path}/transform_fn", "a part of a data set")):
        with pytest.raises(SpecError, match=message):
            data.export(None, folder, overwrite=True)

    def saving(name):
        return lambda folder: [write(tmp_path / folder / file, name) for file in ("saved_model.pb", f"assets/{name}")]

    for name in ("old", "new"):
        ModelFolder(tmp_path / "model", overwrite=True).write(saving(name))
    found = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")}
    assert found == {"model", "model/saved_model.pb", "model/assets", "model/assets/new"}
