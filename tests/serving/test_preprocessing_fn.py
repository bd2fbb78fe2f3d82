"""A user's tf.Transform function, against plain tf.Transform on the same rows."""

import random
import shutil
from pathlib import Path

import apache_beam as beam
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from featmill import DataError, SpecError
from tests.building import build, serialized, write
from tests.serving.comparing import assert_same, raw_examples, whole_split
from tests.serving.module_file import preprocessing_fn

RAW = {
    "price": tf.io.FixedLenFeature([], tf.float32),
    "size": tf.io.FixedLenFeature([], tf.int64),
    "city": tf.io.FixedLenFeature([], tf.string),
    "rooms": tf.io.VarLenFeature(tf.int64),
    "text": tf.io.FixedLenFeature([], tf.string),
    "sold": tf.io.FixedLenFeature([], tf.int64),
}


def houses(count, seed, cities):
    draw = random.Random(seed)
    return {
        "price": [draw.randrange(4000 * seed) / 4 for _ in range(count)],
        "size": [draw.randrange(30, 200) for _ in range(count)],
        "city": draw.choices(cities, k=count),
        "rooms": draw.choices([None, 1, 2, 5], k=count),
        "text": [" ".join(f"w{int(draw.expovariate(0.2))}" for _ in range(draw.randrange(1, 7))) for _ in range(count)],
        "sold": draw.choices([0, 1], k=count),
    }


ROWS = {"train": houses(90, 1, ["Rome", "Oslo", "Lima"]), "test": houses(30, 5, ["Rome", "Kyiv"])}


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    folder = tmp_path_factory.mktemp("houses")
    frames = {split: pd.DataFrame(rows) for split, rows in ROWS.items()}
    frames["new"] = frames["test"].drop(columns="sold")
    files = {split: write(folder / f"{split}.csv", frame.to_csv(index=False)) for split, frame in frames.items()}
    types = {"price": "float", "size": "int", "city": "string", "rooms": "int", "text": "string", "sold": "int"}
    return {
        "input": {"files": files},
        "features": {name: {"type": type, "optional": name == "rooms"} for name, type in types.items()},
        "labels": ["sold"],
        "unlabeled": ["new"],
        "preprocessing_fn": f"{shutil.copy(Path(__file__).with_name('module_file.py'), folder)}:preprocessing_fn",
        "output": {"shuffle": False, "serving": True, "report": True},
    }


def parsed(split):
    return tf.io.parse_example(list(raw_examples(ROWS[split])), RAW)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """What tf.Transform alone makes of the test rows, fitted on the train rows."""
    folder = str(tmp_path_factory.mktemp("plain"))
    rows = [dict(zip(ROWS["train"], row, strict=True)) for row in zip(*ROWS["train"].values(), strict=True)]
    rows = [row | {"rooms": [row["rooms"]] if row["rooms"] else []} for row in rows]
    with beam.Pipeline(FnApiRunner()) as pipeline, tft_beam.Context(f"{folder}/scratch"):
        data = (pipeline | beam.Create(rows), tft.DatasetMetadata.from_feature_spec(RAW))
        _ = data | tft_beam.AnalyzeDataset(preprocessing_fn) | tft_beam.WriteTransformFn(folder)
    return dict(tft.TFTransformOutput(folder).transform_raw_features(parsed("test")))


@pytest.fixture(scope="module")
def data(spec, tmp_path_factory):
    return build(spec, tmp_path_factory.mktemp("built") / "out", workers=2, unit_bytes=1500)


def assert_as_plain(data, plain):
    output = tft.TFTransformOutput(data.path)
    records = tf.io.parse_example(list(serialized(data, "test")), output.transformed_feature_spec())
    for features in (records, dict(output.transform_raw_features(parsed("test")))):
        # Only a width differs: the parser's is that of the longest row, and the graph's that of the widest possible.
        narrowed = [
            {name: tf.sparse.reset_shape(one) if isinstance(one, tf.SparseTensor) else one for name, one in all.items()}
            for all in (features, plain)
        ]
        assert_same(*narrowed, rtol=1e-5)
    return output


def test_it_gives_what_plain_tf_transform_gives(data, plain):
    output = assert_as_plain(data, plain)
    assert sorted(output.vocabulary_by_name("city")) == [b"Lima", b"Oslo", b"Rome"]
    assert output.num_buckets_for_transformed_feature("size") == 4
    unlabeled = {name: tensor for name, tensor in parsed("test").items() if name != "sold"}
    assert output.transform_raw_features(unlabeled).keys() == plain.keys() - {"target"}


