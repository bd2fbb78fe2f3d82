import gzip

import farmhash
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featmill import DataError, SpecError
from featmill.values.hashing import hash_tokens, mix
from featmill.vocabulary import index, storage
from tests.building import write
from tests.plain import one, run

LETTERS = list("aaaabbbccde")


@pytest.mark.parametrize(
    ("options", "tokens", "unseen"),
    [
        ({}, list("abced"), 5),
        ({"min_count": 2}, list("abc"), 3),
        ({"top_k": 2, "reserved": ["<s>", "a"]}, ["<s>", "a", "b", "c"], 4),
        ({"coverage": 0.63}, list("ab"), 2),
        ({"coverage": 0.64}, list("abc"), 3),
        ({"oov_buckets": 0}, list("abced"), -1),
        ({"oov_buckets": 7}, list("abced"), 5 + farmhash.fingerprint64("z") % 7),
        ({"reserved": ["pad"], "unknown": "?", "top_k": 1}, ["pad", "?", "a"], 1),
    ],
)
def test_vocabulary_options(options, tokens, unseen):
    result = one("string", [{"vocabulary": options}], LETTERS, other=["z", *tokens], batches=3)
    assert result.tokens() == tokens
    assert result.other["x"] == [unseen, *range(len(tokens))]


def test_tied_integers_are_ordered_by_their_text():
    assert one("int", ["vocabulary"], [10, 9, -1, 100]).tokens() == [9, 100, 10, -1]


def test_awkward_tokens_each_have_an_id_and_a_line():
    tokens = ["", "a\nb", "\r", " a", "a"]
    result = one("string", ["vocabulary"], tokens)
    assert sorted(result.train["x"]) == [0, 1, 2, 3, 4]
    lines = b"".join(storage.text_lines(result.fits["vocabulary.x"].vocabulary)).splitlines()
    assert len(set(lines)) == len(lines) == 5
    assert [lines[id] for id in result.train["x"][3:]] == [b" a", b"a"]


def test_a_column_with_no_token_gives_an_empty_vocabulary_and_a_warning():
    result = one("string", ["vocabulary"], [None, None], other=["a"], optional=True)
    assert (result.tokens(), result.other["x"]) == ([], [0])
    assert "'x'" in result.fits["vocabulary.x"].warnings[0]


def test_token_oov_and_missing_counts_add_up():
    fit = one("string", [{"vocabulary": {"top_k": 1}}], ["a", "a", "b", None], optional=True).fits["vocabulary.x"]
    assert fit.values == {"token_count": 2, "oov_count": 1, "missing_count": 1}


def test_features_share_a_vocabulary_and_its_options():
    def feature(**options):
        return {"type": "string", "steps": [{"vocabulary": {"name": "v", **options}}]}

    columns = {"p": list("aab"), "q": list("bbc"), "r": list("ccc")}
    result = run({"p": feature(), "q": feature(min_count=2), "r": feature(fit=False)}, columns)
    assert (result.tokens("v"), result.train["r"]) == (["b", "a"], [2, 2, 2])
    with pytest.raises(SpecError, match="`top_k` 1 elsewhere, but 2 here"):
        run({"p": feature(top_k=1), "q": feature(top_k=2)}, columns)
    with pytest.raises(SpecError, match="no feature fits"):
        run({"p": feature(fit=False)}, columns)


def test_a_supplied_file_keeps_its_order_and_counts(tmp_path):
    file = write(tmp_path / "v.txt.gz", gzip.compress(b"z\t5\r\n<unk>\t0\r\na\t2\r\n"))
    result = one("string", [{"vocabulary": {"file": file, "unknown": "<unk>"}}], ["a", "q", "z"])
    assert result.train["x"] == [2, 1, 0]
    assert result.fits["vocabulary.x"].vocabulary.counts.tolist() == [5, 0, 2]


def test_a_supplied_file_may_not_list_a_token_twice(tmp_path):
    with pytest.raises(DataError, match="lines 1 and 3: the token 'a' is listed twice"):
        one("string", [{"vocabulary": {"file": write(tmp_path / "v.txt", "a\nb\na\n")}}], ["a"])


def test_the_index_is_built_once_for_many_batches(monkeypatch):
    vocabulary = one("string", ["vocabulary"], LETTERS).fits["vocabulary.x"].vocabulary
    monkeypatch.setattr(index.TokenIndex, "__init__", lambda *_: pytest.fail("the index was built again"))
    assert [vocabulary.ids(pa.array(["b"]))[0].as_py() for _ in range(3)] == [1, 1, 1]


