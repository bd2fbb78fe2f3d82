"""Gathers a long run of numbered columns, such as a time series or pixels, into one feature."""

import re
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from featmill.drafting.draft import Entry
from featmill.drafting.features import Scope, unused
from featmill.drafting.profiles import Profile
from featmill.spec.options import expand_range, is_range
from featmill.values.kinds import Kind

_SHORTEST = 32
# Columns whose sizes differ by more than this factor measure different things, and are scaled apart.
_SAME_SCALE = 20


def runs(profiles: list[Profile]) -> Iterator[tuple[str | None, list[Profile]]]:
    """All the columns in their order: those of a vector with its range, and the others with None."""
    for _, group in groupby(enumerate(profiles), key=lambda pair: _series(*pair)):
        run = [profile for _, profile in group]
        floats = [at for at, profile in enumerate(run) if profile.kind == Kind("float")]
        # An integer at the edge of a run of floats is most often the class.
        start, stop = (floats[0], floats[-1] + 1) if len(floats) >= _SHORTEST else (0, len(run))
        yield None, run[:start]
        yield _range(run[start:stop]), run[start:stop]
        yield None, run[stop:]


def _series(position: int, profile: Profile) -> tuple[str, int] | None:
    numbered = re.fullmatch(r"(.*\D)(\d{1,9})", profile.name)
    is_full = len(profile.present) == len(profile.values) and not profile.absent_from
    if numbered and is_full and profile.kind in (Kind("int"), Kind("float")) and not is_range(profile.name):
        return numbered[1], int(numbered[2]) - position
    return None


def _range(run: list[Profile]) -> str | None:
    if len(run) < _SHORTEST or not (series := _series(0, run[0])):
        return None
    prefix = series[0]
    pattern = f"{prefix}{{{run[0].name.removeprefix(prefix)}..{run[-1].name.removeprefix(prefix)}}}"
    return pattern if expand_range(pattern) == [profile.name for profile in run] else None


def vector_feature(pattern: str, run: list[Profile], scope: Scope) -> Entry:
    sizes = np.array([np.abs(profile.numbers.astype(np.float64)).max() for profile in run])
    low, high = np.quantile(sizes, [0.25, 0.9])
    zscore = {"zscore": {"per_position": True}} if high > _SAME_SCALE * low > 0 else "zscore"
    feature = {"from": pattern, "type": "float", "shape": [len(run)], "steps": [zscore]}
    name = unused(pattern[: pattern.rindex("{")].rstrip("_-. ") or "values", scope)
    return Entry(name, feature, f"{len(run):,} columns as one vector")
