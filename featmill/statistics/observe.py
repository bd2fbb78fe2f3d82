"""Profiles every feature of one batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from featmill.plan.feature import PlannedFeature
from featmill.plan.plan import Plan
from featmill.plan.rows import Problems, Rows
from featmill.plan.sources import Fits
from featmill.statistics.fingerprints import Coded, RowHasher
from featmill.statistics.profile import Profiles, as_written, profile
from featmill.statistics.roles import as_encoded, as_raw
from featmill.statistics.sampling import Drawn, SplitRows
from featmill.values.arrays import is_list, leaves, numbers
from featmill.values.kinds import Kind
from featmill.vocabulary.tokens import TokenIds

TRAIN = "train"
# Each label is set against every feature, so their number is bounded.
_MOST_LABELS_CHECKED = 8


@dataclass(frozen=True, eq=False)
class RawProfiles:
    """
    Attributes:
        row_hashes: a hash of each row's raw features without its labels, if it has any.
        labels: each label after its steps, in the sampled rows of train.
    """

    profiles: Profiles
    row_hashes: np.ndarray | None
    labels: dict[str, Drawn]


def profile_rows(
    plan: Plan, rows: Rows, splits: Sequence[SplitRows], fits: Fits, stepped: Mapping[str, pa.Array]
) -> RawProfiles:
    """Takes rows of one given split. `stepped` holds what the steps made of them, where that is one value a row."""
    profiles: Profiles = {}
    problems, hasher = Problems(len(rows)), RowHasher(len(rows))
    for feature in plan.features:
        holding = [one for one in splits if feature.name not in plan.labels or one.name not in plan.spec.unlabeled]
        if not holding:
            continue
        described = as_raw(feature)
        coded = Coded.of(feature.value(rows, fits, problems, steps=0), repeats=described.role != "blob")
        if feature.name not in plan.labels:
            hasher.add(coded)
        looked_up = _looked_up(feature, rows, fits, stepped)
        for split in holding:
            found = profile(coded, described, split)
            if looked_up:
                ids = leaves(split.of(looked_up[0]))
                ids = numbers(ids.drop_null() if ids.null_count else ids)
                found = replace(found, looked_up=len(ids), unseen=_count_unseen(ids, looked_up[1]))
            profiles[feature.name, split.name] = found
    return RawProfiles(profiles, hasher.hashes if hasher.columns else None, _label_samples(plan, splits, stepped))


def profile_records(
    columns: Mapping[str, pa.Array], splits: Sequence[SplitRows], kinds: Mapping[str, Mapping[str, Kind]]
) -> Profiles:
    """`kinds` says, for each split, what its records hold."""
    profiles: Profiles = {}
    for name, column in columns.items():
        holding = [split for split in splits if name in kinds[split.name]]
        if holding:
            described = as_encoded(kinds[holding[0].name][name])
            coded = Coded.of(as_written(column), repeats=described.role != "blob")
            profiles |= {(name, split.name): profile(coded, described, split) for split in holding}
    return profiles


def vocabulary_of(feature: PlannedFeature, fits: Fits) -> tuple[int, TokenIds] | None:
    """Its first vocabulary, and the number of steps after which its values are that vocabulary's ids."""
    for index, planned in enumerate(feature.steps):
        if len(planned.fit_keys) == 1 and planned.step.keyword in ("vocabulary", "wordpiece"):
            vocabulary = fits[planned.fit_keys[0]].vocabulary
            if vocabulary is not None:
                return index + 1, vocabulary
    return None


def _looked_up(
    feature: PlannedFeature, rows: Rows, fits: Fits, stepped: Mapping[str, pa.Array]
) -> tuple[pa.Array, TokenIds] | None:
    found = vocabulary_of(feature, fits)
    if found is None:
        return None
    steps, vocabulary = found
    if steps == len(feature.steps) and feature.name in stepped:
        return stepped[feature.name], vocabulary
    return feature.value(rows, fits, Problems(len(rows)), steps), vocabulary


def _count_unseen(ids: np.ndarray, vocabulary: TokenIds) -> int:
    if not vocabulary.oov_buckets:
        return int(np.count_nonzero(ids == vocabulary.default_id))
    return int(np.count_nonzero((ids >= vocabulary.oov_start) & (ids < vocabulary.oov_start + vocabulary.oov_buckets)))


def _label_samples(plan: Plan, splits: Sequence[SplitRows], stepped: Mapping[str, pa.Array]) -> dict[str, Drawn]:
    """Text is replaced by its hash."""
    samples = {}
    for train in (split for split in splits if split.name == TRAIN):
        names = [name for name in plan.labels if name in stepped and not is_list(stepped[name])]
        for name in names[:_MOST_LABELS_CHECKED]:
            coded = Coded.of(stepped[name].take(train.rows[train.sampled]))
            values = coded.values if coded.hashes is None else pa.array(coded.hashes).take(coded.values)
            samples[name] = Drawn(values, train.sampled_tickets)
    return samples
