"""How a feature differs between train and the other splits of one build."""

import math
from collections.abc import Callable

from featmill.errors import show
from featmill.plan.plan import Plan
from featmill.statistics.charts import number_text
from featmill.statistics.describe import Description
from featmill.statistics.distances import kolmogorov_smirnov, l_infinity, missing_share
from featmill.statistics.figures import Figures
from featmill.statistics.observe import TRAIN
from featmill.statistics.sampling import SAMPLED_ROWS

_LEAST_DRIFT = 0.05
# The rows of a group are alike, so splits by group differ more by chance than their sizes suggest.
_LEAST_DRIFT_OF_GROUPS = 0.2
# The chance that a random split raises a warning of drift for any feature at all.
_FALSE_ALARM = 1e-3

# How far the shares of two samples of these sizes may differ.
Limit = Callable[[int, int], float]


def drift_limit(plan: Plan, comparisons: int) -> Limit:
    least = _LEAST_DRIFT_OF_GROUPS if plan.splits.rule and plan.splits.rule.group_by else _LEAST_DRIFT
    certainty = math.log(2 * 4 * comparisons / _FALSE_ALARM) / 2

    def limit(first: int, second: int) -> float:
        """The Dvoretzky-Kiefer-Wolfowitz bound, and what the percentiles and the lists of top values may be off by."""
        return max(least, math.sqrt(certainty * (1 / first + 1 / second)) + 0.02) if first and second else math.inf

    return limit


def differences(feature: Description, limit: Limit) -> list[str]:
    """A phrase for each split that differs from train by more than the limit."""
    if TRAIN not in feature.splits:
        return []
    others = {split: figures for split, figures in feature.splits.items() if split != TRAIN}
    found = (_difference(feature, feature.splits[TRAIN], other, split, limit) for split, other in others.items())
    return list(filter(None, found))


def _difference(feature: Description, train: Figures, other: Figures, split: str, limit: Limit) -> str | None:
    def versus(what: str, first: str, second: str) -> str:
        return f"{what} {first} in train and {second} in {split}"

    def present(figures: Figures) -> int:
        """The rows with a value that the figures rest on."""
        if figures["exact"] and not figures.keys() & {"length", "bytes"}:
            return figures["rows"] - figures["missing"]
        return round(min(figures["rows"], SAMPLED_ROWS) * (1 - missing_share(figures)))

    if abs(missing_share(train) - missing_share(other)) > limit(train["rows"], other["rows"]):
        return versus("the share of missing values is", f"{missing_share(train):.0%}", f"{missing_share(other):.0%}")
    allowed = limit(present(train), present(other))
    if feature.described.role == "category":
        distance, token, first, second = l_infinity(train, other)
        if distance > allowed and token is not None:
            return versus(f"the share of {show(token)} is", f"{first:.0%}", f"{second:.0%}")
    for what, part in (("half", None), ("half of the lengths", "length"), ("half of the sizes in bytes", "bytes")):
        before, after = (figures.get(part, {}) if part else figures for figures in (train, other))
        if kolmogorov_smirnov(before, after) > allowed:
            is_time = not part and feature.described.kind.type == "timestamp"
            return versus(f"the middle {what} is", _middle(before, is_time), _middle(after, is_time))
    return None


def _middle(figures: Figures, is_time: bool) -> str:
    return " to ".join(number_text(figures["percentiles"][percent], is_time) for percent in (25, 75))
