"""The public stages, chained by hand and each alone."""

import datetime
import json
import runpy
from collections import Counter

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from apache_beam.testing.util import assert_that, equal_to

import featmill
from featmill import SpecError
from featmill.pipelines import BuildDataset
from featmill.plan import content_order
from featmill.readers.batch_notes import with_numbers
from featmill.readers.given_rows import as_row_or_table
from featmill.summaries.sample import SAMPLE_SIZE
from featmill.transforms import (
    BuildVocabulary,
    EncodeFeatures,
    FitFeatures,
    ReadRecords,
    SplitRecords,
    ValidateRecords,
    WriteShards,
)
from tests.building import PENGUINS, build, command, records, write
from tests.in_pipelines.running import QUICK, counters, plain_pipeline

EXAMPLE = PENGUINS.parent.parent / "stages" / "chain.py"
FEATURES = {
    "id": {"type": "int"},
    "city": {"from": "home.city", "type": "string", "steps": ["vocabulary"]},
    "x": {"type": "float", "optional": True, "steps": ["zscore"]},
    "code": {"type": "int"},
    "spelled": {"from": "code", "type": "string", "steps": ["vocabulary", "one_hot"]},
    "twice": {"compute": "id * 2"},
    "born": {"type": "timestamp"},
    "pair": {"type": "float", "shape": [2]},
    "tags": {"type": "string", "shape": [None], "steps": [{"vocabulary": {"name": "tag"}}]},
}
# Its draws follow from each row's number among the rows of all splits.
DRAWN = {"drawn": {"from": "tags", "type": "string", "shape": [None], "steps": ["vocabulary", "subsample"]}}
RULES = {
    "sizes": ({}, {}),
    "stratify_by": ({"stratify_by": "kind"}, {"kind": "int"}),
    "group_by": ({"group_by": ["user", "code"]}, {"user": "string"}),
    "order_by": ({"order_by": "born"}, {}),
    "per": ({"order_by": "day", "per": "kind"}, {"day": "timestamp", "kind": "int"}),
    "cutoffs": ({"order_by": "day", "cutoffs": {"test": "2020-01-06"}}, {"day": "timestamp"}),
    "by_column": ({"by_column": "fold"}, {"fold": "string"}),
}


def row(id):
    return {
        "id": str(id),
        "home": {"city": f"c{id % 3}", "zip": id},
        "x": None if id % 7 == 0 else id % 10,
        "code": f"{id % 4:02}",
        "born": datetime.date(1950, 1, 1) + datetime.timedelta(id),
        "pair": [id, 0.1],
        "tags": [f"t{id % 5}"] * (id % 9),
        "kind": id % 3,
        "user": f"u{id % 40}",
        "day": f"2020-01-0{id % 7 + 1}",
        "fold": "train" if id % 4 else "test",
    }


ROWS = [*map(row, range(120)), *[row(5)] * 3, row(200) | {"id": "x"}]


def contents(data):
    return {
        split: Counter(json.dumps(r, default=repr, sort_keys=True) for r in records(data, split))
        for split in data.splits
    }


def chain(rows, features, split, output):
    """Returns the rejects."""
    validated = rows | ValidateRecords(features)
    splits = validated["records"] | beam.Map(lambda batch: batch) | SplitRecords(split, seed=3)
    fit = splits["train"] | FitFeatures(features, seed=3)
    encoded = {name: (batches | name >> EncodeFeatures(features, fit))["records"] for name, batches in splits.items()}
    _ = encoded | WriteShards(output, fitted=fit)
    return validated["rejects"]


def built(rows, features, rule, output):
    split, types = RULES[rule]
    spec = {"features": features, "split": split, "input": {"types": types}, "rejects": {"max_fraction": 0.1}}
    _ = rows | BuildDataset(spec | {"seed": 3, "output": QUICK}, output)


