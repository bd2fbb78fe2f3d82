"""Sums for many groups at once, with no rounding error, and the means and deviations that follow from them.

A sum is a number in base 2**26: its digit at `place` counts units of `2 ** (26 * place)`. Digits are int64 and are not
carried until the end, so sums merge by adding their digits, in any order, for up to 2**36 values in a group.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

# For each place, that digit of every group's sum. The places that are left out hold 0.
Digits = Mapping[int, np.ndarray]

# A float64's 53 bits then lie within three digits, and a product of two digits fits an int64 many times over.
_BITS = 26
_MASK = (1 << _BITS) - 1
# A carry out of an int64 takes two more digits, and the sign a third.
_CARRY_DIGITS = 3
# Enough for a float64, even if the first holds a single bit.
_FLOAT_DIGITS = 4
_GROUPS_AT_ONCE = 1 << 15


class _Numbers(NamedTuple):
    """`digits` has a column for each number, and a row for each place from `lowest` on."""

    digits: np.ndarray
    lowest: int


def sums_of(values: np.ndarray, groups: np.ndarray, count: int) -> Digits:
    """Returns the sum of each of `count` groups. `groups` has each value's, and the values must be finite."""
    return _added(*_split(values), groups, count)


def sums_of_squares(values: np.ndarray, groups: np.ndarray, count: int) -> Digits:
    digits, places = _split(values)
    return _added(_carried(_squared(digits), more=1), 2 * places, groups, count)


def totals(sums: Digits, count: int) -> np.ndarray:
    """Returns the `count` sums as floats."""
    if sums.keys() == {0} and np.abs(sums[0]).max(initial=0) < 2**53:  # Counts, as a rule.
        return sums[0].astype(np.float64)
    return quotients(sums, np.ones(count, np.int64))


def quotients(sums: Digits, counts: np.ndarray) -> np.ndarray:
    """Returns each sum divided by its count. A result that a float64 can hold is exact."""
    result = np.zeros(len(counts))
    for some in _chunks(len(counts)):
        total, signs = _magnitudes(sums, some)
        below = _FLOAT_DIGITS + 1  # Dividing moves the first digit down by two places at most.
        digits, remainder = np.pad(total.digits, ((below, 0), (0, 0))), np.zeros_like(counts[some])
        for row in digits[::-1]:
            row[:], remainder = np.divmod((remainder << _BITS) + row, counts[some])
        mantissas, exponents = _as_floats(_Numbers(digits, total.lowest - below))
        with np.errstate(over="ignore"):
            result[some] = signs * np.ldexp(mantissas, exponents)
    return result


def deviations(sums: Digits, squares: Digits, counts: np.ndarray) -> np.ndarray:
    """Returns each group's population standard deviation, which is exactly 0 where its values are equal."""
    result = np.zeros(len(counts))
    for some in _chunks(len(counts)):
        total, of_squares = _magnitudes(sums, some)[0], _magnitudes(squares, some)[0]
        terms = [(of_squares.digits * counts[some], of_squares.lowest), (-_squared(total.digits), 2 * total.lowest)]
        spread: dict[int, np.ndarray] = {}
        for digits, lowest in terms:
            for place, row in enumerate(digits, lowest):
                spread[place] = spread.get(place, 0) + row
        mantissas, exponents = _as_floats(_magnitudes(spread, slice(0, len(counts[some])))[0])
        result[some] = np.ldexp(np.sqrt(mantissas) / counts[some], exponents // 2)
    return result


def _split(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the values' digits, which all have their value's sign, and the place of each value's lowest."""
    if values.dtype.kind != "f" and values.min(initial=0) >= -_MASK and values.max(initial=0) <= _MASK:
        return values.astype(np.int64)[None], np.zeros(1, np.int32)
    values = values.astype(np.float64, copy=False)
    places = (np.frexp(values)[1] - 53) // _BITS
    rest, digits = np.ldexp(values, -_BITS * places), np.empty((3, len(values)), np.int64)
    for place in (2, 1, 0):
        digits[place] = digit = np.trunc(rest / 2.0 ** (_BITS * place))
        rest -= digit * 2.0 ** (_BITS * place)
    return digits, places


def _added(digits: np.ndarray, places: np.ndarray, groups: np.ndarray, count: int) -> Digits:
    if not len(groups):
        return {}
    lowest = int(places.min())
    sums = np.zeros((int(places.max()) - lowest + len(digits), count), np.int64)
    cells = (places - lowest).astype(np.int64) * count + groups
    for above, row in enumerate(digits):
        np.add.at(sums[above:].reshape(-1), cells, row)
    return {place: row for place, row in enumerate(sums, lowest) if row.any()}


def _squared(digits: np.ndarray) -> np.ndarray:
    products = np.zeros((2 * len(digits) - 1, digits.shape[1]), np.int64)
    for place, row in enumerate(digits):
        products[place : place + len(digits)] += digits * row
    return products


def _carried(digits: np.ndarray, more: int) -> np.ndarray:
    """Returns the same numbers with `more` digits. All but the highest lie from 0 to the base."""
    digits = np.pad(digits, ((0, more), (0, 0)))
    for place in range(len(digits) - 1):
        digits[place + 1] += digits[place] >> _BITS
        digits[place] &= _MASK
    return digits


def _magnitudes(sums: Digits, some: slice) -> tuple[_Numbers, np.ndarray]:
    """Returns the absolute values of some of the sums, carried, and their signs."""
    lowest = min(sums, default=0)
    digits = np.zeros((max(sums, default=0) - lowest + 1, some.stop - some.start), np.int64)
    for place, row in sums.items():
        digits[place - lowest] = row[some]
    signs = np.where(_carried(digits, _CARRY_DIGITS)[-1] < 0, -1, 1)
    return _Numbers(_carried(digits * signs, _CARRY_DIGITS - 1), lowest), signs


def _as_floats(numbers: _Numbers) -> tuple[np.ndarray, np.ndarray]:
    """Returns mantissas and even exponents. Each comes from its own number's first digits, whatever the others are."""
    digits = np.pad(numbers.digits, ((_FLOAT_DIGITS, 0), (0, 0)))
    first = len(digits) - 1 - np.argmax(digits[::-1] != 0, axis=0)
    a, b, c, d = (digits[first - below, np.arange(len(first))] for below in range(_FLOAT_DIGITS))
    mantissas = ((a << _BITS) + b) * 2.0 ** (2 * _BITS) + ((c << _BITS) + d)
    return mantissas, _BITS * (numbers.lowest + first - 2 * _FLOAT_DIGITS + 1)


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, min(start + _GROUPS_AT_ONCE, count)) for start in range(0, count, _GROUPS_AT_ONCE))
