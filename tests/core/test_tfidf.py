import math

import numpy as np
import pandas as pd
import pytest

from featmill import SpecError
from tests.building import build, command, records, write
from tests.plain import one

STEPS = ["split", "vocabulary", "tfidf"]


def weights_by_token(result, rows):
    tokens = [*result.tokens(), "<oov>"]
    pairs = zip(rows["x/ids"], rows["x/weights"], strict=True)
    return [
        ids if ids is None else {tokens[id]: weight for id, weight in zip(ids, weights, strict=True)}
        for ids, weights in pairs
    ]


@pytest.mark.parametrize("batches", [1, 3])
def test_only_the_lists_of_train_count(batches):
    result = one("string", STEPS, ["a a b", "a", None, " "], ["b c c c"], batches, optional=True)
    of_a, of_b, of_unseen = (1 + math.log(4 / (1 + lists)) for lists in (2, 1, 0))
    train = weights_by_token(result, result.train)
    assert train == [pytest.approx({"a": of_a * 2 / 3, "b": of_b / 3}), pytest.approx({"a": of_a}), None, {}]
    assert weights_by_token(result, result.other) == [pytest.approx({"b": of_b / 4, "<oov>": of_unseen * 3 / 4})]


def test_a_token_with_no_id_is_left_out_but_counts_in_the_length():
    result = one("string", ["split", {"vocabulary": {"oov_buckets": 0}}, "tfidf"], ["a"], ["a new"])
    assert result.other == {"x/ids": [[0]], "x/weights": [[0.5]]}


@pytest.mark.parametrize(
    ("steps", "message"),
    [(["vocabulary", "tfidf"], "takes a list of ids"), ([*STEPS, {"truncate": 3}], "must be the last step")],
)
def test_mistakes(steps, message):
    with pytest.raises(SpecError, match=message):
        one("string", steps, ["a"])


MODULE = """
import tensorflow_transform as tft

def preprocessing_fn(inputs):
    ids, weights = tft.tfidf(inputs["words"], 31)
    return {"their_ids": ids, "their_weights": weights, "ids": inputs["text/ids"], "weights": inputs["text/weights"]}
"""


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    random = np.random.default_rng(0)
    rows = [" ".join(f"w{word}" for word in random.zipf(1.3, size) % 60) for size in random.integers(1, 12, 200)]
    file = write(tmp_path_factory.mktemp("texts") / "rows.csv", "\n".join(["text", *rows]))
    steps = ["split", {"vocabulary": {"top_k": 30}}, "tfidf"]
    return {"input": {"files": file}, "features": {"text": {"type": "string", "steps": steps}}}


def test_it_equals_tf_transform(texts, tmp_path):
    words = {"from": "text", "type": "string", "steps": ["split", {"vocabulary": {"name": "text", "fit": False}}]}
    function = write(tmp_path / "module.py", MODULE) + ":preprocessing_fn"
    spec = texts | {"features": texts["features"] | {"words": words}, "preprocessing_fn": function}
    data = build(spec, tmp_path / "out", unit_bytes=1000)
    for record in records(data) + records(data, "test"):
        assert record["ids"] == record["their_ids"]
        assert record["weights"] == pytest.approx(record["their_weights"], rel=1e-5)


def test_it_is_served_reported_and_fitted_once(texts, tmp_path):
    whole = texts | {"split": {"sizes": {"train": 1.0}}, "output": {"shuffle": False, "serving": True, "report": True}}
    data = build(whole, tmp_path / "out")
    assert command("verify", data.path).exit_code == 0
    assert "text/weights" in (tmp_path / "out" / "report.html").read_text()
    served = data.serving_fn(nested=True)(pd.read_csv(texts["input"]["files"]))["text"]
    assert served["ids"].to_list() == [record["text/ids"] for record in records(data)]
    again = build(whole | {"fitted": {"dataset": data.path}, "output": {"shuffle": False}}, tmp_path / "again")
    assert records(again) == records(data)
