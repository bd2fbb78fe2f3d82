"""What the design promises of each rule. Each row has one name, so splits are disjoint and complete by form here;
test_builds.py shows that on the shards."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featmill import DataError
from featmill.splitting.sizes import apportion
from tests.splits.dividing import divide, plan_for, rows_of

NAMES = ["train", "val", "test"]
FRACTIONS = st.sampled_from([(0.8, 0.1, 0.1), (0.7, 0.15, 0.15), (0.5, 0.3, 0.2), (0.34, 0.33, 0.33)]).map(
    lambda shares: dict(zip(NAMES, shares, strict=True))
)
TABLES = st.lists(st.tuples(st.sampled_from("aaaabbcdefg"), st.integers(-9, 9)), min_size=4, max_size=150).map(
    lambda rows: {"key": [key for key, _ in rows], "time": [time for _, time in rows]}
)
RULES = [
    {},
    {"sizes": {"train": "rest", "val": 2, "test": 1}},
    {"in_order": True},
    {"stratify_by": "key"},
    {"stratify_by": ["key", "time"]},
    {"group_by": ["key", "time"]},
    {"order_by": "time"},
    {"order_by": "time", "cutoffs": {"val": 0, "test": 5}},
    {"order_by": "time", "per": "key"},
    {"by_column": "key", "names": dict(zip("abcdefg", NAMES * 3, strict=False))},
]


@pytest.mark.parametrize("split", RULES, ids=str)
@given(table=TABLES, batch_rows=st.integers(3, 40), range_rows=st.integers(1, 40))
def test_batches_and_ranges_change_nothing(split, table, batch_rows, range_rows):
    whole = divide(split, table)
    assert len(whole) == len(table["key"])
    assert divide(split, table, batch_rows, range_rows).tolist() == whole.tolist()


@pytest.mark.parametrize(
    ("sizes", "rows", "counts"),
    [
        ((0.7, 0.15, 0.15), 342, [240, 51, 51]),  # 239.4, 51.3, 51.3
        ((0.8, 0.1, 0.1), 15, [12, 2, 1]),  # The tie goes to the earlier split.
        ((0.1, 0.2, 0.7), 10, [1, 2, 7]),
        (("rest", 3000, 0.1), 10_000, [6000, 3000, 1000]),
        ((80, 10, "rest"), 100, [80, 10, 10]),
        ((0.8, 0.1, 0.1), 10**17 + 1, [8 * 10**16 + 1, 10**16, 10**16]),
    ],
)
def test_sizes_are_rounded_by_largest_remainder(sizes, rows, counts):
    assert list(apportion(dict(zip(NAMES, sizes, strict=True)), rows).values()) == counts


def test_counts_beyond_the_rows_are_refused():
    with pytest.raises(DataError, match="asks for 11 rows, but only 10 were accepted"):
        apportion({"train": "rest", "val": 11}, 10)


@given(table=TABLES, sizes=FRACTIONS, in_order=st.booleans())
def test_numbered_rows_are_split_exactly(table, sizes, in_order):
    names = divide({"sizes": sizes, "in_order": in_order}, table).tolist()
    assert all(abs(names.count(name) - share * len(names)) < 1 for name, share in sizes.items())
    assert not in_order or names == sorted(names, key=NAMES.index)


@pytest.mark.parametrize("split", [{}, {"stratify_by": "key"}, {"group_by": "time"}], ids=str)
def test_another_seed_gives_an_unrelated_split(split):
    table = {"key": ["a", "b"] * 5000, "time": list(range(10_000))}
    first, second = (divide(split, table, seed=seed) for seed in (0, 1))
    assert np.mean(first == second) == pytest.approx(0.8**2 + 2 * 0.1**2, abs=0.02)
    assert np.mean(np.flatnonzero(first == "test")) == pytest.approx(5000, abs=400)


@given(class_sizes=st.lists(st.integers(1, 40), min_size=1, max_size=30), sizes=FRACTIONS)
def test_each_class_is_exact_to_a_row_and_is_in_train(class_sizes, sizes):
    keys = np.repeat(np.arange(len(class_sizes)), class_sizes).tolist()
    found = Counter(zip(keys, divide({"sizes": sizes, "stratify_by": "key"}, {"key": keys}), strict=True))
    for key, rows in enumerate(class_sizes):
        assert found[key, "train"] >= 1
        assert all(abs(found[key, name] - share * rows) < 1 for name, share in sizes.items())


@given(class_sizes=st.lists(st.integers(4, 40), min_size=10, max_size=40), counts=st.tuples(*[st.integers(1, 12)] * 2))
def test_stratified_counts_are_exact_in_all(class_sizes, counts):
    keys = np.repeat(np.arange(len(class_sizes)), class_sizes).tolist()
    split = {"sizes": {"train": "rest", "val": counts[0], "test": counts[1]}, "stratify_by": "key"}
    found = Counter(divide(split, {"key": keys}))
    assert (found["val"], found["test"]) == counts


def test_many_small_classes_fill_every_split():
    names = divide({"stratify_by": "key"}, {"key": list(range(1000)) * 4}, batch_rows=700, range_rows=500)
    assert Counter(names) == {"train": 3200, "val": 400, "test": 400}


@given(table=TABLES, added=TABLES)
def test_a_key_is_in_one_split_and_added_data_moves_none(table, added):
    split = {"group_by": ["key", "time"]}
    more = {name: added[name] + table[name] + added[name] for name in table}
    before = set(zip(table["key"], table["time"], divide(split, table), strict=True))
    after = set(zip(more["key"], more["time"], divide(split, more, batch_rows=9), strict=True))
    assert before <= after
    assert len(after) == len({(key, time) for key, time, _ in after})


def test_a_key_stays_when_its_column_changes_type():
    keys = [*range(-200, 200), 10**15]
    as_integers = divide({"group_by": "key"}, {"key": keys}).tolist()
    for spelled in (str, float):
        assert divide({"group_by": "key"}, {"key": list(map(spelled, keys))}).tolist() == as_integers


def test_groups_come_near_the_sizes_and_never_change():
    names = divide(
        {"group_by": "key", "sizes": {"train": "rest", "val": 0.2, "test": 0.1}}, {"key": list(range(20_000))}
    )
    assert [np.mean(names == name) for name in NAMES] == pytest.approx([0.7, 0.2, 0.1], abs=0.012)
    assert np.flatnonzero(names == "test")[:6].tolist() == [7, 22, 28, 71, 81, 104]


def test_the_columns_of_a_key_do_not_run_together():
    digits = [f"{number:04}" for number in range(2000)]
    early, late = (
        divide({"group_by": ["a", "b"]}, {"a": [one[:at] for one in digits], "b": [one[at:] for one in digits]})
        for at in (1, 2)
    )
    doubled = divide({"group_by": ["a", "b"]}, {"a": digits, "b": digits})
    assert np.mean(early == late) < 0.72
    assert np.mean(doubled == "train") == pytest.approx(0.8, abs=0.04)


@given(
    times=st.one_of(
        st.lists(st.integers(-9, 9), min_size=1, max_size=100),
        st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=100),
        st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([0.0, -0.0]), min_size=1),
    ),
    sizes=FRACTIONS,
)
def test_time_is_cut_at_the_nearest_change(times, sizes):
    found = [NAMES.index(name) for name in divide({"order_by": "time", "sizes": sizes}, {"time": times}, 11, 7)]
    assert len(set(zip(times, found, strict=True))) == len(set(times))
    assert [index for _, index in sorted(zip(times, found, strict=True))] == sorted(found)
    changes = {len(times), *(sorted(times).index(time) for time in times)}
    for index, wanted in enumerate(np.cumsum(list(apportion(sizes, len(times)).values()))):
        cut = sum(one <= index for one in found)
        assert abs(cut - wanted) == min(abs(change - wanted) for change in changes)


@pytest.mark.parametrize("cutoffs", [{"val": -1.5, "test": 2}, {"test": 2, "val": -1.5}])
def test_a_cutoff_belongs_to_the_split_that_it_starts(cutoffs):
    names = divide({"order_by": "time", "cutoffs": cutoffs}, {"time": [2.0, -1.6, -1.5, 1.99, -30.0]})
    assert names.tolist() == ["test", "train", "val", "val", "train"]


@given(table=TABLES)
def test_each_keys_last_rows_are_held_out(table):
    split = {"order_by": "time", "per": "key", "sizes": {"train": "rest", "val": 2, "test": 1}}
    frame = pd.DataFrame(table).assign(split=divide(split, table, 13, 9)).sort_values("time", kind="stable")
    for _, names in frame.groupby("key")["split"]:
        held_out = ["val", "val", "test"] if len(names) > 3 else []
        assert names.tolist() == ["train"] * (len(names) - len(held_out)) + held_out


@given(table=TABLES, sizes=FRACTIONS)
def test_fractions_hold_for_each_key(table, sizes):
    frame = pd.DataFrame(table).assign(split=divide({"order_by": "time", "per": "key", "sizes": sizes}, table))
    for _, names in frame.sort_values("time", kind="stable").groupby("key")["split"]:
        assert names.tolist() == sorted(names, key=NAMES.index)
        assert all(abs((names == name).sum() - share * len(names)) < 1 for name, share in sizes.items())


@pytest.mark.parametrize(
    ("values", "names", "expected"),
    [
        (["test", "train", "validation"], None, ["test", "train", "validation"]),
        (["b", "a"], ["a", "b"], ["b", "a"]),
        ([2, 0, 1], {0: "train", 1: "train", 2: "test"}, ["test", "train", "train"]),
        ([True, False], {False: "train", True: "test"}, ["test", "train"]),
    ],
)
def test_a_column_names_the_split(values, names, expected):
    assert divide({"by_column": "fold", "names": names}, {"fold": values}).tolist() == expected


def test_sample_keeps_each_class_at_its_rate_and_a_higher_rate_keeps_the_same_rows():
    table = {"label": [0, 1, 2] * 20_000}
    plans = [plan_for(table, sample={"by": "label", "rates": {0: rate, 2: 0.5}}) for rate in (0.1, 0.2)]
    fewer, more = (plan.splits.sample.keeps(rows_of(plan, table)) for plan in plans)
    assert fewer.reshape(-1, 3).mean(axis=0) == pytest.approx([0.1, 1, 0.5], abs=0.012)
    assert fewer[1::3].all()
    assert more[fewer].all()
    assert plans[0].splits.sample.keeps(rows_of(plans[0], table, 100, 200)).tolist() == fewer[100:200].tolist()
