"""Every kind of feature, built for real, comes back as it went in: from both loaders, batched or not."""

import copy
import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from featmill import SpecError
from featmill.loading import numpy_parsing, tensor_records
from tests.building import AS_GIVEN, build, records, write
from tests.loading.numbered import LOADERS, number_batches, plain

RANDOM = np.random.default_rng(0)
SMALL = [RANDOM.integers(0, 256, (2, 3, 3), np.uint8) for _ in range(3)]
SIZED = [RANDOM.integers(0, 256, (height, 4 - height, 3), np.uint8) for height in (1, 2, 3)]

# Name: the spec, the value in each of three rows, and those padded with -1 (images with 0) where that differs.
FEATURES = {
    "flag": ({"type": "bool"}, [True, False, True], None),
    "negative": ({"type": "int"}, [-(2**63), 0, 2**63 - 1], None),
    "matrix": ({"type": "float", "shape": [2, 2]}, [[[n, 1], [2, 3]] for n in range(3)], None),
    "maybe": ({"type": "float", "optional": True}, [0.5, None, 2], [0.5, -1, 2]),
    "never": ({"type": "int", "optional": True}, [None] * 3, [-1] * 3),
    "maybe_pair": (
        {"type": "int", "shape": [1, 2], "optional": True},
        [None, [[1, 2]], None],
        [[[-1, -1]], [[1, 2]], [[-1, -1]]],
    ),
    "ids": ({"type": "int", "shape": [None]}, [[1, 2], [], [3]], [[1, 2], [-1, -1], [3, -1]]),
    "boxes": (
        {"type": "int", "shape": [None, 2]},
        [[[1, 2], [3, 4]], [], [[5, 6]]],
        [[[1, 2], [3, 4]], [[-1, -1], [-1, -1]], [[5, 6], [-1, -1]]],
    ),
    "lines": (
        {"type": "int", "shape": [None, None]},
        [[[1], [2, 3]], [], [[]]],
        [[[1, -1], [2, 3]], [[-1, -1], [-1, -1]], [[-1, -1], [-1, -1]]],
    ),
    "two_lines": (
        {"type": "int", "shape": [2, None]},
        [[[1], []], [[], []], [[2], [3]]],
        [[[1], [-1]], [[-1], [-1]], [[2], [3]]],
    ),
    "outlines": (
        {"type": "int", "shape": [None, None, 2]},
        [[[[1, 2]]], [[]], []],
        [[[[1, 2]]], [[[-1, -1]]], [[[-1, -1]]]],
    ),
    "tensor": ({"type": "tensor", "shape": [2], "dtype": "int16"}, [[n, -n] for n in range(3)], None),
    "long_tensor": (
        {"type": "tensor", "shape": [None, 1]},
        [[[1], [2]], [], [[3]]],
        [[[1], [2]], [[-1], [-1]], [[3], [-1]]],
    ),
}
IMAGES = {
    "image": ({"shape": [2, 3, 3]}, SMALL),
    "pixels": ({"shape": [2, 3, 3], "steps": [{"store": "tensor"}]}, SMALL),
    "open_channels": ({"shape": [2, 3, None]}, SMALL),
    "sized": ({"shape": [None, None, 3]}, SIZED),
    "maybe_image": ({"shape": [2, 3, 3], "optional": True}, [None, SMALL[0], None]),
    "frames": ({"shape": [None, 2, 3, 3]}, [SMALL[:2], [], SMALL[2:]]),
    "sized_frames": ({"shape": [None, None, None, 3]}, [SIZED[:2], [], SIZED[2:]]),
}


def _lists(value):
    return [_lists(item) for item in value] if isinstance(value, list | np.ndarray) else value


def _expected(spec, rows):
    """What may be absent is a list that may be empty."""
    if not spec.get("optional"):
        return _lists(rows)
    is_list = "shape" in spec and "type" in spec
    return [[] if row is None else _lists(row if is_list else [row]) for row in rows]


EXPECTED = {name: _expected(spec, rows) for name, (spec, rows, *_) in (FEATURES | IMAGES).items()}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")

    def saved(value):
        if not isinstance(value, np.ndarray):
            return value and [saved(item) for item in value]
        image = Image.fromarray(value)
        # One in three has a palette, which holds these few colours exactly.
        (image.quantize() if value is SMALL[1] else image).save(folder / f"{id(value)}.png")
        return f"{id(value)}.png"

    columns = {name: rows for name, (_, rows, _) in FEATURES.items()}
    columns |= {name: saved(rows) for name, (_, rows) in IMAGES.items()}
    lines = "".join(json.dumps({name: rows[row] for name, rows in columns.items()}) + "\n" for row in range(3))
    features = {name: spec for name, (spec, _, _) in FEATURES.items()}
    features |= {name: spec | {"type": "image", "read": str(folder)} for name, (spec, _) in IMAGES.items()}
    spec = {"input": {"files": write(folder / "rows.jsonl", lines)}, "features": features}
    return build(spec | AS_GIVEN, folder / "out")


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("features", [list(FEATURES)[:-2], list(EXPECTED)], ids=["parsed", "decoded"])
def test_ragged_batches_and_single_examples(built, loader, features):
    read = getattr(built, loader)
    (batch,) = read("train", 3, features=features)
    assert plain(batch) == {name: EXPECTED[name] for name in features}
    for row, example in enumerate(read(features=features)):
        assert plain(example) == {name: EXPECTED[name][row] for name in features}


