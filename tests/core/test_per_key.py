"""`zscore`, `minmax` and `fill` with `per`, `name` and `fit`; and `frequency`."""

import contextlib
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featmill import Spec, SpecError
from featmill.plan.hazards import require_no_hazards
from featmill.plan.plan import Plan
from featmill.summaries import by_key, exact_sums
from tests.plain import one, run

TYPES = {"input": {"types": {"k": "string", "n": "int", "f": "float"}}}


def frame(rows, seed=0):
    random = np.random.default_rng(seed)
    columns = {"k": random.choice(["a", "b", "c", None], rows), "n": random.integers(0, 30, rows)}
    values = np.round(random.lognormal(size=rows) * 10.0 ** (columns["n"] % 4), 1)
    return pd.DataFrame(columns | {"x": np.where(random.random(rows) < 0.2, np.nan, values)})


def cells(table):
    return {name: [None if pd.isna(value) else value for value in column] for name, column in table.items()}


def by_pandas(train, rows, statistic):
    """Each row's figure, from its key's values in train or else from all."""
    of_keys = train.dropna().groupby(["k", "n"]).x.agg(statistic).rename("figure")
    return rows.join(of_keys, on=["k", "n"]).figure.fillna(statistic(train.x.dropna()))


def scaled(train, rows, origin, unit):
    return (rows.x - by_pandas(train, rows, origin)) / by_pandas(train, rows, unit).replace(0, 1)


@pytest.mark.parametrize(
    ("step", "options", "expected"),
    [
        ("zscore", {}, lambda *both: scaled(*both, lambda x: x.mean(), lambda x: x.std(ddof=0))),
        ("minmax", {}, lambda *both: scaled(*both, lambda x: x.min(), lambda x: x.max() - x.min())),
        ("fill", {"with": "mean"}, lambda train, rows: rows.x.fillna(by_pandas(train, rows, lambda x: x.mean()))),
        ("fill", {"with": "median"}, lambda train, rows: rows.x.fillna(by_pandas(train, rows, lambda x: x.median()))),
        ("fill", {"with": "mode"}, lambda train, rows: rows.x.fillna(by_pandas(train, rows, lambda x: x.mode()[0]))),
    ],
)
def test_each_key_has_the_figures_of_pandas(step, options, expected):
    train, other = frame(300), frame(300, seed=1)
    features = {"x": {"type": "float", "optional": True, "steps": [{step: {"per": ["k", "n"], **options}}]}}
    result = run(features, cells(train), cells(other), batches=4, **TYPES)
    assert not result.rejects
    for rows, found in ((train, result.train), (other, result.other)):
        np.testing.assert_allclose(np.array(found["x"], float), expected(train, rows), rtol=1e-12, atol=1e-12)


def test_the_commonest_text_of_a_key():
    train = {"x": ["u", "v", "v", "w", "u", "w", "w", None], "k": ["a", "a", "a", "b", "b", None, None, "c"]}
    features = {"x": {"type": "string", "steps": [{"fill": {"with": "mode", "per": "k"}}]}}
    result = run(features, train, {"x": [None] * 4, "k": ["a", "b", "c", None]}, **TYPES)
    assert result.other["x"] == ["v", "u", "w", "w"]


def test_keys_whose_parts_run_together_stay_apart():
    train = {"x": [1, 2, None, None], "k": ["a,", "a", "a,", "a"], "j": ["b", ",b", "b", ",b"]}
    features = {"x": {"type": "int", "steps": [{"fill": {"with": "mean", "per": ["k", "j"]}}]}}
    assert run(features, train, input={"types": {"k": "string", "j": "string"}}).train["x"] == [1, 2, 1, 2]


def test_a_key_that_is_constant_but_for_rounding_is_not_scaled_up():
    train = {"x": [0.3, 0.1 + 0.2, 1e12 + 0.1, 1e12 + 0.1, 1e12 + 0.1], "k": list("aabbb")}
    for step in ("zscore", "minmax"):
        found = run({"x": {"type": "float", "steps": [{step: {"per": "k"}}]}}, train, **TYPES).train["x"]
        assert found[:2] == pytest.approx([0, 0], abs=1e-15)
        assert found[2:] == [0, 0, 0]


def test_the_median_of_a_large_key_is_the_same_in_any_batches(monkeypatch):
    monkeypatch.setattr(by_key, "SAMPLE_SIZE", 5)
    train = {"x": [*range(200), None, None], "k": ["a"] * 197 + ["b"] * 3 + ["a", "b"]}
    features = {"x": {"type": "int", "steps": [{"fill": {"with": "median", "per": "k"}}]}}
    first, second = (run(features, train, batches=count, **TYPES).train["x"][-2:] for count in (1, 7))
    assert first == second
    assert first[0] != 98, "the median of all of a's values"
    assert first[1] == 198


def test_a_list_takes_a_shared_fit_and_its_keys_without_adding_to_it():
    features = {
        "past": {"type": "int", "shape": [None], "steps": [{"zscore": {"name": "t", "fit": False}}]},
        "now": {
            "type": "float",
            "steps": [{"fill": {"with": "mean", "name": "t"}}, {"zscore": {"per": "k", "name": "t"}}],
        },
        "next": {"type": "float", "steps": [{"fill": {"name": "t", "fit": False}}]},
        "t": {"from": "k", "type": "string", "steps": ["vocabulary"]},
    }
    train = {"now": [0, 2, 10, 30], "past": ["[1, 4]", "[]", "[50]", "[0]"], "next": [None] * 4, "k": list("aabb")}
    result = run(features, train, **TYPES).train
    assert result["now"] == [-1, 1, -1, 1]
    assert result["past"] == [[0, 3], [], [3], [-2]]
    assert result["next"] == [10.5] * 4


