"""How far each feature of one build is from the same feature of another."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from featmill.dataset.dataset import Dataset
from featmill.errors import DataError, show
from featmill.manifest.contents import SPEC
from featmill.plan.plan import Plan
from featmill.spec.model import Spec
from featmill.statistics import SUMMARY
from featmill.statistics.charts import number_text
from featmill.statistics.distances import jensen_shannon, l_infinity, missing_share
from featmill.statistics.figures import Figures
from featmill.statistics.oov import Lookups
from featmill.statistics.own_values import hides_raw_drift, own_keywords, own_steps

L_INFINITY, JENSEN_SHANNON = "L-infinity", "Jensen-Shannon"
# With fewer, the OOV rate of the splits that were not fitted on says too little.
_LEAST_HELD_OUT_TOKENS = 100


@dataclass(frozen=True)
class Distance:
    """`is_expected` marks a change that newer data always shows."""

    feature: str
    part: str
    measure: str
    distance: float
    detail: str
    is_expected: bool = False


@dataclass(frozen=True)
class Summary:
    """A data set's statistics of each feature, and the split to compare.

    Attributes:
        own: for each feature whose own values are not its raw ones, their statistics, or None if it has none.
        reuses_fits: it was built with an earlier build's fits.
    """

    raw: dict[str, Figures]
    own: dict[str, Figures | None]
    split: str
    reuses_fits: bool

    @classmethod
    def of(cls, data: Dataset, split: str) -> Self:
        if SUMMARY not in data.manifest["files"]:
            advice = "To have them, build it with `featmill build` or BuildDataset."
            raise DataError(f"{data.path} has no statistics to compare, as it was written from encoded rows. {advice}")
        try:
            summary = json.loads(data.stored.read(SUMMARY))
            raw, encoded = summary["raw"], summary["encoded"]
        except (ValueError, KeyError):
            raise DataError(f"The {SUMMARY} in {data.path} is damaged. Copy it again, or rebuild it.") from None
        own = summary["own"] if "own" in summary else _own_among_encoded(data, encoded)
        return cls(raw, own, split, "fitted_from" in data.manifest)


def _own_among_encoded(data: Dataset, encoded: dict[str, Figures]) -> dict[str, Figures | None]:
    """For statistics with no section of own values: the encoded ones, where no step comes after the own values."""
    plan = Plan.of(Spec.stored(data.stored.read(SPEC)))
    own: dict[str, Figures | None] = {}
    for feature in filter(own_steps, plan.features):
        own[feature.name] = None
        if own_steps(feature) == len(feature.steps) and feature.name in encoded and not plan.spec.preprocessing_fn:
            own[feature.name] = encoded[feature.name] | {"steps": own_keywords(feature)}
    return own


def shared_features(old: Summary, new: Summary) -> list[str]:
    """The features that the splits of both data sets have."""
    names = filter(new.raw.__contains__, old.raw)
    return [name for name in names if all(summary.split in summary.raw[name]["splits"] for summary in (old, new))]


def distances_between(old: Summary, new: Summary) -> Iterator[Distance]:
    """The distances of each feature that both splits have."""
    for name in shared_features(old, new):
        raw = old.raw[name], new.raw[name]
        before, after = old.own.get(name, raw[0]), new.own.get(name, raw[1])
        if before is None or after is None or not _are_alike(before, after):
            before, after = raw
        steps = [*before.get("steps", ()), *after.get("steps", ())]
        if _are_alike(before, after):
            yield from _distances(name, "values", before["splits"][old.split], after["splits"][new.split], after)
        raw_figures = raw[0]["splits"][old.split], raw[1]["splits"][new.split]
        if hides_raw_drift(steps) and _are_alike(*raw):
            yield from _distances(name, "raw values", *raw_figures, raw[1])
        elif "fill" in steps or raw[1]["type"].startswith("timestamp"):  # Where the values' own check can't see it.
            missing = _missing_distance(name, "missing", *raw_figures)
            if missing.distance:
                yield missing


def _are_alike(before: Figures, after: Figures) -> bool:
    return before["role"] == after["role"] and ("[" in before["type"]) == ("[" in after["type"])


def _missing_distance(name: str, part: str, old: Figures, new: Figures) -> Distance:
    before, after = missing_share(old), missing_share(new)
    return Distance(name, part, L_INFINITY, abs(before - after), f"missing: {before:.1%} -> {after:.1%}")


def _distances(name: str, part: str, old: Figures, new: Figures, described: Figures) -> Iterator[Distance]:
    missing, is_time = _missing_distance(name, part, old, new), described["type"].startswith("timestamp")
    if described["role"] == "category":
        distance, token, before, after = l_infinity(old, new)
        detail = missing.detail if token is None else f"{show(token)}: {before:.1%} -> {after:.1%}"
        yield Distance(name, part, L_INFINITY, distance, detail)
    elif described["role"] == "number":
        details = [_means(old, new, is_time), *([missing.detail] if missing.distance >= 0.01 else [])]
        yield Distance(name, part, JENSEN_SHANNON, jensen_shannon(old, new), ", ".join(details), is_expected=is_time)
    else:
        yield missing
    for size in ("length", "bytes", "width", "height", "elements"):
        if size in old and size in new:
            distance = jensen_shannon(old[size], new[size])
            yield Distance(name, size, JENSEN_SHANNON, distance, _means(old[size], new[size], False))


def _means(old: Figures, new: Figures, is_time: bool) -> str:
    def change(key: str) -> str:
        texts = (number_text(figures[key], is_time) if key in figures else "none" for figures in (old, new))
        return f"{key}: {' -> '.join(texts)}"

    return change("mean") if is_time else f"{change('mean')}, {change('deviation')}"


def oov_rates(name: str, old: Summary, new: Summary) -> tuple[float, float] | None:
    """A feature's OOV rate before and after, in that one of its vocabularies in which it rose most."""
    old_splits, figures = old.raw[name]["splits"], new.raw[name]["splits"][new.split]
    rates = []
    for vocabulary in [None, *figures.get("vocabularies", ())]:
        before, after = _lookups(old_splits[old.split], vocabulary), _lookups(figures, vocabulary)
        others = (_lookups(found, vocabulary) for split, found in old_splits.items() if split != "train")
        held_out = sum(others, Lookups())
        # A vocabulary knows the rows that it was fitted on best, so new rows are set against others that were new.
        if new.reuses_fits and held_out.tokens >= _LEAST_HELD_OUT_TOKENS and held_out.rate > before.rate:
            before = held_out
        if before.tokens and after.tokens:
            rates.append((before.rate, after.rate))
    return max(rates, key=lambda pair: pair[1] - pair[0], default=None)


def _lookups(figures: Figures, vocabulary: str | None) -> Lookups:
    """With no name, those of the feature's first vocabulary."""
    if vocabulary is None:
        return Lookups(**figures.get("oov", {}))
    return Lookups(**figures.get("vocabularies", {}).get(vocabulary, {}))
