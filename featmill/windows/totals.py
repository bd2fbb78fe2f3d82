"""The results that are sums over a row's events: `count`, `sum`, `mean` and `std`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa

from featmill.values.arrays import flags, numbers
from featmill.windows.limbs import Limbs, as_integers, difference, limbs_of, magnitude, product, rounded
from featmill.windows.resolved import ResolvedColumn
from featmill.windows.timeline import NO_EVENT, Spans

Series = Literal["count", "value", "square", "+inf", "-inf"]
Terms = dict[tuple[Series, int], np.ndarray]
# The limbs of so many rows stay in the processor's cache.
_ROWS_AT_ONCE = 16_384


def terms_of(column: ResolvedColumn, values: pa.Array) -> Terms:
    """Returns what each event adds to each limb of the sums that a column needs."""
    terms: Terms = {("count", 0): flags(values.is_valid()) if column.source else np.ones(len(values), bool)}
    if column.aggregate not in ("sum", "mean", "std"):
        return terms
    amounts = numbers(values if pa.types.is_floating(values.type) else values.cast(pa.int64()))
    if (is_infinite := np.isinf(amounts)).any():
        terms["+inf", 0], terms["-inf", 0] = amounts == np.inf, amounts == -np.inf
        amounts = np.where(is_infinite, 0.0, amounts)
    limbs = limbs_of(amounts)
    for position, limb in limbs.items():
        terms["value", position] = limb
    for position, limb in product(limbs, limbs).items() if column.aggregate == "std" else ():
        terms["square", position] = limb
    return terms


@dataclass(frozen=True, eq=False)
class Elsewhere:
    """The events in other ranges that all of a key's rows in this range look at.

    Attributes:
        totals: the sums of their terms, by the key's code.
        is_counted: which of the events at hand are among them.
    """

    totals: Terms = field(default_factory=dict)
    is_counted: np.ndarray | None = None


class Totals:
    """Adds up terms over each row's span, as differences of running sums. Those are exact, so nothing lingers."""

    def __init__(self, terms: Terms, spans: Spans, row_keys: np.ndarray, elsewhere: Elsewhere) -> None:
        self._terms, self._spans, self._row_keys, self._elsewhere = terms, spans, row_keys, elsewhere.totals
        self._running: Terms = {}
        for name, term in terms.items():
            self._running[name] = np.zeros(len(term) + 1, np.int64)
            uncounted = term if elsewhere.is_counted is None else term * ~elsewhere.is_counted
            np.cumsum(uncounted, dtype=np.int64, out=self._running[name][1:])
        self.counts = self._limbs("count")[0]

    def sums(self, is_mean: bool) -> np.ndarray:
        """Returns the exact sums rounded to floats, or those divided by the counts."""
        results = np.empty(len(self.counts))
        for rows, counts in self._blocks():
            digits, is_negative = magnitude(self._limbs("value", rows))
            sizes, exponents = rounded(digits, len(counts))
            with np.errstate(over="ignore"):
                sizes = np.ldexp(sizes / np.maximum(counts, 1) if is_mean else sizes, exponents)
            results[rows] = np.where(is_negative, -sizes, sizes)
        above, below = self._has("+inf"), self._has("-inf")
        results[above], results[below], results[above & below] = np.inf, -np.inf, np.nan
        return results

    def integer_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the sums of integers, and which of them don't fit in int64."""
        return as_integers(*magnitude(self._limbs("value")), len(self.counts))

    def deviations(self) -> np.ndarray:
        """Returns the standard deviations, from `n * sum(x * x) - sum(x) ** 2`, which is exact for any mean."""
        results = np.empty(len(self.counts))
        for rows, counts in self._blocks():
            (sums, _), (squares, _) = magnitude(self._limbs("value", rows)), magnitude(self._limbs("square", rows))
            spread, _ = magnitude(difference(product(limbs_of(counts), squares), product(sums, sums)))
            sizes, exponents = rounded(spread, len(counts))
            results[rows] = np.ldexp(np.sqrt(sizes) / np.maximum(counts, 1), exponents // 2)
        results[self._has("+inf") | self._has("-inf")] = np.nan
        return results

    def _blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        for first in range(0, len(self.counts), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            yield rows, self.counts[rows]

    def _has(self, series: Series) -> np.ndarray:
        return self._limbs(series).get(0, np.zeros(len(self.counts), bool)) > 0

    def _limbs(self, series: Series, rows: slice = slice(None)) -> Limbs:
        spans, limbs = self._spans, {}
        for (name, position), running in self._running.items():
            if name == series:
                limbs[position] = running[spans.stop[rows]] - running[spans.start[rows]]
                if spans.own is not None:
                    limbs[position] -= self._terms[name, position][spans.own[rows]] * (spans.own[rows] != NO_EVENT)
        for (name, position), totals in self._elsewhere.items():
            if name == series:
                limbs[position] = limbs.get(position, 0) + totals[self._row_keys[rows]]
        return limbs
