"""What the sample says about each column."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.drafting.samples import Sample
from featmill.readers.base import RawBatch
from featmill.readers.inference import infer_kind
from featmill.values.arrays import flags, leaves, numbers, plain, whole
from featmill.values.convert import Conventions, convert, filled_text, is_present
from featmill.values.kinds import Kind

# Where at least this share of a column's cells are numbers or times, the others are mistakes.
_MOSTLY = 0.98
_FEWEST_DISTINCT_TO_OVERRULE = 10
_QUICK_LOOK = 1000


@dataclass(frozen=True, eq=False)
class Profile:
    """A column as `kind`; None for one that no feature can read.

    Attributes:
        values: null where a cell is missing or unreadable.
        splits: each value's split.
        absent_from: the sampled files that have rows, but not this column.
        stored: the type of the single values in a typed file.
    """

    name: str
    kind: Kind | None
    values: pa.Array
    splits: np.ndarray
    unreadable: int
    absent_from: tuple[str, ...]
    stored: pa.DataType

    @cached_property
    def present(self) -> pa.Array:
        """The single values, also those inside lists."""
        return leaves(self.values).drop_null()

    @cached_property
    def distinct(self) -> pa.Array:
        return self.present.unique()

    @cached_property
    def numbers(self) -> np.ndarray:
        return numbers(self.present)

    @property
    def gaps(self) -> int:
        return self.values.null_count - self.unreadable

    def of_split(self, split: str) -> pa.Array:
        return self.values.filter(self.splits == split).drop_null()


def readable_cells(batch: RawBatch, name: str) -> pa.Array:
    cells = whole(batch.cells[name])
    return cells.filter(batch.places["broken"].is_null().combine_chunks()) if _has_broken(batch) else cells


def _has_broken(batch: RawBatch) -> bool:
    return batch.places["broken"].null_count < len(batch)


def profile_columns(sample: Sample) -> list[Profile]:
    names = dict.fromkeys(name for batch in sample.batches for name in batch.cells.column_names)
    return [_profile(name, sample) for name in names]


def _profile(name: str, sample: Sample) -> Profile:
    with_rows = [(file, batch) for file, batch in zip(sample.files, sample.batches, strict=True) if len(batch)]
    found = [
        (file.split, readable_cells(batch, name), batch.conventions.of(name))
        for file, batch in with_rows
        if name in batch.cells.column_names
    ]
    absent_from = tuple(file.path for file, batch in with_rows if name not in batch.cells.column_names)
    filled = [(cells, conventions) for _, cells, conventions in found if _has_values(cells, conventions)]
    kind = _common([_kind(*one) for one in filled]) if filled else Kind("string")
    stored = leaves(plain(filled[0][0])).type if filled and kind else pa.null()
    if kind is None or not found:
        return Profile(name, kind, pa.nulls(0, pa.string()), np.zeros(0, str), 0, absent_from, stored)
    converted = [convert(cells, kind, conventions) for _, cells, conventions in found]
    values = pa.concat_arrays([plain(one.values).cast(kind.arrow_type) for one in converted])
    splits = np.repeat([split for split, _, _ in found], [len(one.values) for one in converted])
    unreadable = sum(int(np.logical_or.reduce(list(one.bad.values())).sum()) for one in converted if one.bad)
    return Profile(name, kind, values, splits, unreadable, absent_from, stored)


def _has_values(cells: pa.Array, conventions: Conventions) -> bool:
    if pa.types.is_string(cells.type):
        return len(filled_text(cells.unique(), conventions).drop_null()) > 0
    return bool(is_present(cells, conventions).any()) and len(leaves(cells).drop_null()) > 0


def _kind(cells: pa.Array, conventions: Conventions) -> Kind | None:
    if not pa.types.is_string(cells.type):
        return infer_kind(cells, conventions)
    kind = infer_kind(cells.unique(), conventions)
    if kind != Kind("string"):
        return kind
    filled = filled_text(cells, conventions).drop_null()
    for type in ("float", "timestamp"):
        if convert(filled[:_QUICK_LOOK], Kind(type), conventions).values.null_count > _QUICK_LOOK / 2:
            continue
        readable = filled.filter(convert(filled, Kind(type), conventions).values.is_valid())
        if len(readable) >= _MOSTLY * len(filled) and len(readable.unique()) >= _FEWEST_DISTINCT_TO_OVERRULE:
            return infer_kind(readable.unique(), conventions)
    return kind


def _common(kinds: list[Kind | None]) -> Kind | None:
    """The kind that reads the column in every file."""
    known = [kind for kind in kinds if kind is not None]
    if len(known) < len(kinds) or len({len(kind.shape) for kind in known}) > 1:
        return None
    sizes = zip(*(kind.shape for kind in known), strict=True)
    kind = replace(known[0], shape=tuple(axis[0] if len(set(axis)) == 1 else None for axis in sizes))
    types = {one.type for one in known}
    if len(types) == 1:
        return kind
    return replace(kind, type="float" if types == {"int", "float"} else "bytes" if "bytes" in types else "string")


def share_matching(texts: pa.Array, pattern: str) -> float:
    return float(flags(pc.match_substring_regex(texts, pattern)).mean()) if len(texts) else 0.0
