"""The published tables build with their known counts, and TensorFlow reads them by `schema.pbtxt` alone."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.building import PENGUINS, SHARED, build, column, needs_shared, write


def parsed_by_the_schema(data, split):
    import tensorflow as tf
    from google.protobuf import text_format
    from tensorflow_metadata.proto.v0 import schema_pb2

    with open(f"{data.path}/schema.pbtxt") as file:
        schema = text_format.Parse(file.read(), schema_pb2.Schema())
    dtypes = {schema_pb2.INT: tf.int64, schema_pb2.FLOAT: tf.float32, schema_pb2.BYTES: tf.string}
    features = {
        one.name: tf.io.FixedLenFeature([], dtypes[one.type])
        if one.HasField("shape")
        else tf.io.VarLenFeature(dtypes[one.type])
        for one in schema.feature
    }
    shards = tf.data.TFRecordDataset(tf.io.gfile.glob(f"{data.path}/{split}/*"), "GZIP")
    parsed = tf.io.parse_example(next(iter(shards.batch(10**6))), features)
    values = {name: getattr(tensor, "values", tensor).numpy() for name, tensor in parsed.items()}
    for one in schema.feature:
        if one.HasField("int_domain"):
            assert one.int_domain.min <= values[one.name].min() <= values[one.name].max() <= one.int_domain.max
    return values


def test_penguins(tmp_path):
    data = build(PENGUINS, tmp_path)
    assert data.manifest["rows"] == {"read": 344, "accepted": 342, "rejected": 2, "filtered": 0}
    assert data.splits == {"train": 240, "val": 51, "test": 51}
    species = np.concatenate([parsed_by_the_schema(data, split)["species"] for split in data.splits])
    table = pd.read_csv(PENGUINS.with_suffix(".csv")).dropna(subset="bill_length_mm")
    assert np.bincount(species).tolist() == table["species"].value_counts().sort_index().tolist()


@needs_shared
def test_adult(tmp_path):
    data = build(SHARED / "specs/adult.yaml", tmp_path)
    train, val, test = (parsed_by_the_schema(data, split) for split in ("train", "val", "test"))
    assert [len(split["label"]) for split in (train, val, test)] == [29_561, 3_000, 16_281]
    assert (train["label"].sum() + val["label"].sum(), test["label"].sum()) == (7_841, 3_846)
    assert (train["age"].mean(), train["age"].std()) == pytest.approx((0, 1), abs=1e-5)


@needs_shared
def test_taxi(tmp_path):
    data = build(SHARED / "specs/taxi.yaml", tmp_path)
    splits = [parsed_by_the_schema(data, split) for split in data.splits]
    assert data.manifest["rows"] == {"read": 15_002, "accepted": 15_002, "rejected": 0, "filtered": 0}
    assert sum(len(split["fare"]) - len(split["dropoff_latitude"]) for split in splits) == 483
    assert [len(data.files(split)) for split in data.splits] == [4, 1, 1]


def by_tf_transform(table, folder):
    import apache_beam as beam
    import tensorflow as tf
    import tensorflow_transform as tft
    import tensorflow_transform.beam as tft_beam
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    def preprocessing_fn(row):
        return {
            "word": tft.compute_and_apply_vocabulary(row["word"], frequency_threshold=2, num_oov_buckets=5),
            "code": tft.compute_and_apply_vocabulary(row["code"], top_k=9, num_oov_buckets=3),
            "amount": tft.scale_to_z_score(row["amount"]),
            "id": row["id"],
        }

    types = {"word": tf.string, "code": tf.int64, "amount": tf.float32, "id": tf.int64}
    metadata = tft.DatasetMetadata.from_feature_spec({k: tf.io.FixedLenFeature([], v) for k, v in types.items()})
    with beam.Pipeline(FnApiRunner()) as pipeline, tft_beam.Context(f"{folder}/scratch"):
        rows = pipeline | beam.Create(table.to_dict("records"))
        (rows, _), _ = (rows, metadata) | tft_beam.AnalyzeAndTransformDataset(preprocessing_fn)
        lines = rows | beam.Map(lambda row: json.dumps(row, default=lambda value: value.item()))
        _ = lines | beam.io.WriteToText(f"{folder}/tft.json", shard_name_template="")
    return pd.read_json(folder / "tft.json", lines=True).sort_values("id")


def test_vocabularies_oov_ids_and_zscores_are_those_of_tf_transform(tmp_path):
    import tensorflow as tf

    rng = np.random.default_rng(0)
    words, codes = [f"wörd{n}" for n in rng.zipf(1.3, 500)], rng.integers(-20, 120, 500)
    table = pd.DataFrame({"id": range(500), "word": words, "code": codes, "amount": rng.normal(50, 9, 500).round(2)})
    source = write(tmp_path / "a.csv", table.to_csv(index=False))
    expected = by_tf_transform(pd.read_csv(source), tmp_path)

    features = {
        "word": {"type": "string", "steps": [{"vocabulary": {"min_count": 2, "oov_buckets": 5}}]},
        "code": {"type": "int", "steps": [{"vocabulary": {"top_k": 9, "oov_buckets": 3}}]},
        "amount": {"type": "float", "steps": ["zscore"]},
    }
    data = build(
        {"input": {"files": {"train": source}}, "features": features, "output": {"shuffle": False}}, tmp_path / "out"
    )
    assert column(data, "amount") == pytest.approx(expected["amount"].tolist(), abs=1e-5)
    for name in ("word", "code"):
        vocabulary = data.vocabulary(name)
        assert column(data, name) == expected[name].tolist()
        assert vocabulary.num_ids == expected[name].max() + 1
        assert vocabulary.counts == table[name].value_counts()[vocabulary.tokens].tolist()
        assert vocabulary.table().lookup(tf.constant(table[name].to_numpy())).numpy().tolist() == column(data, name)
