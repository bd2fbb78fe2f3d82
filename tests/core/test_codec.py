"""What is staged comes back as it was, and holds nothing but data."""

import json
import math
import pickle
from collections import Counter
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

from featmill import DataError
from featmill.plan.changes import Change
from featmill.splitting.ranks import SORT_KEY
from featmill.staging.codec import decode, to_bytes
from featmill.values.kinds import Kind
from featmill.vocabulary.tokens import TokenIds

VALUES = [
    [None, True, 2**70, -0.0, math.inf, "é\ud800", b"\xff", ["list"], (), frozenset([1])],
    {("a", 1): {2: Counter("aab")}},
    Fraction(-(7**6000), 2**1074),
    Kind("int", (None, 2), bounds=(0, 3), classes=("a", b"b")),
    Change(("features", 0), "what"),
    np.float32(0.1),
    [pa.array(["a", None, "b"])[1:], pa.array([1]), pa.array(["c"])],
    pa.array([], pa.list_(pa.float32())),
    pa.array(["a", "a"]).dictionary_encode(),
    pa.table({"value": [b"x"], "count": [2]}),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_comes_back(value):
    again = decode(to_bytes(value))
    assert (again, type(again)) == (value, type(value))


@pytest.mark.parametrize(
    "array", [np.arange(6).reshape(2, 3).T, np.zeros((0, 2)), np.array([(1, -2)], SORT_KEY), np.array([True])], ids=str
)
def test_an_array_comes_back(array):
    np.testing.assert_array_equal(decode(to_bytes([b"odd", array]))[1], array, strict=True)


def test_a_vocabulary_is_used_where_it_lies_and_holds_its_text_once(tmp_path):
    tokens = pa.array([f"{number:02000}" for number in range(1000)])
    vocabulary = TokenIds("words", "string", tokens, np.ones(1000, np.int64), 1000, 1, None)
    vocabulary.index()
    content = pa.py_buffer(to_bytes(vocabulary))
    again = decode(content)
    assert again.ids(pa.array([f"{7:02000}", "other"])).to_pylist() == [7, 1000]
    assert content.size < 1.5 * tokens.nbytes
    for address in (again.tokens.buffers()[2].address, again.index().entries.ctypes.data):
        assert content.address <= address < content.address + content.size


def described(description):
    text = json.dumps([[], description]).encode()
    return text + len(text).to_bytes(8)


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps([1]),
        b"",
        described(["object", "subprocess", "Popen", "true"]),
        described(["object", "featmill.staging.codec", "Fraction", 1]),
        described(["object", "featmill.staging.codec", "decode"]),
        described(["numpy", "O", [1], 0, 8]),
    ],
)
def test_anything_else_is_refused(content):
    with pytest.raises(DataError, match="not as this build wrote it"):
        decode(content)