def test_features_of_one_name_are_fitted_together():
    features = {
        name: {"type": type, "steps": [{"minmax": {"name": "both"}}]} for name, type in (("a", "int"), ("b", "float"))
    }
    assert run(features, {"a": [0, 1], "b": [2, 4]}).train == {"a": [0, 0.25], "b": [0.5, 1]}


def test_positions_keep_their_keys_beside_a_missing_vector():
    steps = [{"minmax": {"per": "k", "per_position": True}}]
    train = {"x": [None, "[0, 10]", "[2, 30]", "[5, 0]", "[9, 1]"], "k": list("baabb")}
    result = run({"x": {"type": "float", "shape": [2], "optional": True, "steps": steps}}, train, **TYPES)
    assert result.train["x"] == [None, [0, 0], [1, 1], [0, 0], [1, 1]]


def test_keys_that_are_always_missing_draw_a_warning():
    result = run({"x": {"type": "int", "steps": [{"zscore": {"per": "k"}}]}}, {"x": [1, 3], "k": [None] * 2}, **TYPES)
    assert result.train["x"] == [-1, 1]
    assert "ignores `per`" in result.fits["x.steps[0].zscore"].warnings[0]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([{"zscore": {"per": "f"}}], "'f' is float. Give it another type"),
        ([{"zscore": {"fit": False}}], "Give both the same `name`"),
        ([{"zscore": {"name": "typo", "fit": False}}], "no feature fits the zscore 'typo'"),
        ([{"zscore": {"name": "s", "per": "n"}}], "has `per` .* elsewhere"),
        ([{"fill": {"value": 0, "per": "k"}}], "takes no `per`"),
        ([{"fill": {"name": "s"}}], "says what to fill with"),
    ],
)
def test_mistakes(steps, message):
    features = {
        "a": {"type": "float", "steps": [{"zscore": {"name": "s", "per": "k"}}]},
        "x": {"type": "float", "steps": steps},
    }
    with pytest.raises(SpecError, match=message):
        Plan.of(Spec.load({"features": features, **TYPES}))


def test_a_label_is_no_key_unless_its_column_is_a_feature_too():
    features = {
        "y": {"from": "k", "type": "string", "steps": ["label"]},
        "x": {"type": "float", "steps": [{"fill": {"with": "median", "per": "k"}}]},
    }
    with pytest.raises(SpecError, match=r"features.x.steps.*`per` has 'k', the column of the label 'y'"):
        require_no_hazards(Plan.of(Spec(features=features, labels=["y"])))
    require_no_hazards(Plan.of(Spec(features=features | {"k": {"type": "string"}}, labels=["y"])))


@pytest.mark.parametrize(
    ("label", "key", "is_refused"),
    [
        ({"compute": "delay > 15"}, "delay", True),
        ({"compute": "delay > x"}, "late", True),
        ({"from": "late"}, "delay", True),
        ({"from": ["delay", "gate"], "type": "int"}, "late", True),
        ({"compute": "delay > gate"}, "gate", False),
    ],
)
def test_a_label_is_no_key_by_way_of_derive_or_compute(label, key, is_refused):
    features = {"y": label, "x": {"type": "float", "steps": [{"zscore": {"per": key}}]}}
    sections = {"derive": {"late": {"compute": "delay > 15"}}, "input": {"types": {"delay": "int", "gate": "int"}}}
    refusal = pytest.raises(SpecError, match="'delay', the column of the label 'y'")
    with refusal if is_refused else contextlib.nullcontext():
        require_no_hazards(Plan.of(Spec(features=features, labels=["y"], **sections)))


def test_frequency_is_the_share_among_the_values_that_are_present():
    train = frame(200).k
    result = one("string", ["frequency"], cells({"x": train})["x"], ["a", "new", None], batches=3, optional=True)
    shares = train.value_counts(normalize=True)
    np.testing.assert_array_equal(np.array(result.train["x"], float), train.map(shares))
    assert result.other["x"] == [shares["a"], 0, None]


ANY_SIZE = st.floats(-1e300, 1e300) | st.floats(1.7e9, 1.7e9 + 1) | st.integers(-5, 5).map(float)


@given(st.lists(st.lists(ANY_SIZE, min_size=1, max_size=5), min_size=1, max_size=3))
def test_exact_sums_give_what_fractions_do(groups):
    def figures(groups):
        counts = np.array([len(group) for group in groups])
        given = np.concatenate(groups), np.repeat(np.arange(len(groups)), counts), len(groups)
        sums, squares = exact_sums.sums_of(*given), exact_sums.sums_of_squares(*given)
        return list(zip(exact_sums.quotients(sums, counts), exact_sums.deviations(sums, squares, counts), strict=True))

    for group, (mean, deviation) in zip(groups, figures(groups), strict=True):
        exact = sum(map(Fraction, group)) / len(group)
        variance = sum((Fraction(value) - exact) ** 2 for value in group) / len(group)
        root = Fraction(math.isqrt(int(variance * 4**1200)), 2**1200)
        assert abs(mean - float(exact)) <= math.ulp(mean)
        assert abs(deviation - float(root)) <= 2 * math.ulp(deviation)
        assert figures([group]) == [(mean, deviation)], "a group's figures don't depend on the others"
