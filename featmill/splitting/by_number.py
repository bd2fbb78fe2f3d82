"""The rules that need only a row's number: the seeded default, and `in_order`."""

import numpy as np

from featmill.spec.splits import Split
from featmill.splitting.permutation import permute
from featmill.splitting.sizes import apportion


def split_by_number(split: Split, numbers: np.ndarray, rows: int, seed: int) -> np.ndarray:
    """For each of `numbers`, out of `range(rows)`, its split's index in `split.sizes`."""
    ends = np.cumsum(list(apportion(split.sizes, rows).values()))
    places = numbers if split.in_order else permute(numbers, rows, seed, "split")
    return np.searchsorted(ends, places, side="right")
