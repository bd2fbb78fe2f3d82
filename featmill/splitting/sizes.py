"""Turns the sizes that a spec asks for into counts of rows."""

import math
from fractions import Fraction
from typing import Any

from featmill.errors import DataError, counted
from featmill.spec.splits import REST


def apportion(sizes: dict[str, Any], rows: int) -> dict[str, int]:
    """Counts that add up to `rows`. Fractions are rounded by largest remainder, and a tie goes to the earlier split."""
    quotas = {
        name: Fraction(str(size)) * (rows if isinstance(size, float) else 1)
        for name, size in sizes.items()
        if size != REST
    }
    asked = sum(quotas.values(), Fraction(0))
    if REST not in sizes.values():
        quotas = {name: quota * rows / asked for name, quota in quotas.items()} if rows else quotas
    elif asked > rows:
        found = f"`split.sizes` asks for {counted(math.ceil(asked), 'row')}, but only {rows:,} were accepted"
        raise DataError(f"{found}. Make the sizes smaller.")
    quotas = {name: quotas.get(name, rows - asked) for name in sizes}
    counts = {name: math.floor(quota) for name, quota in quotas.items()}
    by_remainder = sorted(quotas, key=lambda name: counts[name] - quotas[name])
    for name in by_remainder[: rows - sum(counts.values())]:
        counts[name] += 1
    return counts
