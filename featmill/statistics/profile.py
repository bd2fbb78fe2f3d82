"""One feature in one split: its gaps, its values, and the lengths and sizes of what holds them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.statistics.fingerprints import Coded
from featmill.statistics.previews import THUMBNAILS, previews
from featmill.statistics.roles import Described
from featmill.statistics.sampling import Drawn, SplitRows
from featmill.statistics.tally import Tally
from featmill.values.arrays import is_list, leaves, null_where, with_leaves


@dataclass(frozen=True, eq=False)
class Profile:
    """
    Attributes:
        details: other numbers by name, such as the `length` of each list or the `bytes` of each image.
        looked_up: the tokens that were given to a vocabulary, of which `unseen` were not in it.
    """

    rows: int
    missing: int
    values: Tally
    details: dict[str, Tally] = field(default_factory=dict)
    thumbnails: Drawn | None = None
    looked_up: int = 0
    unseen: int = 0

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        thumbnails = [part.thumbnails for part in parts if part.thumbnails is not None]
        return cls(
            sum(part.rows for part in parts),
            sum(part.missing for part in parts),
            Tally.merge([part.values for part in parts]),
            {name: Tally.merge([part.details[name] for part in parts]) for name in parts[0].details},
            Drawn.merge(thumbnails, THUMBNAILS) if thumbnails else None,
            sum(part.looked_up for part in parts),
            sum(part.unseen for part in parts),
        )


def as_written(column: pa.Array) -> pa.Array:
    """Records hold float32. What isn't finite, as only a `preprocessing_fn` can make, counts as missing."""
    flat = leaves(column)
    if not pa.types.is_floating(flat.type):
        return column
    flat = flat.cast(pa.float32(), safe=False)
    return with_leaves(column, null_where(flat, pc.invert(pc.is_finite(flat))))


def profile(coded: Coded, described: Described, split: SplitRows) -> Profile:
    column = split.of(coded.values)
    present = _present(leaves(column))
    sample = _sample(column, split)
    found = Profile(len(column), column.null_count, _values(present, sample, coded, described))
    if is_list(column):
        found.details["length"] = _tally(pc.list_value_length(column).cast(pa.int64()), split)
    if described.role != "blob" or coded.tokens is None:
        return found
    sizes = pc.binary_length(coded.tokens).cast(pa.int64()).take(leaves(column))
    found.details["bytes"] = _tally(with_leaves(column, sizes), split)
    measured, thumbnails = previews(column, coded.tokens, described.kind, split)
    details = {name: Tally.of_numbers(_present(drawn.values), drawn) for name, drawn in measured.items()}
    return replace(found, details=found.details | details, thumbnails=thumbnails)


def _values(present: np.ndarray, sample: Drawn, coded: Coded, described: Described) -> Tally:
    if coded.tokens is None or coded.hashes is None:
        if described.role == "number":
            return Tally.of_numbers(present, sample)
        return Tally.of_integers(present, sample, described.exact_values)
    if described.role == "category":
        return Tally.of_tokens(present, coded.tokens, coded.hashes, sample)
    hashes = coded.hashes.view(np.int64)  # They stand in for blobs, which are too large to keep.
    sample = replace(sample, values=pa.array(hashes).take(sample.values))
    return Tally.of_integers(hashes[present], sample, described.exact_values)


def _present(flat: pa.Array) -> np.ndarray:
    return (flat.drop_null() if flat.null_count else flat).to_numpy()


def _sample(column: pa.Array, split: SplitRows) -> Drawn:
    sampled = column.take(split.sampled)
    return Drawn.of_lists(sampled, split.sampled_tickets) if is_list(column) else Drawn(sampled, split.sampled_tickets)


def _tally(column: pa.Array, split: SplitRows) -> Tally:
    return Tally.of_numbers(_present(leaves(column)), _sample(column, split))


Profiles = dict[tuple[str, str], Profile]  # By feature and split.
_HELD_BEFORE_MERGING = 16


def merge_profiles(batches: Iterable[Mapping[tuple[str, str], Profile]]) -> Profiles:
    """Holds only a few batches at a time."""
    held: dict[tuple[str, str], list[Profile]] = {}
    for batch in batches:
        for key, one in batch.items():
            parts = held.setdefault(key, [])
            parts.append(one)
            if len(parts) == _HELD_BEFORE_MERGING:
                parts[:] = [Profile.merge(parts)]
    return {key: Profile.merge(parts) for key, parts in held.items()}
