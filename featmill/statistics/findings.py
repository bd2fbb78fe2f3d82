"""The warnings that the statistics give. Each needs an effect that is large, and too large to be chance."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from featmill.errors import counted, listing, show
from featmill.plan.feature import PlannedFeature
from featmill.plan.plan import Plan
from featmill.statistics.charts import number_text
from featmill.statistics.describe import Description
from featmill.statistics.distances import kolmogorov_smirnov, l_infinity, missing_share
from featmill.statistics.figures import Figures
from featmill.statistics.observe import TRAIN
from featmill.statistics.sampling import SAMPLED_ROWS

_LEAST_ROWS = 30
_HIGH_OOV = 1 / 3
_HIGH_OOV_ABOVE_TRAIN = 0.1
_GIVEAWAY_SCORE = 0.9
_ID_LIKE_SHARE = 0.88  # Four standard errors of the distinct count below 1.
_LEAST_ID_LIKE_VALUES = 100
_LEAST_DRIFT = 0.05
# The rows of a group are alike, so splits by group differ more by chance than their sizes suggest.
_LEAST_DRIFT_OF_GROUPS = 0.2
# The chance that a random split raises a warning of drift for any feature at all.
_FALSE_ALARM = 1e-3
# Features are correlated, so rows coincide more often than their features' separate chances multiply out to.
_ALLOWANCE_FOR_CORRELATION = 5
_SPELLED_OUT = 5

# How far the shares of two samples of these sizes may differ.
_Limit = Callable[[int, int], float]


@dataclass(frozen=True)
class Finding:
    """`topic` says in a word or two what is wrong with the feature."""

    topic: str
    feature: str | None
    message: str


@dataclass(frozen=True)
class Twins:
    """The rows of a split whose features occur in train; where the first is, and where its twin is."""

    split: str
    rows: int
    example: str
    in_train: str


def find_all(
    plan: Plan,
    raw: Mapping[str, Description],
    encoded: Mapping[str, Description],
    twins: Sequence[Twins],
    sizes: Mapping[str, int],
) -> list[Finding]:
    found = [*_leaks(twins, [one for name, one in raw.items() if name not in plan.labels], sizes)]
    found += [finding for name in plan.labels if name in encoded for finding in _absent_classes(encoded[name])]
    keys, limit = _split_keys(plan), _drift_limit(plan, len(raw) * len(sizes))
    for feature in plan.features:
        one = raw.get(feature.name)  # A label has no statistics where every split is unlabeled.
        if one is None or TRAIN not in one.splits or not feature.columns():
            continue
        found += [*_giveaways(one), *_constant(one, encoded.get(feature.name))]
        # To split or to `sample` by a column makes the splits differ in it, and the spec's author knows that.
        is_key = {column.name for column in feature.columns()} <= keys
        id_like = [] if feature.name in plan.labels else list(_id_like(one, feature, sum(sizes.values())))
        drift = [] if is_key else _lasting_drift(one, encoded.get(feature.name), limit)
        found += id_like or [*_high_oov(one), *drift]
    return found


def warnings_of(findings: Iterable[Finding]) -> list[str]:
    """Where many features have the same fault, one warning names the rest."""
    by_topic: dict[str, list[Finding]] = {}
    for finding in findings:
        by_topic.setdefault(finding.topic, []).append(finding)
    warnings = []
    for topic, alike in by_topic.items():
        shown = len(alike) if len(alike) <= _SPELLED_OUT + 1 else _SPELLED_OUT
        warnings += [finding.message for finding in alike[:shown]]
        if rest := [finding.feature for finding in alike[shown:]]:
            warnings.append(f"The warning `{topic}` also holds for {listing(rest)}. stats/summary.json has each.")
    return warnings


def _split_keys(plan: Plan) -> set[str]:
    sources = [source for source, where in plan.splits.sources_of(TRAIN) if "stratify_by" not in where]
    return {column.name for source in sources for column in source.columns()}


def _leaks(twins: Sequence[Twins], features: Sequence[Description], sizes: Mapping[str, int]) -> Iterator[Finding]:
    """With only a few categories for features, most rows have a twin, and that is no leak."""
    coincidence = _ALLOWANCE_FOR_CORRELATION * math.prod(feature.coincidence for feature in features)
    by_chance = -math.expm1(-coincidence * sizes.get(TRAIN, 0))
    leaks = [one for one in twins if _is_surprising(one.rows, by_chance * sizes[one.split])]
    if leaks:
        counts = (f"{one.rows:,} of {counted(sizes[one.split], 'row')} of {one.split}" for one in leaks)
        example, twin = leaks[0].example, leaks[0].in_train
        twin = twin.removeprefix(f"{example.rpartition(', ')[0]}, ")  # The same file isn't named twice.
        found = f"The features of {' and of '.join(counts)} also occur in train: {example} repeats {twin}."
        advice = "Copies flatter a model's scores. Remove them, or keep them in one split with `split.group_by`."
        yield Finding("leak", None, f"{found} {advice}")


def _is_surprising(count: int, expected: float) -> bool:
    """By Chernoff's bound, so many have a chance of under 1%."""
    if count <= expected or not expected:
        return count > expected
    return count * (1 + math.log(expected) - math.log(count)) - expected < math.log(0.01)


