import json
from collections import Counter

import numpy as np
import pytest

from featmill import DataError, SpecError
from tests.building import build, column, write
from tests.plain import one, run

SEEN = {"seen": {"type": "string", "shape": [None], "optional": True}}


def drawn(tokens, vocabulary=(), **options):
    """Each row's negatives, as tokens."""
    result = one("string", [{"vocabulary": dict(vocabulary)}, {"negatives": options}], tokens)
    listed = result.tokens()
    return [[listed[id] for id in ids] for ids in result.train["x"]]


@pytest.mark.parametrize("power", [0, 0.75, 1])
def test_a_token_is_drawn_by_its_count_to_the_power(power):
    counts = {"a": 8000, "b": 810, "c": 160, "d": 10}
    rows = drawn([token for token, count in counts.items() for _ in range(count)], count=2, power=power)[:8000]
    chances = np.array([810, 160, 10]) ** power / (np.array([810, 160, 10]) ** power).sum()
    first, second = (Counter(row[at] for row in rows) for at in (0, 1))
    # Without replacement: the second draw's chance, summed over what the first may have been.
    later = chances * ((chances / (1 - chances)).sum() - chances / (1 - chances))
    for found, expected in ((first, chances), (second, later)):
        np.testing.assert_allclose([found[token] / 8000 for token in "bcd"], expected, atol=0.02)
        assert "a" not in found


@pytest.mark.parametrize("vocabulary", [{"reserved": ["<pad>", "b"], "oov_buckets": 3}, {"unknown": "b"}])
def test_own_reserved_and_unknown_ids_are_never_drawn(vocabulary):
    rows = drawn(list("aaabbcd") * 30, vocabulary, count=2, power=10)
    for own, others in zip(list("aaabbcd") * 30, rows, strict=True):
        assert len(set(others)) == 2 and set(others) <= set("acd") - {own}


def test_excluded_tokens_are_never_drawn_and_all_others_are():
    random, tokens = np.random.default_rng(0), list("abcdefgh")
    own = random.choice(tokens, 500).tolist()
    seen = [
        random.choice([*tokens, "unseen"], size).tolist() if size < 4 else None for size in random.integers(0, 5, 500)
    ]
    steps = ["vocabulary", {"negatives": {"count": 4, "power": 1, "exclude": "seen"}}]
    cells = {"x": own, "seen": [row and json.dumps(row) for row in seen]}
    result = run({"x": {"type": "string", "steps": steps}} | SEEN, cells)
    rows = [{result.tokens()[id] for id in ids} for ids in result.train["x"]]
    assert len(rows) == 500 and set().union(*rows) == set(tokens)
    for others, token, excluded in zip(rows, own, seen, strict=True):
        assert len(others) == 4 and not others & {token, *(excluded or ())}


def test_a_list_bars_all_its_ids_and_a_missing_value_gets_none():
    steps = ["split", "vocabulary", {"negatives": 1}]
    result = one("string", steps, ["a b", "b c", None, "a c"], optional=True)
    assert [ids and result.tokens()[ids[0]] for ids in result.train["x"]] == ["c", "a", None, "b"]


def test_the_draws_from_two_vocabularies_are_independent():
    feature, tokens = {"type": "int", "steps": ["vocabulary", {"negatives": 1}]}, np.arange(1000) % 50
    drawn = run({"x": feature, "y": feature}, {"x": tokens, "y": tokens}).train
    assert np.mean(np.equal(drawn["x"], drawn["y"])) == pytest.approx(1 / 49, abs=0.015)


def test_text_is_not_excluded_from_a_vocabulary_of_integers():
    steps = ["vocabulary", {"negatives": {"count": 1, "exclude": "seen"}}]
    with pytest.raises(SpecError, match="tokens are int, but 'seen' is read as string"):
        run({"x": {"type": "int", "steps": steps}} | SEEN, {"x": [1], "seen": ['["02"]']})


def test_too_few_ids_fail_the_build_with_the_row():
    with pytest.raises(DataError, match=r"record 1.*too few other ids.*Lower its `count`"):
        drawn(["a", "b"], count=2)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([{"hash": 9}, {"negatives": 1}], "Put `vocabulary` right before it"),
        (["lower", "vocabulary", {"negatives": {"count": 1, "exclude": "seen"}}], "would not go through `lower`"),
    ],
)
def test_mistakes(steps, message):
    with pytest.raises(SpecError, match=message):
        run({"x": {"type": "string", "steps": steps}} | SEEN, {"x": ["a"], "seen": [None]})


def test_a_build_draws_alike_in_any_units_and_sees_no_giveaway(tmp_path):
    items = np.random.default_rng(0).integers(0, 12, 400)
    spec = {
        "input": {"files": write(tmp_path / "rows.csv", "item\n" + "".join(f"{item}\n" for item in items))},
        "features": {
            "item": {"type": "int", "steps": ["vocabulary"]},
            "others": {"from": "item", "type": "int", "steps": [{"vocabulary": {"name": "item"}}, {"negatives": 3}]},
        },
        "labels": ["item"],
        "output": {"serving": False},
    }
    whole, cut = build(spec, tmp_path / "whole"), build(spec, tmp_path / "cut", unit_bytes=200)
    assert column(whole, "others") == column(cut, "others")
    assert whole.manifest["features"]["others"]["shape"] == [3]
    assert not [warning for warning in whole.manifest["warnings"] if "gives away" in warning]
