"""Turns the sizes that a spec asks for into counts of rows."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from featmill.errors import BadData, DataError, counted
from featmill.spec.splits import REST


def _asked(size: int | float, rows: int) -> Fraction:
    return Fraction(str(size)) * (rows if isinstance(size, float) else 1)


def asked_for(sizes: dict[str, Any], rows: int) -> Fraction:
    """How many of `rows` rows go to the splits that don't take the rest."""
    return sum((_asked(size, rows) for size in sizes.values() if size != REST), Fraction(0))


def quotas(sizes: dict[str, Any], rows: int) -> dict[str, Fraction]:
    """Each split's exact share. They add up to `rows`."""
    asked = asked_for(sizes, rows)
    if REST not in sizes.values():
        return {name: _asked(size, rows) * rows / (asked or 1) for name, size in sizes.items()}
    if asked > rows:
        found = f"`split.sizes` asks for {counted(math.ceil(asked), 'row')}, but only {rows:,} were accepted"
        raise BadData(f"{found}. Make the sizes smaller.")
    return {name: rows - asked if size == REST else _asked(size, rows) for name, size in sizes.items()}


def apportion(sizes: dict[str, Any], rows: int) -> dict[str, int]:
    """Counts that add up to `rows`. Fractions are rounded by largest remainder, and a tie goes to the earlier split."""
    exact = quotas(sizes, rows)
    counts = {name: math.floor(quota) for name, quota in exact.items()}
    by_remainder = sorted(exact, key=lambda name: counts[name] - exact[name])
    for name in by_remainder[: rows - sum(counts.values())]:
        counts[name] += 1
    return counts


def fills_every_split(sizes: dict[str, Any] | None, rows: int) -> bool:
    """Whether so many rows give each split one. Without `sizes` the rows' values decide, so they may."""
    try:
        return not sizes or all(apportion(sizes, rows).values())
    except DataError:
        return False


def split_ends(sizes: dict[str, Any], rows: int) -> np.ndarray:
    """Where each split ends when they lie end to end."""
    return np.cumsum(list(apportion(sizes, rows).values()))


def splits_at(counts: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The split of each place, where each has its own line of `counts`, with a column for each split."""
    return (np.cumsum(counts, axis=1) <= places[:, None]).sum(axis=1)
