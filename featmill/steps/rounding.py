"""Tells a column that is constant but for rounding, such as 0.3 beside 0.1 + 0.2, from one that varies."""

from typing import overload

import numpy as np

from featmill.errors import show
from featmill.steps.base import FitContext

# Some hundred times a float64's precision, which a sum of thousands of terms can lose.
_RELATIVE_NOISE = 1e-13


@overload
def is_rounding_noise(spread: float, center: float) -> bool: ...
@overload
def is_rounding_noise(spread: np.ndarray, center: np.ndarray) -> np.ndarray: ...
def is_rounding_noise(spread: float | np.ndarray, center: float | np.ndarray) -> bool | np.ndarray:
    """Whether values around `center` differ, but by too little to scale up or to divide into buckets."""
    return (spread > 0) & (spread <= np.abs(_RELATIVE_NOISE * center))


def noise_warning(context: FitContext) -> tuple[str]:
    found = f"{show(context.name)} has the same value in every row of train, but for rounding"
    return (f"{found}, so it is fitted as a constant. Remove it, or check its column.",)
