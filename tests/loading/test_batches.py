"""Labels, last batches, buckets and hooks."""

import numpy as np
import pytest
import tensorflow as tf

from featmill import SpecError
from tests.loading.numbered import example, number_batches, numbers, plain


def first(dataset):
    return plain(next(iter(dataset)))


def test_single_examples_have_no_batch_dimension(read):
    dataset = read("train[2:5]", nested=True)
    series = {"up": [2, 3, 4], "down": [2, 1, 0]}
    assert first(dataset) == {"n": 2, "half": 1.0, "series": series, "words": [b"w2", b"w2"], "odd": 0}
    assert len(dataset) == len(list(dataset)) == 3


def test_features_chooses_names_and_groups(read):
    assert first(read("train", 1, features=["n", "series"])).keys() == {"n", "series/up", "series/down"}


def test_raw_gives_the_stored_bytes(read):
    assert first(read("train[1:]", 2, raw=True)) == [example(1), example(2)]
    assert [plain(record) for record in read("val[:2]", raw=True)] == [example(100), example(101)]


def test_lists_are_ragged_or_padded(read):
    def words(**options):
        return first(read("train", 3, features="words", **options))["words"]

    assert words() == [[], [b"w1"], [b"w2", b"w2"]]
    assert words(lists="padded") == words(lists="padded", pad_value=-1) == [[b"", b""], [b"w1", b""], [b"w2", b"w2"]]
    assert words(lists="padded", pad_value={"words": "é"})[1] == [b"w1", "é".encode()]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"label": "odd"}, ([1, 0],)),
        ({"label": ["odd", "half"]}, (([1, 0], [0.5, 1.0]),)),
        ({"label": {"a": "odd", "b": "odd"}}, ({"a": [1, 0], "b": [1, 0]},)),
        ({"label": "odd", "weight": "half"}, ([1, 0], [0.5, 1.0])),
    ],
)
def test_labels_and_weights_leave_the_features(read, options, expected):
    assert first(read("train[1:]", 2, features=["n", "odd"], **options)) == ({"n": [1, 2]}, *expected)


def test_an_unlabeled_split_has_no_labels(read):
    assert "odd" not in first(read("test", 2))
    with pytest.raises(SpecError, match="'odd' is a label, and the records of 'test' have no labels"):
        read("all", label="odd")


@pytest.mark.parametrize("shuffle", [False, True])
def test_drop_remainder(read, shuffle):
    dataset = read("val", 8, shuffle, epochs=2, drop_remainder=True)
    assert [len(batch) for batch in number_batches(dataset)] == [8] * 4 == [8] * len(dataset)


def test_the_last_batch_is_filled_and_masked(read):
    features, label, weight = plain(list(read("train[:6]", 4, label="odd", pad_last_batch=True))[-1])
    assert (features["n"], label) == ([4, 5, 5, 5], [0, 1, 1, 1])
    assert (features["_mask"], weight) == ([True, True, False, False], [1, 1, 0, 0])
    assert features["words"][-1] == [b"w5"] * 5
    weighted = read("train[:6]", 4, label="odd", weight="half", pad_last_batch=True)
    assert [plain(weight) for _, _, weight in weighted] == [[0, 0.5, 1, 1.5], [2, 2.5, 0, 0]]


@pytest.mark.parametrize("hook", [None, lambda example: example])
@pytest.mark.parametrize("option", ["drop_remainder", "pad_last_batch"])
def test_full_batches_have_static_shapes(data, option, hook):
    spec = data.load("train", 8, map=hook, lists="padded", **{option: True}).element_spec
    assert spec["series/up"].shape == [8, 3]
    assert spec["words"].shape.as_list() == [8, None]


def test_buckets_hold_like_lengths_and_lose_nothing(read):
    batches = list(read("train", 8, bucket_by="words", bucket_boundaries=[2, 5], lists="padded"))
    assert sorted(numbers(batches)) == list(range(100))
    for batch in batches:
        lengths = np.asarray(batch["n"]) % 7
        assert len(set(np.digitize(lengths, [2, 5]))) == 1
        assert batch["words"].shape[1] == lengths.max()


def test_hooks_see_one_example_and_can_make_the_label(data):
    def with_label(example):
        return example | {"long": tf.size(example["words"]) > 2, "words": example["words"][:1]}

    dataset = data.load("train[:7]", 8, label="long", map=with_label, filter=lambda example: example["odd"] == 1)
    features, label = first(dataset)
    assert (features["words"], label) == ([[b"w1"], [b"w3"], [b"w5"]], [False, True, True])
    assert dataset.cardinality() == tf.data.UNKNOWN_CARDINALITY


def reverse_at_random(example, seed):
    if tf.random.stateless_uniform([], seed) < 0.5:
        example["series"] = {name: tf.reverse(values, [0]) for name, values in example["series"].items()}
    return example


def test_all_series_of_an_example_are_reversed_together(data):
    def flips():
        for batch in data.load("train", 100, seed=1, epochs=2, nested=True, map=reverse_at_random):
            n, series = batch["n"].numpy()[:, None], batch["series"]
            flipped = series["up"].numpy()[:, :1] != n
            steps = np.where(flipped, [2, 1, 0], [0, 1, 2])
            assert np.array_equal(series["up"], n + steps) and np.array_equal(series["down"], n - steps)
            yield flipped.ravel().tolist()

    one, two = flips()
    assert 30 < sum(one) < 70 and one != two
    assert list(flips()) == [one, two]


@pytest.mark.parametrize("global_seed", [0, 1])
def test_a_global_seed_repeats_runs_but_not_epochs(data, global_seed):
    def noisy(example):
        return example | {"noise": tf.random.uniform([])}

    def run():
        tf.random.set_seed(global_seed)
        return [plain(batch) for batch in data.load("train", 100, True, epochs=2, features="n", map=noisy)]

    try:
        (one, two), again = run(), run()
    finally:
        tf.random.set_seed(None)
    assert one["n"] != two["n"] and set(one["noise"]) != set(two["noise"])
    assert [batch["n"] for batch in again] == [one["n"], two["n"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batchsize": 2}, "Did you mean 'batch_size'"),
        ({"batch_size": 0}, "`batch_size` can't be 0"),
        ({"shuffle": 1000}, "`shuffle` can't be 1000"),
        ({"label": 3}, "`label` can't be 3. It takes a feature's name"),
        ({"label": "od"}, "`label` names 'od'.*Did you mean 'odd'"),
        ({"features": ["word"]}, "Did you mean 'words'"),
        ({"weight": "half"}, "`weight` needs `label`"),
        ({"raw": True, "label": "odd"}, "don't go together"),
        ({"worker_index": 2, "worker_count": 2}, "counts from 0"),
        ({"worker_count": 2}, "needs `worker_index`"),
        ({"batch_size": 101, "drop_remainder": True, "epochs": None}, "would leave nothing"),
        ({"batch_size": 2, "lists": "padded", "pad_value": {"words": 1}}, "'words' holds text, so 1 can't pad it"),
        ({"split": "train[:101%]"}, "more than the whole split"),
    ],
)
def test_mistakes_say_what_to_change(read, options, message):
    with pytest.raises(SpecError, match=message):
        next(iter(read(**options)))


def test_mistakes_with_hooks(data):
    with pytest.raises(SpecError, match="must return the example as a dict"):
        data.load(map=lambda example: (example, example["n"]))
    with pytest.raises(SpecError, match="can't hold both 'n' and 'n/x'"):
        data.load(map=lambda example: example | {"n/x": 1}, nested=True)
