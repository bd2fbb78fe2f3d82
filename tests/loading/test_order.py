"""Slices, epochs and workers lose and repeat nothing."""

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from featmill import SpecError
from tests.loading.numbered import LOADERS, number_batches, numbered, numbers

SHARD_SIZES = st.lists(st.integers(0, 40), min_size=1, max_size=5).filter(sum)
BOUNDS = st.none() | st.integers(-120, 120)


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("train", range(100)),
        ("train[:1000]", range(100)),
        ("train[10%:20%]", range(10, 20)),
        ("train[-2.5%:]", range(98, 100)),
        (" train[ :80% ] + val", [*range(80), *range(100, 120)]),
        ("val[1/3:2/3]+train[-1:]", [*range(107, 113), 99]),
        ("all", range(130)),
        ("all[95:105]", range(95, 105)),
    ],
)
def test_a_slice_gives_exactly_its_records_in_stored_order(read, split, expected):
    batches = read(split, 8, features="n")
    assert numbers(batches) == list(expected)
    assert len(batches) == -(-len(expected) // 8)


@pytest.mark.parametrize("loader", LOADERS)
@settings(max_examples=20)
@given(sizes=SHARD_SIZES, start=BOUNDS, stop=BOUNDS, batch_size=st.integers(1, 70))
def test_slices_are_pythons(tmp_path_factory, loader, sizes, start, stop, batch_size):
    read = getattr(numbered(tmp_path_factory.mktemp("slices"), train=sizes), loader)
    split = f"train[{start}:{stop}]".replace("None", "")
    if expected := list(range(sum(sizes)))[start:stop]:
        batches = [expected[first : first + batch_size] for first in range(0, len(expected), batch_size)]
        assert number_batches(read(split, batch_size, features="n")) == batches
    else:
        with pytest.raises(SpecError, match="has no records"):
            read(split)


@pytest.mark.parametrize("k", [3, 7])
def test_k_folds_are_even_and_each_record_is_held_out_once(data, k):
    held_out = [numbers(part) for part in data.numpy([f"train[{i}/{k}:{i + 1}/{k}]" for i in range(k)], 64)]
    rests = [numbers(part) for part in data.numpy([f"train[:{i}/{k}]+train[{i + 1}/{k}:]" for i in range(k)], 64)]
    assert [n for part in held_out for n in part] == list(range(100))
    assert {len(part) for part in held_out} == {100 // k, 100 // k + 1}
    assert all(sorted(part + rest) == list(range(100)) for part, rest in zip(held_out, rests, strict=True))


def test_a_list_of_splits_gives_a_list(read):
    assert [numbers(part) for part in read(["val[:2]", "train[:1]"], 4)] == [[100, 101], [0]]


@pytest.mark.parametrize("loader", LOADERS)
def test_a_slice_opens_only_its_shards(tmp_path, loader):
    data = numbered(tmp_path, train=[10, 10, 10])
    (tmp_path / "train-0.tfrecord.gz").unlink()
    (tmp_path / "train-2.tfrecord.gz").unlink()
    assert numbers(getattr(data, loader)("train[10:20]", 4)) == list(range(10, 20))


@pytest.mark.parametrize("split", ["trian", "empty", "train[5:5]", "train[200:]", "train[1:2:3]", "train+", "", None])
def test_a_wrong_split_lists_what_there_is(read, split):
    with pytest.raises(SpecError, match=r"train \(100\), val \(20\), test \(10\), empty \(0\)"):
        read(split)


@pytest.mark.parametrize("loader", LOADERS)
@settings(max_examples=12)
@given(
    sizes=SHARD_SIZES,
    workers=st.integers(1, 6),
    batch_size=st.integers(1, 20),
    mixing=st.fixed_dictionaries(dict.fromkeys(["shuffle_buffer", "cycle_length", "block_length"], st.integers(1, 9))),
)
def test_each_epoch_gives_each_record_to_one_worker(tmp_path_factory, loader, sizes, workers, batch_size, mixing):
    read = getattr(numbered(tmp_path_factory.mktemp("workers"), train=sizes), loader)
    epochs, shares = [[], []], []
    for index in range(workers):
        dataset = read(
            "train", batch_size, True, 1, 2, features="n", worker_index=index, worker_count=workers, **mixing
        )
        batches = number_batches(dataset)
        assert len(batches) == len(dataset)
        first, second = batches[: len(batches) // 2], batches[len(batches) // 2 :]
        for epoch, some in zip(epochs, (first, second), strict=True):
            epoch += [n for batch in some for n in batch]
        shares.append(sum(map(len, first)))
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(sum(sizes)))
    assert max(shares) - min(shares) <= 1


def test_an_input_context_is_an_index_and_a_count(data):
    shares = [data.load("val", 8, input_context=tf.distribute.InputContext(3, index)) for index in range(3)]
    assert [numbers(share) for share in shares] == [[*range(100, 106)], [*range(106, 113)], [*range(113, 120)]]
    assert shares[0].options().experimental_distribute.auto_shard_policy == tf.data.experimental.AutoShardPolicy.OFF


def test_a_worker_with_no_records_ends_even_with_endless_epochs(read):
    assert list(read("train[:1]", 2, epochs=None, worker_index=0, worker_count=2)) == []


@pytest.mark.parametrize("seed", [0, 5])
def test_every_epoch_and_every_pass_has_a_new_order_that_the_seed_repeats(read, seed):
    def orders(seed):
        dataset = read("train", 100, shuffle=True, seed=seed, epochs=2, features="n")
        return number_batches(dataset) + number_batches(dataset)

    first = orders(seed)
    assert len({tuple(order) for order in [*first, *orders(seed + 1), *orders(None), range(100)]}) == 13
    assert orders(seed) == first


def test_shards_are_interleaved_in_a_shuffled_order(tmp_path):
    data = numbered(tmp_path, train=[10] * 6)
    for read in (data.load, data.numpy):
        orders = number_batches(read("train", 60, True, 0, 8, shuffle_buffer=1, cycle_length=3, block_length=2))
        assert len({order[0] for order in orders}) > 1
        for order in orders:
            assert len({n // 10 for n in order[:12]}) == 3


def test_endless_epochs_go_on(read):
    dataset = read("val", 15, epochs=None, features="n")
    assert [len(batch["n"]) for batch, _ in zip(dataset, range(7), strict=False)] == [15, 5, 15, 5, 15, 5, 15]
    with pytest.raises(TypeError):
        len(dataset)


def test_any_order_still_gives_every_record(data):
    assert sorted(numbers(data.load("train", 8, cycle_length=4, deterministic=False))) == list(range(100))


def _jitter(example, seed):
    return example | {"n": example["n"] + 1000 * tf.random.stateless_uniform([], seed, 0, 1000, tf.int64)}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True, "seed": 3, "shuffle_buffer": 10},
        {"shuffle": True, "seed": 3, "map": _jitter, "bucket_by": "words", "bucket_boundaries": [3]},
    ],
)
@pytest.mark.parametrize("taken", [3, 16, 25])
def test_a_restored_checkpoint_goes_on_with_the_very_next_batch(data, tmp_path, options, taken):
    running, restored = (iter(data.load("train[3:]", 8, epochs=3, **options)) for _ in range(2))
    for _ in range(taken):
        next(running)
    path = tf.train.Checkpoint(iterator=running).save(tmp_path / "checkpoint")
    tf.train.Checkpoint(iterator=restored).restore(path).assert_consumed()
    rest = number_batches(running)
    assert len(rest) >= 39 - taken
    assert number_batches(restored) == rest
