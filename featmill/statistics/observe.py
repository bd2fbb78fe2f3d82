"""Profiles every feature of one batch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from featmill.plan.feature import PlannedFeature
from featmill.plan.plan import Plan
from featmill.plan.rows import Problems, Rows
from featmill.plan.sources import Fits
from featmill.statistics.coding import Coded, RowHasher
from featmill.statistics.profile import Profile, Profiles, as_written, profile
from featmill.statistics.roles import as_encoded, as_raw
from featmill.statistics.sampling import Batch, Drawn
from featmill.values.arrays import flags, is_list, leaves, numbers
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


def profile_rows(plan: Plan, rows: Rows, batch: Batch, fits: Fits, stepped: Mapping[str, pa.Array]) -> RawProfiles:
    """Takes rows of one given split. `stepped` holds what the steps made of them."""
    profiles: Profiles = {}
    problems, hasher = Problems(len(rows)), RowHasher(len(rows))
    for feature in plan.features:
        lacking = plan.spec.unlabeled if feature.name in plan.labels else []
        if all(split.name in lacking for split in batch.splits):
            continue
        described = as_raw(feature)
        coded = Coded.of(feature.value(rows, fits, problems, steps=0), described.role == "blob")
        if feature.name not in plan.labels:
            hasher.add(coded)
        found = profile(coded, described, batch)
        if vocabulary := _vocabulary_of(feature, fits):
            steps, token_ids = vocabulary
            is_last = steps == len(feature.steps)
            ids = stepped[feature.name] if is_last else feature.value(rows, fits, problems, steps)
            found = list(_with_oov(found, ids, token_ids, batch))
        pairs = zip(batch.splits, found, strict=True)
        profiles |= {(feature.name, split.name): one for split, one in pairs if split.name not in lacking}
    return RawProfiles(profiles, hasher.hashes if hasher.columns else None, _label_samples(plan, batch, stepped))


def profile_records(columns: Mapping[str, pa.Array], batch: Batch, kinds: Mapping[str, Mapping[str, Kind]]) -> Profiles:
    """`kinds` says, for each split, what its records hold."""
    profiles: Profiles = {}
    for name, kind in {name: kind for split in batch.splits for name, kind in kinds[split.name].items()}.items():
        described = as_encoded(kind)
        found = profile(Coded.of(as_written(columns[name]), described.role == "blob"), described, batch)
        pairs = zip(batch.splits, found, strict=True)
        profiles |= {(name, split.name): one for split, one in pairs if name in kinds[split.name]}
    return profiles


def _vocabulary_of(feature: PlannedFeature, fits: Fits) -> tuple[int, TokenIds] | None:
    """Its first vocabulary, and the number of steps after which its values are that vocabulary's ids."""
    for index, planned in enumerate(feature.steps):
        if len(planned.fit_keys) == 1 and planned.step.keyword in ("vocabulary", "wordpiece"):
            vocabulary = fits[planned.fit_keys[0]].vocabulary
            if vocabulary is not None:
                return index + 1, vocabulary
    return None


def _with_oov(profiles: list[Profile], ids: pa.Array, vocabulary: TokenIds, batch: Batch) -> Iterator[Profile]:
    flat = leaves(ids)
    values, present = numbers(flat), flags(flat.is_valid()) if flat.null_count else np.ones(len(flat), bool)
    first = vocabulary.oov_start if vocabulary.oov_buckets else vocabulary.default_id
    is_unseen = (values >= first) & (values < first + max(vocabulary.oov_buckets, 1)) & present
    for one, looked_up, unseen in zip(profiles, batch.count(present, ids), batch.count(is_unseen, ids), strict=False):
        yield replace(one, looked_up=looked_up, unseen=unseen)


def _label_samples(plan: Plan, batch: Batch, stepped: Mapping[str, pa.Array]) -> dict[str, Drawn]:
    """Text is replaced by its hash."""
    samples = {}
    for train in (split for split in batch.splits if split.name == TRAIN):
        labels = (one for one in plan.features if one.name in plan.labels and as_raw(one).role != "blob")
        names = [one.name for one in labels if one.name in stepped and not is_list(stepped[one.name])]
        for name in names[:_MOST_LABELS_CHECKED]:
            coded = Coded.of(stepped[name].take(train.sampled_rows), are_blobs=True)
            samples[name] = Drawn(coded.kept_tokens(are_blobs=True).take(coded.codes), train.sampled_tickets)
    return samples
