import math
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from featmill.steps import skip_grams
from featmill.values.hashing import mix
from tests.building import build, records, shard_hashes, write
from tests.plain import one


def pairs(step, rows):
    lists, tickets = pa.array(rows), mix(np.arange(len(rows)))
    batches = list(step.records(lists, tickets))
    found = [
        pair
        for at, (token, context) in batches
        for pair in zip(at, token.to_pylist(), context.to_pylist(), strict=True)
    ]
    assert step.count(lists, tickets).tolist() == [sum(row == at for at, _, _ in found) for row in range(len(rows))]
    return found, max(len(at) for at, _ in batches)


def test_skip_grams_pair_each_token_with_its_neighbours_in_bounded_batches(monkeypatch):
    monkeypatch.setattr(skip_grams, "_RECORDS_IN_BATCH", 10)
    rows = [[1, 2, 3], [], None, [4], list(range(10, 60))]
    found, largest = pairs(skip_grams.SkipGrams(min_skips=2, max_skips=2), rows)
    assert found == [(at, a, b) for at, row in enumerate(rows) for a in row or [] for b in row if 0 < abs(a - b) <= 2]
    assert largest <= 10 + 4


def test_reaches_are_drawn_evenly():
    found, _ = pairs(skip_grams.SkipGrams(min_skips=1, max_skips=4), [list(range(8000))])
    distances = Counter(context - token for _, token, context in found)
    assert [distances[distance] / 8000 for distance in range(1, 6)] == pytest.approx([1, 0.75, 0.5, 0.25, 0], abs=0.02)


def test_subsample_keeps_tokens_at_the_formulas_rate():
    row = " ".join(["the"] * 80 + ["of"] * 19 + ["cat"])
    result = one("string", ["split", {"subsample": {"min_count": 2, "threshold": 0.02}}], [row] * 400 + ["once"])
    kept = Counter(token for tokens in result.train["x"] for token in tokens)
    for token, count in (("the", 32_000), ("of", 7_600)):
        share = count / 40_001
        assert kept[token] / count == pytest.approx((math.sqrt(share / 0.02) + 1) * 0.02 / share, abs=0.015)
    assert (kept["cat"], kept["once"]) == (400, 0)


def test_subsample_by_a_file_of_counts(tmp_path):
    step = {"subsample": {"file": write(tmp_path / "counts.txt", "a\t9\nb\t1\n"), "min_count": 2, "threshold": 0}}
    assert one("string", ["split", step], ["a b c a"]).train["x"] == [["a", "a"]]


def test_a_build_writes_a_record_for_each_pair_and_repeats(tmp_path):
    file = write(tmp_path / "a.csv", "id,text\n" + "".join(f"{id},w{id} the x{id % 5} the end\n" for id in range(200)))
    steps = ["split", {"subsample": {"threshold": 0.05}}, "vocabulary", {"skip_grams": {"max_skips": 3}}]
    spec = {"input": {"files": file}, "features": {"id": {"type": "int"}, "text": {"type": "string", "steps": steps}}}
    data = build(spec, tmp_path / "out")
    train, tokens = records(data), data.vocabulary("text").tokens
    assert (data.manifest["splits"]["train"]["rows"], data.splits["train"]) == (160, len(train))
    assert len(train) > 500
    for record in train:
        (id,) = record["id"]
        assert {tokens[record[name][0]] for name in ("text/token", "text/context")} <= {
            f"w{id}",
            "the",
            f"x{id % 5}",
            "end",
        }
    assert shard_hashes(build(spec, tmp_path / "again", workers=2, unit_bytes=900)) == shard_hashes(data)