@pytest.mark.parametrize("loader", LOADERS)
def test_padded_batches(built, loader):
    (batch,) = getattr(built, loader)("train", 3, lists="padded", pad_value=dict.fromkeys(FEATURES, -1))
    for name, (_, rows, padded) in FEATURES.items():
        assert plain(batch[name]) == (padded or rows), name
    for row, pixels in enumerate(SIZED):
        assert np.array_equal(batch["sized"][row], np.pad(pixels, [(0, 2 - row), (0, row), (0, 0)]))
    assert np.array_equal(batch["frames"], [SMALL[:2], np.zeros((2, 2, 3, 3)), [SMALL[2], np.zeros((2, 3, 3))]])
    assert np.shape(batch["sized_frames"]) == (3, 2, 3, 3, 3)
    assert [np.asarray(batch[name]).dtype for name in ("image", "tensor", "flag")] == [np.uint8, np.int16, np.int64]
    with pytest.raises(SpecError, match="'sized' holds uint8, so -1 can't pad it"):
        list(getattr(built, loader)("train", 3, features="sized", lists="padded", pad_value=-1))


@pytest.mark.parametrize("lists", ["ragged", "padded"])
def test_hooks_of_numpy_leave_every_form_as_it_is(built, lists):
    (expected,) = built.numpy("train", 3, lists=lists)
    (kept,) = built.numpy("train", 3, lists=lists, map=dict)
    assert {name: (one.dtype, one.shape) for name, one in kept.items()} == {
        name: (one.dtype, one.shape) for name, one in expected.items()
    }
    (copied,) = built.numpy("train", 3, lists=lists, map=copy.deepcopy)
    assert plain(kept) == plain(copied) == plain(expected)


def test_fixed_sizes_are_static(built):
    spec = built.load("train", 2).element_spec
    assert spec["image"] == tf.TensorSpec([None, 2, 3, 3], tf.uint8)
    assert spec["open_channels"] == tf.TensorSpec([None, 2, 3, None], tf.uint8)
    assert next(iter(built.numpy("train", 2)))["open_channels"].shape == (2, 2, 3, 3)
    assert spec["boxes"].shape.as_list() == [None, None, 2]


@pytest.mark.parametrize("loader", LOADERS)
def test_images_can_stay_encoded(built, loader):
    (batch,) = getattr(built, loader)("train", 3, features="image", decode=False)
    assert [content[:4] for content in plain(batch["image"])] == [b"\x89PNG"] * 3


def test_a_hook_gets_an_image_as_a_plain_tensor(built):
    def resized(example):
        return {"sized": tf.image.resize(example["sized"], [2, 2], "nearest")}

    (batch,) = built.load("train", 3, features="sized", map=resized)
    assert np.array_equal(batch["sized"][1], SIZED[1])


def test_numpy_reads_a_table_from_its_template_as_protobuf_does(tmp_path, monkeypatch):
    rows = "".join(f"t{n},{n / 7},{-n},{n % 2}\n" for n in range(20_000))
    features = {
        "token": {"type": "string", "steps": ["vocabulary"]},
        "pair": {"from": ["x", "y"], "type": "float", "shape": [2]},
        "hashes": {"from": ["x", "y"], "type": "string", "shape": [2], "steps": [{"hash": {"buckets": 2**40}}]},
        "flag": {"type": "bool"},
    }
    spec = {"input": {"files": write(tmp_path / "rows.csv", "token,x,y,flag\n" + rows)}, "features": features}
    data = build(spec | AS_GIVEN, tmp_path / "out")
    monkeypatch.setattr(numpy_parsing, "decode_examples", None)
    batches, expected = list(data.numpy("train", 999)), records(data)
    assert [len(batch["flag"]) for batch in batches] == [999] * 20 + [20]
    assert all(values.flags.writeable and values.flags.c_contiguous for values in batches[0].values())
    for name in features:
        values = np.concatenate([batch[name] for batch in batches]).reshape(20_000, -1)
        assert values.tolist() == [record[name] for record in expected]


def test_a_store_that_tensorflow_cant_open_is_read_through_python(data, monkeypatch):
    assert not tensor_records.tensorflow_opens("s3://bucket/data")
    expected = number_batches(data.load("train[5:]", 8, True, 1, 2))
    monkeypatch.setattr(tensor_records, "tensorflow_opens", lambda path: False)
    monkeypatch.setattr(tensor_records, "file_records", None)
    assert number_batches(data.load("train[5:]", 8, True, 1, 2)) == expected
