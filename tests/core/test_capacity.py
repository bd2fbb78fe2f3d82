"""A vocabulary whose `num_ids` never changes."""

import farmhash
import pytest

from featmill import DataError, SpecError
from tests.building import AS_GIVEN, build, column, records, write
from tests.plain import one, run


def day(folder, words, after=None, **output):
    vocabulary = {"vocabulary": {"name": "word", "capacity": 6, "oov_buckets": 2}}
    features = {
        "word": {"type": "string", "steps": [vocabulary]},
        "hot": {"from": "word", "type": "string", "steps": [{"vocabulary": {"name": "word", "fit": False}}, "one_hot"]},
    }
    spec = AS_GIVEN | {"input": {"files": write(folder / "in.csv", "\n".join(["word", *words]))}, "features": features}
    spec["output"] = spec["output"] | output
    return build(spec | ({"fitted": {"dataset": after.path, "extend": True}} if after else {}), folder / "out")


def oov(token):
    return 2 + farmhash.fingerprint64(token) % 2


def test_extend_fills_it_and_changes_no_id_and_no_shape(tmp_path):
    first = day(tmp_path / "1", "aab")
    second = day(tmp_path / "2", "ccb", first)
    third = day(tmp_path / "3", "eeeddfac", second, serving=True)
    days = [first, second, third]
    assert [data.vocabulary("word").num_ids for data in days] == [6, 6, 6]
    assert first.manifest["features"] == third.manifest["features"]
    assert first.schema == third.schema
    assert records(first)[2]["hot"] == records(second)[2]["hot"] == [0, 1, 0, 0, 0, 0]

    ids = [5, 5, 5, oov("d"), oov("d"), oov("f"), 0, 4]
    assert column(third, "word") == ids
    assert third.vocabulary("word").tokens == ["a", "b", None, None, "c", "e"]
    assert third.serving_fn()({"word": list("eeeddfac")})["word"].numpy().tolist() == ids

    full = [[warning for warning in data.manifest["warnings"] if "is full" in str(warning)] for data in days]
    assert [len(warnings) for warnings in full] == [0, 0, 1]
    assert "2 tokens, 37.50% of its values" in str(full[2])


def test_a_first_build_keeps_the_commonest_tokens_that_fit():
    result = one("string", [{"vocabulary": {"capacity": 4, "reserved": ["<pad>"]}}], list("cbbaaa"))
    assert (result.tokens(), result.train["x"]) == (["<pad>", "a", "b"], [3, 2, 2, 1, 1, 1])
    assert "1 token, 16.67%" in str(result.fits["vocabulary.x"].warnings)


def test_with_unknown_the_tokens_take_every_id():
    result = one("string", [{"vocabulary": {"capacity": 3, "unknown": "?"}}], list("cbbaaa"))
    assert (result.tokens(), result.train["x"]) == (["?", "a", "b"], [0, 2, 2, 1, 1, 1])


def test_it_must_leave_room_for_tokens():
    with pytest.raises(SpecError, match="`capacity` is 3, but reserved tokens and OOV buckets take 3 ids"):
        one("string", [{"vocabulary": {"capacity": 3, "oov_buckets": 2, "reserved": ["<pad>"]}}], ["a"])
    sharing = {"x": {"capacity": 3}, "y": {"oov_buckets": 5}}
    features = {
        name: {"from": "x", "type": "string", "steps": [{"vocabulary": {"name": "v", **options}}]}
        for name, options in sharing.items()
    }
    with pytest.raises(SpecError, match="`capacity` is 3, but reserved tokens and OOV buckets take 5 ids"):
        run(features, {"x": ["a"]})


def test_a_file_is_never_truncated(tmp_path):
    with pytest.raises(DataError, match="needs 4 ids, but `capacity` is 3"):
        one("string", [{"vocabulary": {"capacity": 3, "file": write(tmp_path / "v.txt", "a\nb\nc\n")}}], ["a"])
