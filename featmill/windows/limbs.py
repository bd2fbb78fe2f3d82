"""Columns of numbers of any size and precision, so that sums are exact whatever is added and in whatever order.

A column maps each position to an int64 array, the limb, and stands for the sum of `limb * 2**(32 * position)`.
A limb starts with 32 bits, so two billion can be added before any carry. Absent positions are zero: prices take three
limbs, and a stray 1e300 among them two more.
"""

import math

import numpy as np

Limbs = dict[int, np.ndarray]
BITS = 32
MASK = (1 << BITS) - 1


def limbs_of(values: np.ndarray) -> Limbs:
    """Returns the limbs of integers or finite floats. All of a value's limbs have its sign."""
    if values.dtype.kind != "f":
        signs, sizes = np.sign(values), np.abs(values).view(np.uint64)
        halves = {0: (sizes & MASK).view(np.int64), 1: (sizes >> BITS).view(np.int64)}
        return {position: signs * half for position, half in halves.items() if half.any()}
    limbs: Limbs = {}
    while largest := max(values.max(initial=0), -values.min(initial=0)):
        position = (math.frexp(largest)[1] - 1) // BITS
        digits = np.trunc(_scaled(values, -BITS * position))
        limbs[position] = digits.astype(np.int64)
        values = values - _scaled(digits, BITS * position)
    return limbs


def _scaled(values: np.ndarray, exponent: int) -> np.ndarray:
    """`ldexp`, by a quicker multiplication where the factor is a normal float."""
    return values * 2.0**exponent if abs(exponent) < 1000 else np.ldexp(values, exponent)


def product(left: Limbs, right: Limbs) -> Limbs:
    """Returns the size of the products of columns whose limbs each have one sign and at most 32 bits."""
    result: Limbs = {}
    sizes = {position: np.abs(limb).view(np.uint64) for position, limb in right.items()}
    for position, limb in left.items():
        size = np.abs(limb).view(np.uint64)
        for other, other_size in sizes.items():
            both = size * other_size
            for place, half in ((position + other, both & MASK), (position + other + 1, both >> BITS)):
                result[place] = result.get(place, 0) + half.view(np.int64)
    return _carried(result)[0]


def difference(left: Limbs, right: Limbs) -> Limbs:
    """Returns `left - right`."""
    return left | {position: left.get(position, 0) - limb for position, limb in right.items()}


def magnitude(limbs: Limbs) -> tuple[Limbs, np.ndarray]:
    """Returns the absolute values, in limbs of 32 bits, and which values are negative."""
    digits, is_negative = _carried(limbs)
    if is_negative.any():
        digits, _ = _carried({position: np.where(is_negative, -limb, limb) for position, limb in limbs.items()})
    return digits, is_negative


def _carried(limbs: Limbs) -> tuple[Limbs, np.ndarray]:
    """Returns limbs of 32 bits, which are right for the values that aren't negative, and which values are."""
    digits: Limbs = {}
    carry = np.zeros(1, np.int64)
    for position in range(min(limbs), max(limbs) + 2) if limbs else ():
        total = carry + limbs.get(position, 0)
        digit, carry = total & MASK, total >> BITS
        if digit.any():
            digits[position] = digit
    return digits, carry < 0


def rounded(digits: Limbs, count: int) -> tuple[np.ndarray, np.ndarray | int]:
    """Returns each of `count` magnitudes as the nearest `float * 2**exponent`. The exponent is even."""
    lowest, highest = min(digits, default=0), max(digits, default=0)
    if highest - lowest < 3:
        high, middle, low = (digits.get(lowest + place, np.zeros(count, np.int64)) for place in (2, 1, 0))
        return _rounded_once(high, middle, low), BITS * lowest
    matrix = np.zeros((highest - lowest + 3, count), np.int64)
    for position, digit in digits.items():
        matrix[position - lowest + 2] = digit
    is_used, columns = matrix != 0, np.arange(count)
    top = len(matrix) - 1 - is_used[::-1].argmax(axis=0)
    high, middle, low = (matrix[top - place, columns] for place in range(3))
    # Three limbs hold more bits than a float. What lies below them can only break a tie.
    has_more = (is_used.argmax(axis=0) < top - 2) & (high > 0)
    return _rounded_once(high, middle, low | has_more), BITS * (top - 4 + lowest)


def _rounded_once(high: np.ndarray, middle: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Each half has 48 bits and so is exact as a float. Only their sum rounds."""
    return ((high << 16) | (middle >> 16)) * 2.0**48 + (((middle & 0xFFFF) << BITS) | low)


def as_integers(digits: Limbs, is_negative: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns whole magnitudes with their signs as int64, and which of them don't fit."""
    low, high, beyond = (digits.get(position, np.zeros(count, np.int64)) for position in range(3))
    sizes = (high << BITS) | low
    values = np.where(is_negative, -sizes, sizes)
    return values, (beyond > 0) | ((values < 0) != is_negative)
