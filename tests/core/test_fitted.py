"""New data with old ids."""

from pathlib import Path

import farmhash
import pytest

from featmill import SpecError
from tests.building import build, column, records, write

FEATURES = {
    "word": {"type": "string", "steps": [{"vocabulary": {"oov_buckets": 2, "min_count": 2}}]},
    "size": {"type": "float", "steps": ["minmax"]},
    "kind": {"type": "string", "steps": ["label"]},
}


def spec_for(folder, words, split="train", **sections):
    file = write(
        folder / "in.csv",
        "word,size,kind\n" + "".join(f"{word},{at},{'pq'[at % 2]}\n" for at, word in enumerate(words)),
    )
    return {
        "input": {"files": {split: file}},
        "features": FEATURES,
        "labels": ["kind"],
        "output": {"shuffle": False},
    } | sections


def oov(token):
    return 2 + farmhash.fingerprint64(token) % 2


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    return build(spec_for(folder, "aaabb"), folder / "out")


def test_fitted_fits_nothing_and_needs_neither_train_nor_labels(first, tmp_path):
    spec = spec_for(tmp_path, "", split="new", fitted={"dataset": first.path}, unlabeled=["new"])
    write(tmp_path / "in.csv", "word,size\nb,8\nz,2\nz,2\n")
    data = build(spec, tmp_path / "out")
    assert records(data, "new") == [{"word": [1], "size": [2]}, *[{"word": [oov("z")], "size": [0.5]}] * 2]
    assert data.manifest["fitted"] == first.manifest["fitted"]


def test_extend_adds_tokens_and_moves_no_id(first, tmp_path):
    import tensorflow as tf

    second = build(spec_for(tmp_path, "cccaz", fitted={"dataset": first.path, "extend": True}), tmp_path / "second")
    assert column(second, "word") == [4, 4, 4, 0, oov("z")]
    vocabulary = second.vocabulary("word")
    assert (vocabulary.tokens, vocabulary.counts, vocabulary.num_ids) == (
        ["a", "b", None, None, "c"],
        [1, 0, 0, 0, 3],
        5,
    )
    assert Path(second.path, "vocab/word.txt").read_text().splitlines()[4] == "c"

    third = build(spec_for(tmp_path, "ddcbz", fitted={"dataset": second.path, "extend": True}), tmp_path / "third")
    assert column(third, "word") == [5, 5, 4, 1, oov("z")]
    assert third.vocabulary("word").table().lookup(tf.constant(list("ddcbz"))).numpy().tolist() == column(third, "word")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"size": {"type": "float", "steps": ["log1p", "minmax"]}},
            r"size.steps\[0\]: step 1 is `log1p` here, but was `minmax`",
        ),
        ({"size": {"type": "float"}}, "step 1 is absent here"),
        ({"size": {"type": "int", "steps": ["minmax"]}}, "this is int, but it was float"),
        ({"word": {"type": "string", "steps": ["vocabulary"]}}, "`min_count` 1 here, but had 2"),
        ({"more": {"from": "size", "type": "float", "steps": ["zscore"]}}, "no `zscore` fitted for 'more'"),
    ],
)
def test_other_steps_are_refused_with_their_place(first, tmp_path, change, message):
    with pytest.raises(SpecError, match=message):
        build(spec_for(tmp_path, "a", fitted={"dataset": first.path}, features=FEATURES | change), tmp_path / "out")


def test_a_rule_that_moves_rows_draws_a_warning(first, tmp_path):
    spec = spec_for(tmp_path, "ab" * 10, fitted={"dataset": first.path})
    data = build(spec | {"split": {}}, tmp_path / "out")
    assert any("group_by" in warning for warning in data.manifest["warnings"])