@pytest.mark.services
def test_on_flink(spec, plain, tmp_path):
    from tests.runners.flink import build_on_flink

    # The file removes itself once it has been read, so that a worker can only have it from the job.
    source = Path(__file__).with_name("module_file.py").read_text()
    path = write(tmp_path / "gone.py", f"{source}\n__import__('pathlib').Path(__file__).unlink(missing_ok=True)\n")
    data = build_on_flink(spec | {"preprocessing_fn": f"{path}:preprocessing_fn"}, tmp_path / "out", unit_bytes=1500)
    assert not Path(path).exists()
    assert_as_plain(data, plain)


def test_the_schema_the_loader_and_serving_agree(data):
    names = {feature.name for feature in data.schema.feature}
    assert {"letters", "letters$row_lengths_1", "spread$sparse_values", "spread$sparse_indices_0"} <= names
    assert data.manifest["labels"] == ["target"]
    serve, records = data.serving_fn(), whole_split(data, "test")
    assert_same(serve(ROWS["test"]), records)
    assert records.keys() - whole_split(data, "new").keys() == {"target"}
    assert_same(serve({name: rows for name, rows in ROWS["test"].items() if name != "sold"}), whole_split(data, "new"))


def test_an_earlier_analysis_encodes_new_data(spec, data, tmp_path):
    later = spec | {"input": {"files": {"train": spec["input"]["files"]["test"]}}, "unlabeled": []}
    later |= {"fitted": {"dataset": data.path}, "output": {"shuffle": False}}
    assert_same(whole_split(build(later, tmp_path / "out")), whole_split(data, "test"))
    other = write(tmp_path / "other.py", "def f(inputs):\n    return inputs\n")
    with pytest.raises(SpecError, match="has changed since"):
        build(later | {"preprocessing_fn": f"{other}:f"}, tmp_path / "other")


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("return {'x': inputs['prize']}", SpecError, r"user.py, line 3: `return .*KeyError: 'prize'.*receives 'price'"),
        ("return {'x': inputs['price'] + inputs['size']}", SpecError, r"user.py, line 3: .*TypeError"),
        ("return {", SpecError, r"user.py, line 3: .*SyntaxError"),
        ("return {'x': inputs['size'] > 0}", SpecError, r"user.py, f: .*invalid dtype"),
        ("return {'x': tf.strings.to_number(inputs['city'])}", DataError, r"user.py, line 3: .* convert string"),
        ("return {'x': inputs['price'] - tf.reduce_mean(inputs['price'])}", DataError, r"Skew in the feature 'x'"),
        ("return {'x': tf.sparse.from_dense(tf.one_hot(inputs['size'], 200))}", DataError, r"lose its values' pos"),
    ],
)
def test_a_mistake_in_it_is_explained(spec, tmp_path, body, error, message):
    path = write(tmp_path / "user.py", f"import tensorflow as tf\ndef f(inputs):\n    {body}\n")
    with pytest.raises(error, match=message):
        build(spec | {"preprocessing_fn": f"{path}:f"}, tmp_path / "out")
    assert not (tmp_path / "out/manifest.json").exists()


def test_analyzers_of_analyzers(spec, tmp_path):
    body = "{'x': tft.scale_to_0_1(tft.scale_to_z_score(tft.scale_to_0_1(inputs['price'])))}"
    path = write(tmp_path / "user.py", f"import tensorflow_transform as tft\ndef f(inputs):\n    return {body}\n")
    data = build(spec | {"preprocessing_fn": f"{path}:f", "output": {"shuffle": False}}, tmp_path / "out")
    prices = pd.Series(ROWS["train"]["price"])
    expected = (prices - prices.min()) / (prices.max() - prices.min())
    assert whole_split(data)["x"].numpy() == pytest.approx(expected.to_numpy(), abs=1e-5)


def test_a_wrong_name_is_explained(spec, tmp_path):
    with pytest.raises(SpecError, match=r"no function 'preprocess_fn'\. Did you mean 'preprocessing_fn'"):
        build(spec | {"preprocessing_fn": spec["preprocessing_fn"].replace("sing_fn", "s_fn")}, tmp_path / "out")
    with pytest.raises(SpecError, match=r"preprocessing_fn: Can't read .*nowhere\.py"):
        build(spec | {"preprocessing_fn": "nowhere.py:f"}, tmp_path / "out")
