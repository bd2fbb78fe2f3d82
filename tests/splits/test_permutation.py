from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featmill.splitting.permutation import permute, permute_each
from featmill.values.hashing import mix


def by_seed(count, seeds):
    return np.array([permute(np.arange(count), count, seed, "split") for seed in range(seeds)])


def by_key(count, seeds):
    keys = np.repeat(mix(np.arange(seeds)), count)
    return permute_each(np.tile(np.arange(count), seeds), np.full(len(keys), count), keys).reshape(seeds, count)


def deviations_from_even(counts):
    """Pearson's statistic, in standard deviations from its mean."""
    counts = np.asarray(counts, float).ravel()
    freedom = len(counts) - 1
    return (((counts - counts.mean()) ** 2 / counts.mean()).sum() - freedom) / np.sqrt(2 * freedom)


@pytest.mark.parametrize("permutations", [by_seed, by_key])
@given(count=st.integers(1, 3000))
def test_every_place_is_taken_once(permutations, count):
    for places in permutations(count, 2):
        assert sorted(places) == list(range(count))


@pytest.mark.parametrize(("permutations", "seeds"), [(by_seed, 400), (by_key, 24_000)])
def test_all_orders_of_four_rows_are_equally_likely(permutations, seeds):
    orders = Counter(map(tuple, permutations(4, seeds)))
    assert len(orders) == 24
    assert deviations_from_even(list(orders.values())) < 4


@pytest.mark.parametrize("permutations", [by_seed, by_key])
@pytest.mark.parametrize("count", [40_000, 65_536, 100_000])
def test_a_place_depends_neither_on_the_number_nor_on_the_neighbour(permutations, count):
    tenths = permutations(count, 1)[0] * 10 // count
    numbers = np.arange(count)
    for other in (numbers * 10 // count, numbers % 10, np.roll(tenths, 1), np.roll(tenths, 256)):
        assert deviations_from_even(np.bincount(tenths * 10 + other)) < 4


def test_a_worker_needs_only_its_own_numbers():
    assert permute(np.array([7, 900]), 1000, 0, "split").tolist() == by_seed(1000, 1)[0, [7, 900]].tolist()


def test_values_never_change():
    """A user's splits rest on these."""
    assert permute(np.arange(10), 10, 0, "split").tolist() == [3, 0, 7, 1, 5, 2, 6, 9, 4, 8]
    assert permute(np.array([0, 10**11 - 1]), 10**11, 7, "split").tolist() == [92059509666, 52920802628]
    assert by_key(10, 2)[1].tolist() == [2, 6, 8, 5, 9, 0, 3, 1, 4, 7]