def _absent_classes(label: Description) -> Iterator[Finding]:
    if label.absent_classes:
        found = "; ".join(f"{split} lacks {listing(classes)}" for split, classes in label.absent_classes.items())
        advice = "Use `split.stratify_by`, or add rows of the rare classes."
        yield Finding(
            "absent class", label.name, f"Not every class of {show(label.name)} is in every split: {found}. {advice}"
        )


def _giveaways(one: Description) -> Iterator[Finding]:
    for label, score in one.scores.items():
        if score >= _GIVEAWAY_SCORE:
            found = f"{show(one.name)} all but gives away the label {show(label)} (it scores {score:.2f} of 1 alone)"
            yield Finding("giveaway", one.name, f"{found}. Remove it unless it is known at the time of prediction.")


def _is_constant(one: Description) -> bool:
    train = one.splits[TRAIN]
    if train["missing"] == train["rows"]:
        return True
    return not train["missing"] and train["distinct"] <= 1 and train.get("length", {}).get("distinct", 1) == 1


def _constant(raw: Description, encoded: Description | None) -> Iterator[Finding]:
    train, name = raw.splits[TRAIN], show(raw.name)
    if train["rows"] < _LEAST_ROWS:
        return
    if _is_constant(raw):
        found = "is missing" if train["missing"] else "has the same value"
        yield Finding("constant", raw.name, f"{name} {found} in every row of train. Remove it, or check its column.")
    elif encoded and _is_constant(encoded) and _oov_rate(train) < 1:  # The vocabulary warns of that itself.
        yield Finding("constant", raw.name, f"The steps of {name} give every row of train the same value. Check them.")


def _id_like(one: Description, feature: PlannedFeature, rows: int) -> Iterator[Finding]:
    train, kind = one.splits[TRAIN], one.described.kind
    if kind.shape or train["values"] < _LEAST_ID_LIKE_VALUES or train["distinct"] < _ID_LIKE_SHARE * train["values"]:
        return
    if one.described.role == "category":  # Sentences differ too, but they are cut into words or have spaces.
        is_id = (
            not feature.kinds({})[-1].shape and sum(" " in token for token, _ in train["top"]) < len(train["top"]) / 2
        )
    else:  # Measurements from so narrow a range would repeat more often.
        is_id = kind.type == "int" and train["max"] - train["min"] < 2 * rows
    if is_id:
        found = f"{show(one.name)} looks like an id: nearly all of its {train['values']:,} values in train differ"
        yield Finding("id-like", one.name, f"{found}. A model can only memorize it, so don't train on it.")


def _oov_rate(figures: Figures) -> float:
    return figures["oov"]["unseen"] / figures["oov"]["tokens"] if "oov" in figures else 0.0