def test_the_chain_gives_the_records_of_a_build_and_leaves_nothing_behind(tmp_path):
    pipeline = plain_pipeline(direct_num_workers=2, temp_location=str(tmp_path / "temp"))
    rows = pipeline | beam.Create(ROWS)
    rejects = chain(rows, FEATURES | DRAWN, RULES["stratify_by"][0], tmp_path / "chained")
    built(rows, FEATURES | DRAWN, "stratify_by", tmp_path / "built")
    assert_that(rejects | beam.Map(lambda reject: (reject["feature"], reject["value"])), equal_to([("id", "x")]))
    result = pipeline.run()

    chained, expected = featmill.open(tmp_path / "chained"), featmill.open(tmp_path / "built")
    assert contents(chained) == contents(expected)
    for section in ("features", "fitted"):
        assert chained.manifest[section] == expected.manifest[section]
    assert list((tmp_path / "temp").iterdir()) == []
    assert not list((tmp_path / "chained").glob(".featmill*/"))
    assert counters(result, "ValidateRecords") == {"rows_read": 124, "rows_rejected": 1}
    assert counters(result, "train")["rows_encoded"] == chained.splits["train"]


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule != "stratify_by"])
def test_each_rule_splits_as_in_a_build(tmp_path, rule):
    pipeline = plain_pipeline()
    rows = pipeline | beam.Create(pa.Table.from_pylist(ROWS).to_batches(50))
    built(rows, FEATURES, rule, tmp_path / "built")
    splits = (rows | ValidateRecords(FEATURES))["records"] | SplitRecords(RULES[rule][0], seed=3)
    for name, batches in splits.items():
        _ = batches | name >> beam.Map(_append_ids, tmp_path / f"{name}.ids")
    pipeline.run()

    data = featmill.open(tmp_path / "built")
    found = {path.stem: sorted(map(int, path.read_text().split())) for path in tmp_path.glob("*.ids")}
    assert found == {split: sorted(record["id"][0] for record in records(data, split)) for split in data.splits}


def test_quantiles_of_a_sample_are_those_of_a_build(tmp_path):
    features = {"x": {"type": "float", "steps": [{"bucketize": {"buckets": 7}}]}}
    with plain_pipeline() as pipeline:
        rows = pipeline | beam.Create([pa.record_batch({"x": np.random.default_rng(0).normal(size=2 * SAMPLE_SIZE)})])
        _ = rows | BuildDataset({"features": features, "output": QUICK}, tmp_path / "built")
        fit = (rows | SplitRecords())["train"] | FitFeatures(features)
        _ = fit | beam.Map(lambda fit: write(tmp_path / "fitted.json", json.dumps(fit.fitted)))
    assert json.loads((tmp_path / "fitted.json").read_text()) == featmill.open(tmp_path / "built").manifest["fitted"]


def _append_ids(batch, path):
    with open(path, "a") as file:
        print(*batch["id"].to_pylist(), file=file)


def test_the_example_writes_a_data_set_that_verifies_serves_and_is_fitted_to(tmp_path, capsys):
    example = runpy.run_path(str(EXAMPLE))
    example["main"](str(tmp_path / "out"))
    assert capsys.readouterr().out.count("Rejected: body_mass_g is missing") == 2
    data = featmill.open(tmp_path / "out")
    assert data.splits == {"train": 274, "val": 34, "test": 34}
    assert command("verify", tmp_path / "out").exit_code == 0
    assert next(iter(featmill.load(tmp_path / "out", "val", batch_size=5)))["species"].shape == (5,)

    raw = {"species": "Gentoo", "island": "Dream", "body_mass_g": 4000.0, "stoutness": 20.0}
    served = {name: values.numpy().tolist() for name, values in data.serving_fn()([raw]).items()}
    assert served["island"] == [data.vocabulary("island").tokens.index("Dream")]
    path = write(tmp_path / "new.jsonl", json.dumps(raw))
    spec = {"input": {"files": {"new": str(path)}}, "features": example["FEATURES"], "output": QUICK}
    assert records(build(spec | {"fitted": {"dataset": str(tmp_path / "out")}}, tmp_path / "new"), "new") == [served]

    with plain_pipeline() as pipeline:
        encode = EncodeFeatures(example["FEATURES"], tmp_path / "out")
        encoded = pipeline | beam.Create([raw, raw | {"species": "Emperor"}]) | encode
        _ = encoded["records"] | WriteShards(tmp_path / "again", fitted=tmp_path / "out", split="new")
        assert_that(encoded["rejects"] | beam.Map(lambda reject: reject["value"]), equal_to(["Emperor"]))
    again = featmill.open(tmp_path / "again")
    assert records(again, "new") == [served]
    assert again.serving_fn()([raw])["island"].numpy().tolist() == served["island"]


def test_a_split_straight_after_reading_is_that_of_a_build(tmp_path):
    path = write(tmp_path / "in.csv", "id,t\n" + "".join(f"{id},19{id + 10}-01-01\n" for id in range(60)))
    columns = {"id": {"type": "int"}, "t": {"type": "timestamp"}}
    with plain_pipeline() as pipeline:
        rows = pipeline | ReadRecords(path, columns)
        _ = rows | BuildDataset({"features": columns, "output": QUICK}, tmp_path / "built")
        _ = (rows | SplitRecords())["val"] | beam.Map(_append_ids, tmp_path / "val.ids")
    expected = sorted(record["id"][0] for record in records(featmill.open(tmp_path / "built"), "val"))
    assert sorted(map(int, (tmp_path / "val.ids").read_text().split())) == expected


