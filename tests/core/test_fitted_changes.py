"""With `fitted`, everything that a fitted value depends on must be as it was."""

import pytest

from featmill import Spec
from featmill.plan.changes import Comparison
from featmill.plan.plan import Plan
from featmill.spec.overrides import with_fitted, with_inputs

DERIVE = {"d": {"from": "y", "type": "float"}, "twice": {"compute": "2 * d"}}
FEATURES = {
    "z": {"from": "twice", "steps": ["zscore"]},
    "c": {"compute": "y / 1", "steps": ["zscore"]},
    "v": {"from": ["x", "y"], "type": "float", "steps": [{"zscore": {"per_position": True}}]},
    "w": {"type": "string", "steps": [{"vocabulary": {"name": "words", "min_count": 2}}]},
    "k": {"from": "w", "type": "string", "steps": [{"cross": {"with": "zip", "buckets": 9}}]},
}
JOIN = {"files": "t.csv", "key": "w", "as": "t"}
INPUT = {"missing": ["-999"], "types": {"zip": "int"}, "join": [JOIN]}


def changes(derive=(), features=(), input=()):
    old = Spec(input=INPUT, derive=DERIVE, features=FEATURES)
    features = {name: feature for name, feature in (FEATURES | dict(features)).items() if feature}
    new = Spec(input=INPUT | dict(input), derive=DERIVE | dict(derive), features=features)
    stored = Spec.load(old.to_dict())
    return [(".".join(map(str, where)), what) for where, what in Comparison(Plan.of(new), Plan.of(stored)).changes()]


def words(**options):
    return {"from": "w", "type": "string", "steps": [{"vocabulary": {"name": "words", **options}}]}


@pytest.mark.parametrize(
    ("change", "where", "what"),
    [
        ({"derive": {"d": DERIVE["d"] | {"steps": ["log1p"]}}}, "derive.d.steps.0", "`log1p` here, but was absent"),
        ({"derive": {"twice": {"compute": "3 * d"}}}, "derive.twice", "'3 * d' here, but had `compute` '2 * d'"),
        ({"derive": {"x": {"compute": "y + 1"}}}, "derive.x", "'x' is derived here, but was an input column"),
        ({"features": {"c": FEATURES["c"] | {"compute": "y / 1000"}}}, "features.c", "'y / 1000' here"),
        (
            {"features": {"v": FEATURES["v"] | {"from": ["y", "x"]}}},
            "features.v",
            "'y', 'x' here, but had `from` 'x', 'y'",
        ),
        ({"features": {"w": FEATURES["w"] | {"from": "city"}}}, "features.w", "`from` 'city' here"),
        ({"features": {"w": None, "more": words(min_count=3)}}, "features.more.steps.0", "`min_count` 3 here"),
        ({"input": {"types": {"zip": "string"}}}, "features.k", "'zip' is read as string here, but was int"),
        ({"input": {"missing": []}}, "input.missing", "but was ['-999']"),
        ({"input": {"join": [JOIN | {"key": "zip"}]}}, "input.join.0.key", "but was {'w': 'w'}"),
        ({"input": {"join": [JOIN | {"missing": ["0"]}]}}, "input.join.0.missing", "but was []"),
    ],
    ids=str,
)
def test_a_change_is_named_with_its_place(change, where, what):
    found_where, found = changes(**change)[0]
    assert found_where == where
    assert what in found


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"features": {"c": FEATURES["c"] | {"compute": "(y/1)", "check": {"min": 0}}}},
        {"features": {"z": None}, "derive": {"twice": {"compute": "3 * d"}}},
        {"features": {"w": None, "more": words()}},
        {"input": {"delimiter": ";", "decimal": ",", "join": [JOIN | {"files": "today.csv"}]}},
    ],
    ids=str,
)
def test_what_no_fitted_value_depends_on_may_change(change):
    assert changes(**change) == []


@pytest.mark.parametrize("files", ["a.csv", {"train": "a.csv", "test": "b.csv"}], ids=str)
def test_new_rows_make_one_split_whatever_the_spec_says_of_others(files):
    spec = Spec(
        input={"files": files},
        features={"x": {"type": "int", "steps": ["zscore"]}, "y": {"type": "int"}},
        labels=["y"],
        split={"stratify_by": "y", "sizes": {"train": 0.8, "val": 0.2}},
        sample={"by": "y", "rates": {0: 0.5}},
        unlabeled=["val"],
        output={"shards": {"train": 4}},
    )
    assert Plan.of(with_inputs(with_fitted(spec, "old", False), ["new=c.csv"])).splits.names == ["new"]