def _high_oov(one: Description) -> Iterator[Finding]:
    rates = {split: _oov_rate(figures) for split, figures in one.splits.items() if "oov" in figures}

    def is_high(rate: float, tokens: int) -> bool:
        at_least = rate - 2 * math.sqrt(rate * (1 - rate) / tokens)
        return tokens >= _LEAST_ROWS and at_least > min(_HIGH_OOV, rates.get(TRAIN, 0) + _HIGH_OOV_ABOVE_TRAIN)

    if rates.get(TRAIN) != 1 and any(
        is_high(rate, one.splits[split]["oov"]["tokens"]) for split, rate in rates.items()
    ):
        found = ", ".join(f"{rate:.0%} in {split}" for split, rate in rates.items())
        advice = "Keep more tokens, add `oov_buckets`, or use `hash`."
        yield Finding("high OOV", one.name, f"Many values of {show(one.name)} are out of vocabulary: {found}. {advice}")


def _lasting_drift(raw: Description, encoded: Description | None, limit: _Limit) -> list[Finding]:
    """A difference that the steps take away, such as one of spelling that a `map` mends, harms no model."""
    found = list(_drift(raw, limit))
    if (
        found
        and encoded
        and TRAIN in encoded.splits
        and not encoded.described.kind.shape
        and not any(_drift(encoded, limit))
    ):
        return []
    return found


def _drift_limit(plan: Plan, comparisons: int) -> _Limit:
    least = _LEAST_DRIFT_OF_GROUPS if plan.splits.rule and plan.splits.rule.group_by else _LEAST_DRIFT
    certainty = math.log(2 * 4 * comparisons / _FALSE_ALARM) / 2

    def limit(first: int, second: int) -> float:
        """The Dvoretzky-Kiefer-Wolfowitz bound, and what the percentiles and the lists of top values may be off by."""
        return max(least, math.sqrt(certainty * (1 / first + 1 / second)) + 0.02) if first and second else math.inf

    return limit


def _drift(one: Description, limit: _Limit) -> Iterator[Finding]:
    train = one.splits[TRAIN]
    others = {split: figures for split, figures in one.splits.items() if split != TRAIN}
    found = [text for split, other in others.items() if (text := _difference(one, train, other, split, limit))]
    if found:
        message = f"{show(one.name)} differs between the splits far more than chance allows: {'; '.join(found)}."
        yield Finding("drift", one.name, message)


def _difference(one: Description, train: Figures, other: Figures, split: str, limit: _Limit) -> str | None:
    def versus(what: str, first: str, second: str) -> str:
        return f"{what} {first} in train and {second} in {split}"

    def present(figures: Figures) -> int:
        """The rows with a value that the figures rest on."""
        if figures["exact"] and not figures.keys() & {"length", "bytes"}:
            return figures["rows"] - figures["missing"]
        return round(min(figures["rows"], SAMPLED_ROWS) * (1 - missing_share(figures)))

    if abs(missing_share(train) - missing_share(other)) > limit(train["rows"], other["rows"]):
        return versus("the share of gaps is", f"{missing_share(train):.0%}", f"{missing_share(other):.0%}")
    allowed = limit(present(train), present(other))
    if one.described.role == "category":
        distance, token, first, second = l_infinity(train, other)
        if distance > allowed and token is not None:
            return versus(f"the share of {show(token)} is", f"{first:.0%}", f"{second:.0%}")
    for what, part in (("half", None), ("half of the lengths", "length"), ("half of the sizes in bytes", "bytes")):
        before, after = (figures.get(part, {}) if part else figures for figures in (train, other))
        if kolmogorov_smirnov(before, after) > allowed:
            is_time = not part and one.described.kind.type == "timestamp"
            return versus(f"the middle {what} is", _middle(before, is_time), _middle(after, is_time))
    return None


def _middle(figures: Figures, is_time: bool) -> str:
    return " to ".join(number_text(figures["percentiles"][percent], is_time) for percent in (25, 75))