def test_a_row_that_the_rule_cant_place_is_a_reject_or_fails_the_job():
    rows, rule = [{"n": 1, "fold": "train"}, {"n": 2}], {"by_column": "fold", "names": ["train"]}
    with plain_pipeline() as pipeline:
        splits = pipeline | beam.Create(rows) | SplitRecords(rule, with_rejects=True)
        assert_that(splits["train"] | beam.FlatMap(pa.RecordBatch.to_pylist), equal_to(rows[:1]))
        reasons = splits["rejects"] | beam.Map(lambda reject: (reject["feature"], json.loads(reject["raw"])["n"]))
        assert_that(reasons, equal_to([("fold", 2)]), label="rejects")
    pipeline = plain_pipeline()
    _ = pipeline | beam.Create(rows) | SplitRecords(rule)
    with pytest.raises(Exception, match=r"'fold': missing.*with_rejects=True"):
        pipeline.run()


def test_a_vocabulary_of_strings_or_of_a_column(tmp_path):
    words, numbers = str(tmp_path / "words.txt"), tmp_path / "deeper" / "numbers.txt"
    with plain_pipeline() as pipeline:
        path = pipeline | beam.Create(list("aaabbccd")) | BuildVocabulary(None, words, min_count=2, reserved=["<pad>"])
        assert_that(path, equal_to([words]))
        batches = pipeline | "Batches" >> beam.Create([pa.record_batch({"n": [[7, 7, 10], None, [9]]})])
        _ = batches | "Numbers" >> BuildVocabulary("n", numbers, oov_buckets=3)

    vocabulary = featmill.Vocabulary(words)
    assert (vocabulary.tokens, vocabulary.counts, vocabulary.num_ids) == (["<pad>", "a", "c", "b"], [0, 3, 2, 2], 5)
    whole_line, line_number = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER
    table = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(words, tf.string, whole_line, tf.int64, line_number), -1
    )
    assert table.lookup(tf.constant(["b", "d"])).numpy().tolist() == [3, -1]
    assert (featmill.Vocabulary(numbers).tokens, featmill.Vocabulary(numbers).num_ids) == ([7, 9, 10], 6)
    numbers.write_text("edited\n")
    assert featmill.Vocabulary(numbers).tokens == ["edited"]


def test_mistakes_show_while_the_pipeline_is_made(tmp_path):
    features = {"n": {"type": "float", "steps": ["zscore"]}}
    rows = plain_pipeline() | beam.Create([{"n": 1}])
    validated, fit = rows | ValidateRecords(features), rows | FitFeatures(features)
    mistakes = {
        "Pick it from the dict": lambda: validated | "Dict" >> FitFeatures(features),
        "`minmax` here, but was `zscore`": lambda: EncodeFeatures({"n": {"type": "float", "steps": ["minmax"]}}, fit),
        "doesn't come from FitFeatures": lambda: EncodeFeatures(features, rows),
        "There is no data set": lambda: EncodeFeatures(features, tmp_path),
        "`rejects` as a split": lambda: {"rejects": validated["records"]} | WriteShards(tmp_path, fitted=fit),
        "needs a `pyarrow.Schema`": lambda: WriteShards(tmp_path),
        "rows have no order": lambda: SplitRecords({"in_order": True}),
        "the type of 'm' can't be inferred.*options=": lambda: ValidateRecords({"n": {"compute": "m + 1"}}),
        "Did you mean 'top_k'": lambda: BuildVocabulary("n", tmp_path / "v", topk=3),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(SpecError, match=message):
            mistake()
    options = beam.options.pipeline_options.PipelineOptions([], flink_master="localhost:1")
    with pytest.raises(SpecError, match="--temp_location"):
        _ = beam.Pipeline("FlinkRunner", options) | beam.Create([{"n": 1}]) | SplitRecords()


def test_rows_that_differ_only_in_columns_that_nothing_reads_stay_apart():
    rows = pa.record_batch({"read": [1, 1, 1], "unread": [{"day": datetime.date(2020, 1, day)} for day in (1, 2, 1)]})
    hashed = content_order.hashed_apart({"unread": rows["unread"]}, {"read": rows["read"]}, rows.to_struct_array())
    ((_, columns),) = content_order.with_copies(content_order.merged([hashed]), 1 << 20)
    assert sorted(value["day"].day for value in columns["unread"].to_pylist()) == [1, 1, 2]


def test_row_numbers_are_dropped_once_rows_have_come_or_gone():
    batch = with_numbers(pa.record_batch({"n": [1, 2, 3]}), np.array([7, 8, 9]))
    assert as_row_or_table(batch).column(1).to_pylist() == [7, 8, 9]
    assert as_row_or_table(batch[1:]).column_names == ["n"]
