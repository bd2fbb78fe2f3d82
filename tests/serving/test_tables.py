"""The lookup tables of `Dataset.vocabulary`."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from featmill import Vocabulary
from featmill.serving.assets import asset_table, write_asset
from featmill.vocabulary.tables import ids_by, text_keys
from featmill.vocabulary.tokens import TokenIds
from tests.serving.comparing import listed, whole_split
from tests.serving.conftest import TOKENS


def bucket(token, count):
    return int(tf.strings.to_hash_bucket_fast(str(token), count))


def token_ids(tokens, oov_start, buckets, unknown=None):
    type = "int" if tokens and isinstance(tokens[0], int) else "string"
    array = pa.array(tokens, pa.int64() if type == "int" else pa.string())
    return TokenIds("v", type, array, np.arange(len(tokens)) + 10, oov_start, buckets, unknown)


CASES = {
    "buckets": (token_ids(["b", "", "a\n"], 3, 5), ["a\n", "", "b", "c"], [2, 1, 0, 3 + bucket("c", 5)]),
    "integers": (token_ids([7, 2**53 + 1], 2, 9), [2**53 + 1, 7, -4], [1, 0, 2 + bucket(-4, 9)]),
    "one bucket": (token_ids(["a"], 1, 1), ["a", "z"], [0, 1]),
    "no bucket": (token_ids([5], 1, 0), [5, 0], [0, -1]),
    "unknown": (token_ids(["a", "?"], 2, 0, 1), ["a", "z"], [0, 1]),
    "empty": (token_ids([], 0, 4), ["", "a"], [bucket("", 4), bucket("a", 4)]),
    "empty, no bucket": (token_ids([], 0, 0), ["", "a"], [-1, -1]),
    "extended": (
        token_ids(["a", None, None, "c"], 1, 2),
        ["a", "c", "", "<featmill placeholder 1>"],
        [0, 3, 1 + bucket("", 2), 1 + bucket("<featmill placeholder 1>", 2)],
    ),
    "extended integers": (token_ids([4, None, 6], 1, 1), [4, 6, 0], [0, 2, 1]),
}


@pytest.mark.parametrize(("vocabulary", "tokens", "ids"), CASES.values(), ids=CASES)
def test_token_to_id(vocabulary, tokens, ids, tmp_path):
    keys, table = (
        tf.constant(tokens, tf.int64 if vocabulary.type == "int" else tf.string),
        Vocabulary(vocabulary).table(),
    )
    assert listed(table.lookup(keys)) == vocabulary.ids(pa.array(tokens)).to_pylist() == ids
    ragged = tf.RaggedTensor.from_row_lengths(keys, [0, len(tokens)])
    assert listed(table[ragged]) == listed(table.lookup(ragged.to_sparse())) == [[], ids]
    found = asset_table(vocabulary, write_asset(vocabulary, tmp_path)).lookup(text_keys(keys))
    assert listed(ids_by(vocabulary, found, text_keys(keys))) == ids


def test_id_to_token_and_token_to_count():
    words, numbers = Vocabulary(CASES["extended"][0]), Vocabulary(CASES["integers"][0])
    ids = tf.constant([3, 0, 1, -1], tf.int64)
    assert listed(words.token_table().lookup(ids)) == [b"c", b"a", b"<oov>", b"<oov>"]
    assert listed(numbers.token_table(default=-9).lookup(ids)) == [-9, 7, 2**53 + 1, -9]
    assert listed(words.count_table().lookup(tf.constant(["c", "a", ""]))) == [13, 10, 0]
    assert listed(numbers.count_table().lookup(tf.constant([7, 8], tf.int64))) == [10, 0]
    empty = Vocabulary(CASES["empty"][0])
    assert listed(empty.token_table().lookup(ids[1:2])) == [b"<oov>"]
    assert listed(empty.count_table().lookup(tf.constant([""]))) == [0]
    assert Vocabulary(token_ids(["play", "##ing"], 2, 1)).text(ids[1:3]) == "playing"


def test_a_built_table_gives_the_ids_in_the_records(awkward):
    vocabulary = awkward.vocabulary("token")
    ids = vocabulary.table().lookup(tf.constant(TOKENS))
    assert listed(ids) == listed(whole_split(awkward)["token"])
    assert listed(vocabulary.token_table().lookup(ids)) == [token.encode() for token in TOKENS]
    assert listed(vocabulary.count_table().lookup(tf.constant(TOKENS))) == [TOKENS.count(token) for token in TOKENS]


class Tables(tf.Module):
    def __init__(self):
        super().__init__()
        extended = Vocabulary(CASES["extended"][0])
        self.all = [Vocabulary(CASES["buckets"][0]).table(), extended.table(), extended.count_table()]
        self.back = extended.token_table()

    @tf.function(input_signature=[tf.TensorSpec(None, tf.string)], autograph=False)
    def __call__(self, token):
        return *(table.lookup(token) for table in self.all), self.back.lookup(self.all[1].lookup(token))


EXPECTED = [(3 + bucket("c", 5), 3, 13, b"c"), (0, 1 + bucket("b", 2), 0, b"<oov>")]


def test_in_a_saved_model_that_was_moved(tmp_path):
    tf.saved_model.save(Tables(), tmp_path / "saved")
    loaded = tf.saved_model.load((tmp_path / "saved").rename(tmp_path / "moved"))
    assert [tuple(map(listed_scalar, loaded(token))) for token in ("c", "b")] == EXPECTED


def listed_scalar(tensor):
    return np.asarray(tensor.numpy()).item()


def test_in_tf_data_and_under_its_service():
    tables, service = Tables(), tf.data.experimental.service
    mapped = tf.data.Dataset.from_tensor_slices(["c", "b"]).map(tables.__call__)
    assert list(mapped.as_numpy_iterator()) == EXPECTED
    dispatcher = service.DispatchServer()
    worker = service.WorkerServer(service.WorkerConfig(dispatcher.target.split("://")[1]))
    try:
        distributed = mapped.apply(service.distribute("parallel_epochs", dispatcher.target))
        assert list(distributed.as_numpy_iterator()) == EXPECTED
    finally:
        worker.stop()
        dispatcher.stop()