@pytest.mark.parametrize("colliding", [False, True])
@given(known=st.lists(st.binary(max_size=80), unique=True), asked=st.lists(st.binary(max_size=3)))
def test_the_index_agrees_with_a_dict(colliding, known, asked):
    with pytest.MonkeyPatch.context() as patch:
        if colliding:
            patch.setattr(index, "hash_tokens", lambda tokens: ~(hash_tokens(tokens) % np.uint64(3)))
        found = index.TokenIndex.of(pa.array(known, pa.binary())).find(pa.array(asked + known, pa.binary()))
    positions = {token: position for position, token in enumerate(known)}
    assert found.tolist() == [positions.get(token, -1) for token in asked + known]


def test_mix_is_splitmix64():
    # The generator's published first output for the seed 0.
    assert mix(np.array([0x9E3779B97F4A7C15], np.uint64)).tolist() == [0xE220A8397B1DCDAF]


def test_no_name_takes_a_vocabulary_out_of_its_folder_or_onto_another():
    stems = [storage.file_stem(name) for name in ("../x", "a/b", "a%2Fb", "größe", "x" * 300, "x" * 301)]
    assert stems[:4] == ["..%2Fx", "a%2Fb", "a%252Fb", "größe"]
    assert stems[4] != stems[5]
    assert len(stems[4]) < 200


def test_labels():
    learned = one("int", ["label"], [10, 9, 10])
    assert (learned.train["x"], learned.kind().classes) == ([1, 0, 1], (9, 10))
    listed = one("string", [{"label": {"classes": ["y", "n"]}}], ["n", "maybe", "y"])
    assert (listed.train["x"], listed.reasons()) == ([1, 0], {2: "not a known class"})
    assert one("string", [{"label": {"map": {"a": 1, "b": 0, "c": 1}}}], list("abc")).train["x"] == [1, 0, 1]
    with pytest.raises(DataError, match=r"record 1, feature 'x': 'new'.*classes"):
        one("string", ["label"], ["old"], other=["new"])


def test_lookup():
    assert one("string", [{"lookup": {"map": {"s": 1, "m": 2.5}, "default": 0}}], list("smx")).train["x"] == [1, 2.5, 0]
    strict = one("int", [{"lookup": {"map": {1: "one"}}}, "vocabulary"], [1, None, 2], optional=True)
    assert (strict.train["x"], strict.tokens(), list(strict.reasons())) == ([0, None], ["one"], [3])


def test_one_hot():
    result = one(
        "string", [{"vocabulary": {"oov_buckets": 0}}, "one_hot"], list("aab"), ["b", "?", None], optional=True
    )
    assert result.other["x"] == [[0, 1], [0, 0], None]


def test_hash_and_cross_are_tensorflows():
    import tensorflow as tf

    words, numbers = ["", "a", "größe" * 20], [-5, 0, 2**62]
    features = {
        "word": {"type": "string", "steps": [{"hash": 1000}]},
        "number": {"type": "int", "steps": [{"hash": 1000}]},
        "both": {"from": "word", "type": "string", "steps": [{"cross": {"with": ["number"], "buckets": 10**9}}]},
    }
    result = run(features, {"word": words, "number": numbers}).train
    assert result["word"] == tf.strings.to_hash_bucket_fast(words, 1000).numpy().tolist()
    assert result["number"] == tf.strings.to_hash_bucket_fast(list(map(str, numbers)), 1000).numpy().tolist()
    columns = [tf.constant(words)[:, None], tf.constant(numbers, tf.int64)[:, None]]
    assert result["both"] == tf.sparse.cross_hashed(columns, 10**9).values.numpy().tolist()


def test_a_cross_with_a_missing_column_is_missing():
    feature = {"type": "int", "steps": [{"cross": {"with": "y", "buckets": 1}}]}
    columns, types = {"x": [1, 2], "y": ["a", None]}, {"types": {"y": "string"}}
    assert run({"x": feature}, columns, input=types).reasons() == {2: "missing"}
    assert run({"x": feature | {"optional": True}}, columns, input=types).train["x"] == [0, None]


@pytest.mark.parametrize(
    ("type", "check", "good", "bad"),
    [
        ("int", {"min": 0.5, "max": 3}, [1, 3], [0, 4]),
        ("float", {"min": -1}, [-1], [-1.01]),
        ("float", {"one_of": [0]}, ["0", "-0.0"], [1]),
        ("int", {"one_of": [0, "1"]}, [0, "1.0"], [2]),
        ("string", {"one_of": [1, "no"]}, ["1", "no"], ["01"]),
        ("string", {"pattern": "a|b+"}, ["a", "bb"], ["ab", "a\n"]),
        ("string", {"min_length": 1, "max_length": 2}, ["éé"], ["", "abc"]),
        ("bytes", {"max_length": 2}, ["é"], ["éé"]),
        ("bool", {}, ["TRUE", "no", 1], ["2"]),
    ],
)
def test_checks(type, check, good, bad):
    result = one(type, [], [*good, None, *bad], check=check, optional=True)
    assert list(result.reasons()) == [len(good) + 2 + place for place in range(len(bad))]
