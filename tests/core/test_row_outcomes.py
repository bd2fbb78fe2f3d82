"""What becomes of a row doesn't depend on the order of the spec's entries, nor on where a fitted step stands."""

from itertools import permutations

import pytest

from featmill import DataError, Spec, SpecError
from featmill.plan.hazards import require_no_hazards
from featmill.plan.plan import Plan
from tests.building import write
from tests.plain import one, run

X = {"x": {"type": "int"}}
TOO_LONG = "longer than the `length` of `pad`"


@pytest.mark.parametrize("order", list(permutations(["x", "kind", "ratio"])), ids=" ".join)
def test_a_row_that_fails_any_filter_is_filtered(order):
    conditions = {"x": {"min": 0}, "kind": {"one_of": ["a"]}, "ratio": {"min": 0}}
    result = run(
        X,
        {"x": [1, "oops", 0, "oops", 0, 2], "kind": "abbaaa"},
        filter={name: conditions[name] for name in order},
        derive={"ratio": {"compute": "1 / x"}},
        input={"types": {"kind": "string"}},
    )
    assert (result.train["x"], result.filtered, list(result.reasons())) == ([1, 2], 2, [4, 5])


def test_the_check_of_a_derived_column_holds_though_nothing_reads_it():
    derive = {"speed": {"compute": "x / s", "check": {"max": 200}}, "unchecked": {"compute": "x / 0"}}
    result = run(X, {"x": [1, 900, 2], "s": [1, 1, "?"]}, derive=derive, input={"types": {"s": "int"}})
    assert result.train["x"] == [1]
    assert result.reasons() == {2: "above the maximum, 200", 3: "not an integer of at most 64 bits"}


def test_a_cross_after_a_fill_is_missing_where_the_other_column_is():
    feature = {"type": "string", "optional": True, "steps": [{"fill": "m"}, {"cross": {"with": "b", "buckets": 1}}]}
    result = run({"x": feature}, {"x": ["x", "y"], "b": ["p", None]}, input={"types": {"b": "string"}})
    assert (result.train["x"], result.kind().optional) == ([0, None], True)


@pytest.mark.parametrize(
    "steps",
    [
        ["split", "vocabulary", {"pad": 2}],
        ["split", "label", {"prepend": 7}, {"pad": {"length": 3, "value": -1}}],
        [{"fill": {"with": "mode"}}, "split", "vocabulary", {"fill": 0}, {"pad": 2}],
    ],
    ids=str,
)
def test_a_list_too_long_to_pad_is_a_reject_after_a_fitted_step(steps):
    result = one("string", steps, ["a b", "c d e", "a"])
    assert (result.reasons(), len(result.train["x"])) == ({2: TOO_LONG}, 2)


def test_too_many_word_pieces_are_a_reject(tmp_path):
    steps = [{"wordpiece": write(tmp_path / "vocab.txt", "[PAD]\n[UNK]\na\n##a\n")}, {"pad": 3}]
    result = one("string", steps, ["aa", "aaaa", "a b"])
    assert (result.train["x"], result.reasons()) == ([[2, 3, 0], [2, 1, 0]], {2: TOO_LONG})


def test_a_value_that_fails_whatever_fills_the_others_is_a_reject():
    result = one("float", [{"fill": {"with": "mean"}}, "log1p"], [0, -2, None])
    assert (result.train["x"], result.reasons()) == ([0, 0], {2: "log1p needs a value above -1"})


def test_a_failure_that_depends_on_the_fit_fails_the_build():
    with pytest.raises(DataError, match="record 1, feature 'x'"):
        one("float", ["zscore", "log1p"], [0, 10, 10, 10])


@pytest.mark.parametrize("step", ["zscore", "minmax"])
def test_a_column_that_differs_by_rounding_alone_is_a_constant(step):
    result = one("float", [step], [0.3, 0.3, 0.1 + 0.2], other=[0.31])
    assert result.train["x"] + result.other["x"] == pytest.approx([0, 0, 0, 0.01], abs=1e-12)
    assert "same value in every row of train" in result.fits[f"x.steps[0].{step}"].warnings[0]


def test_rounding_makes_no_buckets_and_small_differences_still_count():
    assert one("float", [{"bucketize": 2}], [0.3, 0.3, 0.1 + 0.2]).train["x"] == [0, 0, 0]
    assert one("float", ["zscore"], [1e-20, 3e-20]).train["x"] == pytest.approx([-1, 1])
    assert one("float", ["minmax"], [1700000000.0, 1700000000.5]).train["x"] == [0, 1]


def test_padding_is_never_the_id_of_a_token():
    features = {
        "x": {"type": "string", "steps": ["split", {"vocabulary": {"name": "words"}}, {"pad": 3}]},
        "y": {"from": "x", "type": "string", "steps": ["split", {"vocabulary": {"name": "words", "fit": False}}]},
    }
    result = run(features, {"x": ["a a b", "a"]})
    assert result.train == {"x": [[1, 1, 2], [1, 0, 0]], "y": [[1, 1, 2], [1]]}
    assert result.tokens("words") == ["<pad>", "a", "b"]
    assert one("string", ["split", "vocabulary", {"pad": {"length": 2, "value": 0}}], ["a"]).tokens() == ["a"]


@pytest.mark.parametrize("step", ["vocabulary", "label", {"bucketize": 3}], ids=str)
def test_padding_that_would_read_as_a_real_id_is_refused(step):
    def plan(pad):
        return Plan.of(Spec(features={"x": {"type": "int", "shape": [None], "steps": [step, {"pad": pad}]}}))

    with pytest.raises(SpecError, match=r"x.steps\[1\]: `pad` would add 0.*`value`"):
        require_no_hazards(plan(3))
    require_no_hazards(plan({"length": 3, "value": -1}))


def test_a_split_by_time_that_would_train_on_the_future_is_refused():
    split = {"order_by": "x", "sizes": {"test": 0.1, "train": 0.8, "val": 0.1}}
    with pytest.raises(SpecError, match="'test' is listed before 'train'"):
        require_no_hazards(Plan.of(Spec(features=X, split=split)))
