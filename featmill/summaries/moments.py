"""Count, mean and variance from exact sums."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from featmill.summaries.base import Summary

# 2**14 products of two 19-bit digits add up to less than 2**53, so float64 sums them exactly.
_CHUNK = 1 << 14
_DIGIT_BITS = 19
_LEAST_EXPONENT = -1074


def _digits(values: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Small whole numbers and exponents such that `values` is exactly the sum of `digits[i] * 2**exponents[i]`."""
    digits, exponents = [], []
    while largest := max(values.max(), -values.min()):
        exponent = max(math.frexp(largest)[1] - _DIGIT_BITS, _LEAST_EXPONENT)
        unit = 2.0**exponent  # Dividing by it is as exact as `ldexp`, and ten times as fast.
        digit = np.trunc(values / unit)
        values = values - digit * unit
        digits.append(digit)
        exponents.append(exponent)
    return np.array(digits).reshape(len(digits), len(values)), exponents


def _exact_sum(terms: Iterable[tuple[float, int]]) -> Fraction:
    scaled = [(int(number), exponent) for number, exponent in terms]
    lowest = min((exponent for _, exponent in scaled), default=0)
    return sum(number << exponent - lowest for number, exponent in scaled) * Fraction(2) ** lowest


@dataclass(frozen=True)
class Moments(Summary):
    """The sums have no rounding error, so no grouping of the rows can change a mean's last bit."""

    count: int
    total: Fraction
    squares: Fraction

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """The values must be finite."""
        totals: list[tuple[float, int]] = []
        squares: list[tuple[float, int]] = []
        for start in range(0, len(values), _CHUNK):
            digits, exponents = _digits(values[start : start + _CHUNK].astype(np.float64, copy=False))
            totals += zip(digits.sum(axis=1).tolist(), exponents, strict=True)
            products = np.einsum("ik,jk->ij", digits, digits).ravel().tolist()
            squares += zip(products, [a + b for a in exponents for b in exponents], strict=True)
        return cls(len(values), _exact_sum(totals), _exact_sum(squares))

    @classmethod
    def merge(cls, summaries: Iterable[Self]) -> Self:
        count, total, squares = 0, Fraction(0), Fraction(0)
        for summary in summaries:
            count, total, squares = count + summary.count, total + summary.total, squares + summary.squares
        return cls(count, total, squares)

    @property
    def mean(self) -> float:
        return float(self.total / self.count)

    @property
    def deviation(self) -> float:
        """The population's standard deviation."""
        variance = self.squares / self.count - (self.total / self.count) ** 2
        half = (variance.numerator.bit_length() - variance.denominator.bit_length()) // 2
        return math.ldexp(math.sqrt(variance / Fraction(4) ** half), half)  # The variance itself may overflow.
