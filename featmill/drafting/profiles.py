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
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
# In these, whoever wrote a number as text meant it as a name.
_TYPED_FORMATS = ("parquet", "avro", "tfrecord", "npy", "files")


@dataclass(frozen=True, eq=False)
class Profile:
    """A column as `kind`; None for one that no feature can read.

    Attributes:
        values: null where a cell is missing or unreadable.
        splits: each value's split.
        absent_from: the sampled files that have rows, but not this column.
        stored: the type of the single values in a typed file.
        fault: why the first of the `unreadable` cells is so.
    """

    name: str
    kind: Kind | None
    values: pa.Array
    splits: np.ndarray
    absent_from: tuple[str, ...]
    stored: pa.DataType
    unreadable: int = 0
    fault: str = ""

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
    absent_from = tuple(file.path for file, batch in with_rows if name not in batch.cells.column_names)
    alike: dict[tuple[str, Conventions, pa.DataType], list[pa.Array]] = {}
    for file, batch in with_rows:
        if name in batch.cells.column_names:
            cells = readable_cells(batch, name)
            alike.setdefault((file.split, batch.conventions.of(name), cells.type), []).append(cells)
    found = [(pa.concat_arrays(cells), conventions) for (_, conventions, _), cells in alike.items()]
    filled = [one for one in found if _has_values(*one)]
    is_typed = sample.batches[0].tallies[0].settings.get("format") in _TYPED_FORMATS
    kind = _common([_kind(*one, is_typed) for one in filled or found[:1]]) if found else None
    if kind is None:
        return Profile(name, kind, pa.nulls(0, pa.string()), np.zeros(0, str), absent_from, pa.null())
    converted = [convert(cells, kind, conventions) for cells, conventions in found]
    return Profile(
        name,
        kind,
        values=pa.concat_arrays([plain(one.values).cast(kind.arrow_type) for one in converted]),
        splits=np.repeat([split for split, _, _ in alike], [len(one.values) for one in converted]),
        absent_from=absent_from,
        stored=leaves(plain((filled or found)[0][0])).type,
        unreadable=sum(int(np.logical_or.reduce(list(one.bad.values())).sum()) for one in converted if one.bad),
        fault=next((reason for one in converted for reason in one.bad), ""),
    )


def _has_values(cells: pa.Array, conventions: Conventions) -> bool:
    if pa.types.is_string(cells.type):
        return len(filled_text(cells.unique(), conventions).drop_null()) > 0
    return bool(is_present(cells, conventions).any()) and len(leaves(cells).drop_null()) > 0


def _kind(cells: pa.Array, conventions: Conventions, is_typed: bool) -> Kind | None:
    is_text = pa.types.is_string(cells.type)
    kind = infer_kind(cells.unique() if is_text else cells, conventions)
    if kind and is_typed and kind.type != "timestamp" and leaves(plain(cells)).type in _TEXT_TYPES:
        return kind if kind.type == "bytes" else replace(kind, type="string")
    if not is_text or kind != Kind("string"):
        return kind
    filled = filled_text(cells, conventions).drop_null()
    if share_matching(filled, r"(?s)^\[.*\]$") == 1:
        lists = (Kind(type, (None,)) for type in ("int", "float", "string"))
        return next((one for one in lists if not convert(filled, one, conventions).bad), kind)
    first = filled[:_QUICK_LOOK]
    for type in ("float", "timestamp"):
        if 2 * convert(first, Kind(type), conventions).values.null_count >= len(first):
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
