"""Gathers many like columns, such as a time series, pixels or genes, into one vector or one range of features."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from featmill.drafting.draft import Entry
from featmill.drafting.features import Scope, is_code, unused
from featmill.drafting.profiles import Profile
from featmill.drafting.samples import WIDE
from featmill.options import expand_range, is_range
from featmill.values.kinds import Kind

_SHORTEST = 32
# Columns whose sizes differ by more than this factor measure different things, and are scaled apart.
_SAME_SCALE = 20


@dataclass(frozen=True)
class Vector:
    """Columns of numbers, and the `from` that names them."""

    source: str | list[str]
    columns: list[Profile]


def gather(profiles: list[Profile], scope: Scope) -> list[Profile | Vector]:
    """The columns in their order, with a vector in place of each long run of numbered numbers.

    In a wide table such a run may have missing values, and many other numbers become one last vector.
    """
    is_wide = len(profiles) > WIDE
    gathered: list[Profile | Vector] = []
    loose: list[Profile] = []
    for fits, group in groupby(profiles, key=lambda profile: _fits_a_vector(profile, scope, is_wide)):
        columns = {profile.name: profile for profile in group}
        for names in numbered_runs(list(columns)) if fits else [list(columns)]:
            run = [columns[name] for name in names]
            floats = [at for at, profile in enumerate(run) if profile.kind == Kind("float")]
            # An integer at the edge of a run of floats is most often the class.
            start, stop = (floats[0], floats[-1] + 1) if len(floats) >= _SHORTEST else (0, len(run))
            pattern = range_of(names[start:stop]) if fits and stop - start >= _SHORTEST else None
            if pattern and (is_wide or not names[0].isdecimal()):
                gathered += [*run[:start], Vector(pattern, run[start:stop]), *run[stop:]]
            else:
                gathered += run
                loose += [profile for profile in run if fits and not is_code(profile)]
    if len(loose) <= WIDE:
        return gathered
    runs = numbered_runs([profile.name for profile in loose])
    source = [name for names in runs for name in _shortest(names)]
    in_last = set(loose)
    return [*(item for item in gathered if isinstance(item, Vector) or item not in in_last), Vector(source, loose)]


def _shortest(names: list[str]) -> list[str]:
    pattern = range_of(names)
    return [pattern] if pattern else names


def _fits_a_vector(profile: Profile, scope: Scope, is_wide: bool) -> bool:
    if profile.kind not in (Kind("int"), Kind("float")) or profile.absent_from or is_range(profile.name):
        return False
    return scope.can_fit(profile) if is_wide else len(profile.present) == len(profile.values)


def numbered_runs(names: list[str]) -> Iterator[list[str]]:
    """The names in runs, in each of which one number counts up: `g1_x`, `g2_x`, `g3_x`."""
    run, place = names[:1], None
    for name in names[1:]:
        step = _counting_place(run[-1], name)
        if step is None or place not in (None, step):
            yield run
            run, step = [], None
        run.append(name)
        place = step
    yield run


def _counting_place(earlier: str, later: str) -> int | None:
    """Which of the pieces of `_pieces` is one higher in the later name, if all others are the same."""
    before, after = _pieces(earlier), _pieces(later)
    if len(before) != len(after):
        return None
    differing = [at for at in range(len(before)) if before[at] != after[at]]
    counts_up = len(differing) == 1 and differing[0] % 2 and int(after[differing[0]]) == int(before[differing[0]]) + 1
    return differing[0] if counts_up else None


def _pieces(name: str) -> list[str]:
    """Text and numbers in turn, starting and ending with text."""
    return re.split(r"([0-9]{1,9})", name)


def range_of(names: list[str]) -> str | None:
    """The range that expands to just these names, if there is one."""
    if len(names) < 2 or is_range(names[0]) or (place := _counting_place(names[0], names[1])) is None:
        return None
    pieces = _pieces(names[0])
    pieces[place] = f"{{{pieces[place]}..{_pieces(names[-1])[place]}}}"
    pattern = "".join(pieces)
    return pattern if expand_range(pattern) == names else None


def vector_feature(vector: Vector, scope: Scope) -> Entry:
    columns = vector.columns
    sizes = np.array([np.abs(profile.numbers.astype(np.float64)).max() for profile in columns])
    low, high = np.quantile(sizes, [0.25, 0.9])
    stem, is_per_position = "numbers", True
    if isinstance(vector.source, str):
        stem = re.sub(r"[_. -]*\{\d+\.\.\d+\}", "", vector.source).strip("_-. ") or "values"
        is_per_position = high > _SAME_SCALE * low > 0
    zscore = {"zscore": {"per_position": True}} if is_per_position else "zscore"
    steps = [zscore, *[{"fill": 0}] * any(map(scope.may_lack, columns))]
    feature = {"from": vector.source, "type": "float", "shape": [len(columns)], "steps": steps}
    return Entry(unused(stem, scope), feature, f"{len(columns):,} columns as one vector")


def as_ranges(entries: list[Entry]) -> Iterator[Entry]:
    """The features, with one range in place of each long run of numbered ones that are drafted alike."""
    for (feature, _), group in groupby(entries, key=lambda entry: (entry.value, entry.left_out)):
        alike = {entry.key: entry for entry in group}
        for names in numbered_runs(list(alike)):
            if len(names) >= _SHORTEST and "from" not in feature and (pattern := range_of(names)):
                note = "; the first: ".join(filter(None, [f"{len(names):,} columns", alike[names[0]].note]))
                yield replace(alike[names[0]], key=pattern, note=note)
            else:
                yield from map(alike.__getitem__, names)
