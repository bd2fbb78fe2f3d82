"""`target_mean` on cells in memory. Builds with it are in tests/serving/test_tables_by_key.py."""

import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import TargetEncoder

from featmill import DataError, Spec, SpecError
from featmill.columns.rows import FOLD_TICKET, RECORD, Rows
from featmill.plan.folds import with_folds
from featmill.plan.hazards import require_no_hazards
from featmill.plan.plan import Plan
from featmill.summaries import label_sums
from tests.plain import run


def features(label, *later, shape=(), **options):
    steps = [{"target_mean": {"of": "y", **options}}, *later]
    return {"x": {"type": "string", "shape": list(shape), "steps": steps}, "y": label}


def folds_of(plan, count, folds=5):
    rows = Rows({RECORD: np.arange(count)}, None, plan.spec.seed, np.arange(count))
    return (with_folds(plan, rows, np.ones(count, bool)).arrays[FOLD_TICKET].to_numpy() % folds).astype(int)


def tokens(random, count, distinct):
    return [f"t{number}" for number in random.integers(0, distinct, count)]


@pytest.mark.parametrize(
    ("label", "cells", "target_type", "as_written"),
    [
        ({"type": "int", "steps": [{"threshold": 15}]}, range(40), "binary", lambda y: y > 15),
        ({"type": "string", "steps": ["label"]}, ["no", "yes"], "binary", lambda y: y),
        ({"type": "string", "steps": ["label"]}, ["a", "b", "c", "d"], "multiclass", lambda y: y),
        ({"type": "string", "steps": ["label", "one_hot"]}, ["a", "b", "c"], "multiclass", lambda y: y),
        ({"type": "int"}, range(-3, 9), "continuous", lambda y: y),
        ({"type": "float", "steps": ["zscore"]}, np.arange(99) / 7, "continuous", lambda y: (y - y.mean()) / y.std()),
    ],
)
def test_the_values_are_those_of_scikit_learn(label, cells, target_type, as_written):
    random = np.random.default_rng(0)
    x, y, new = tokens(random, 400, 120), random.choice(cells, 400), tokens(random, 50, 160)
    result = run(features(label, smoothing=3.5), {"x": x, "y": y}, {"x": new, "y": y[:50]}, batches=3, labels=["y"])
    encoder = TargetEncoder(target_type=target_type, smooth=3.5, cv=PredefinedSplit(folds_of(result.plan, 400)))
    in_train = encoder.fit_transform(np.array(x)[:, None], as_written(y))
    np.testing.assert_allclose(result.train["x"], in_train.squeeze(), atol=1e-12)
    np.testing.assert_allclose(result.other["x"], encoder.transform(np.array(new)[:, None]).squeeze(), atol=1e-12)


def test_with_random_labels_train_learns_nothing():
    random = np.random.default_rng(1)
    train = {"x": tokens(random, 6000, 2000), "y": random.integers(0, 2, 6000)}
    result = run(features({"type": "int"}, "zscore", smoothing=1), train, train)
    assert abs(np.corrcoef(result.train["x"], train["y"])[0, 1]) < 0.05
    assert np.corrcoef(result.other["x"], train["y"])[0, 1] > 0.5, "as the same rows would outside train"
    assert (np.mean(result.train["x"]), np.std(result.train["x"])) == pytest.approx((0, 1), abs=1e-9)


@pytest.mark.parametrize("changed", [None, 1e30])
def test_no_bit_of_a_row_depends_on_its_label(changed):
    random = np.random.default_rng(2)
    x = [f'["a", "a", "{token}", null]' for token in tokens(random, 60, 5)]
    y, spec = random.normal(size=60).tolist(), features({"type": "float", "optional": True}, shape=[None])
    before, after = (run(spec, {"x": x, "y": labels}).train["x"] for labels in (y, [changed, *y[1:]]))
    assert before[0] == after[0]
    assert before != after


def test_the_items_of_lists_count_but_the_prior_is_of_labeled_rows():
    train = {"x": ['["a", "a", "b"]', '["a"]', "[]", None, '["b", "c"]'] * 4, "y": [1, 0, 1, 1, None] * 4}
    spec = features({"type": "int", "optional": True}, shape=[None], smoothing=4)
    result = run(spec, train, {"x": ['["a", "b", "c", "new", null]'], "y": [None]})
    assert result.other["x"] == [[(8 + 3) / 16, (4 + 3) / 8, 0.75, 0.75, 0.75]]


def test_a_group_shares_a_fold():
    train = {"x": np.repeat(range(40), 5), "y": np.repeat(np.arange(40) % 2, 5)}
    spec = features({"type": "int"}, smoothing=0)
    assert np.mean(np.equal(run(spec, train).train["x"], train["y"])) > 0.9
    grouped = run(spec, train, split={"group_by": "x"}).train["x"]
    assert len(set(grouped)) <= 5, "each row has only the prior of the other folds"


def test_folds_go_by_the_seed():
    train = {"x": ["a"] * 50, "y": range(50)}
    first, again, other = (run(features({"type": "int"}), train, seed=seed).train["x"] for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(("most", "batches", "needed"), [(179, 1, 180), (59, 10, 60), (179, 10, 180)])
def test_too_many_means_are_refused_in_a_batch_in_the_merge_or_at_the_fit(monkeypatch, most, batches, needed):
    spec = features({"type": "int", "steps": [{"label": {"classes": [0, 1, 2]}}]}, folds=2)
    rows = {"x": range(20), "y": np.arange(20) % 3}
    monkeypatch.setattr(label_sums, "MOST_MEANS", most)
    with pytest.raises(DataError, match=f"a label of 3 classes needs at least {needed}. Put `vocabulary"):
        run(spec, rows, batches=batches)
    monkeypatch.setattr(label_sums, "MOST_MEANS", 180)
    assert np.shape(run(spec, rows, batches=batches).train["x"]) == (20, 3)


def test_labels_in_one_fold_are_too_few():
    with pytest.raises(DataError, match="'y' has no value in train outside one fold"):
        run(features({"type": "int"}), {"x": ["a", "a"], "y": [0, 1]}, split={"group_by": "x"})


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (features({"type": "string"}), "Give that feature a step such as `label`"),
        (features({"type": "float", "shape": [None]}), "a vector of a fixed length"),
        (features({"type": "int"}, of="yy"), "no feature 'yy'. Did you mean 'y'"),
        (features({"type": "int"}, of="x"), "has a `target_mean` itself"),
        (features({"type": "int"}, smoothing=-1), "a number of rows"),
        (features({"type": "int"}, folds=1), "folds"),
        (features({"type": "int"}, {"zscore": {"per": "x"}}), "would bring each row's own label"),
        (features({"type": "int"}, {"bucketize": 9}, {"target_mean": "y"}), "would bring each row's own label"),
        (features({"type": "int", "steps": [{"zscore": {"per": "x"}}]}), "would bring each row's own label"),
    ],
)
def test_mistakes(spec, message):
    with pytest.raises(SpecError, match=message):
        require_no_hazards(Plan.of(Spec.load({"features": spec})))
