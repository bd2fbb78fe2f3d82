"""What the sample says about each column."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.drafting.nested_columns import holds_records
from featmill.drafting.samples import WIDE, Cells, Sample
from featmill.readers.inference import infer_kind
from featmill.values.arrays import flags, is_list, leaves, numbers, plain
from featmill.values.convert import Conventions, Converted, convert, filled_text, is_present
from featmill.values.kinds import Kind
from featmill.values.loose import JSON_TEXT

# Where at least this share of a column's cells are numbers or times, the others are mistakes.
_MOSTLY = 0.98
_FEWEST_TO_SPARE_ONE = 20
_FEWEST_DISTINCT_TO_OVERRULE = 10
_QUICK_LOOK = 1000
_DEEPEST_LISTS = 3
_FEWEST_TOGETHER = 4
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
# In these, whoever wrote a number as text meant it as a name.
_TYPED_FORMATS = ("parquet", "delta", "avro", "tfrecord", "npy", "files")


@dataclass(frozen=True, eq=False)
class Profile:
    """A column as `kind`; None for one that no feature can read.

    Attributes:
        values: null where a cell is missing or unreadable.
        splits: each value's split.
        absent_from: the sampled files that have rows, but not this column.
        stored: the type of the single values in a typed file.
        unreadable_rows: the positions in `values` of the cells that are not of this kind.
        fault: why the first of those is so.
    """

    name: str
    kind: Kind | None
    values: pa.Array
    splits: np.ndarray
    absent_from: tuple[str, ...]
    stored: pa.DataType
    unreadable_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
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
    def unreadable(self) -> int:
        return len(self.unreadable_rows)

    @property
    def missing(self) -> int:
        return self.values.null_count - self.unreadable

    def of_split(self, split: str) -> pa.Array:
        return self.values.filter(self.splits == split).drop_null()


def profile_columns(sample: Sample, markers: dict[str, tuple[str, ...]]) -> list[Profile]:
    """A profile of each column, with its `markers` taken for missing values."""
    is_typed = sample.batches[0][1].tallies[0].settings.get("format") in _TYPED_FORMATS
    paths = [file.path for file, rows in sample.rows_by_file.items() if rows]
    columns = {name: _marked(parts, markers[name]) for name, parts in sample.columns.items()}
    if len(columns) <= WIDE:
        return [_profile(name, parts, paths, is_typed) for name, parts in columns.items()]
    profiles: list[Profile] = []
    for _, group in groupby(columns.items(), key=lambda column: _layout(column[1])):
        alike = list(group)
        for start in range(0, len(alike), WIDE):
            profiles += _profile_together(alike[start : start + WIDE], paths, is_typed)
    return profiles


def _marked(parts: list[Cells], markers: tuple[str, ...]) -> list[Cells]:
    if not markers:
        return parts
    return [replace(part, conventions=replace(part.conventions, missing=markers)) for part in parts]


def _layout(parts: list[Cells]) -> list[tuple[int, pa.DataType, Conventions]]:
    return [(part.file.index, part.values.type, part.conventions) for part in parts]


def _profile_together(columns: list[tuple[str, list[Cells]]], paths: list[str], is_typed: bool) -> Iterator[Profile]:
    """Profiles columns of one layout as a single long one, and in halves where they are not all of a kind."""
    parts = columns[0][1]
    if len(columns) < _FEWEST_TOGETHER or not parts or any(pa.types.is_nested(part.values.type) for part in parts):
        yield from (_profile(name, its_parts, paths, is_typed) for name, its_parts in columns)
        return
    stacked = _profile("", [part for _, its_parts in columns for part in its_parts], paths, is_typed)
    is_words = stacked.kind == Kind("string") and not share_matching(
        stacked.distinct, r"(?i)\d|^(true|false|yes|no|\[)"
    )
    if stacked.unreadable or not (is_words or stacked.kind in (Kind("int"), Kind("float"), Kind("bool"))):
        middle = len(columns) // 2
        yield from _profile_together(columns[:middle], paths, is_typed)
        yield from _profile_together(columns[middle:], paths, is_typed)
        return
    rows = len(stacked.values) // len(columns)
    for index, (name, _) in enumerate(columns):
        profile = replace(stacked, name=name, values=stacked.values.slice(index * rows, rows))
        profile = replace(profile, splits=stacked.splits[:rows])
        if stacked.kind == Kind("float") and stacked.stored == pa.string() and _are_small_integers(profile.numbers):
            profile = replace(profile, kind=Kind("int"), values=profile.values.cast(pa.int64()))
        yield profile


def _are_small_integers(values: np.ndarray) -> bool:
    return bool(((values == np.floor(values)) & (np.abs(values) < 2**31)).all())


def _profile(name: str, parts: list[Cells], paths: list[str], is_typed: bool) -> Profile:
    having = {part.file.path for part in parts}
    absent_from = tuple(path for path in paths if path not in having)
    kind = _column_kind(parts, is_typed) if parts else None
    if kind is None:
        return Profile(name, kind, pa.nulls(0, pa.string()), np.zeros(0, str), absent_from, pa.null())
    converted = [
        convert(pa.concat_arrays([part.values for part in group]), kind, conventions)
        for (_, conventions), group in groupby(parts, key=lambda part: (part.values.type, part.conventions))
    ]
    stored = next((part.values for part in parts if part.values.null_count < len(part.values)), parts[0].values)
    return Profile(
        name,
        kind,
        values=pa.concat_arrays([plain(result.values).cast(kind.arrow_type) for result in converted]),
        splits=np.repeat([part.file.split for part in parts], [len(part.values) for part in parts]),
        absent_from=absent_from,
        stored=leaves(plain(stored)).type,
        unreadable_rows=np.flatnonzero(np.concatenate([_is_bad(result) for result in converted])),
        fault=next((reason for result in converted for reason in result.bad), ""),
    )


def _is_bad(converted: Converted) -> np.ndarray:
    return np.logical_or.reduce([np.zeros(len(converted.values), bool), *converted.bad.values()])


def _column_kind(parts: list[Cells], is_typed: bool) -> Kind | None:
    """The kind that reads the column in every file, or its usual rows where they are nested differently."""
    if any(holds_records(part.values.type) for part in parts):
        return None
    cells = [(part.values, part.conventions) for part in parts]
    filled = [(values, conventions) for values, conventions in cells if values.null_count < len(values)] or cells[:1]
    if any(values.type == JSON_TEXT for values, _ in filled) or len({_depth(values) for values, _ in filled}) > 1:
        filled = _usually_nested(filled)
    has_text = not is_typed and any(values.type == pa.string() for values, _ in filled)
    alike: dict[tuple[Conventions, pa.DataType], list[pa.Array]] = {}
    for values, conventions in filled:
        # One stray word makes a block of JSON text. It is weighed against the numbers of the other blocks too.
        is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
        comparable = values.cast(pa.string()) if has_text and is_number else values
        alike.setdefault((conventions, comparable.type), []).append(comparable)
    groups = [(pa.concat_arrays(arrays), conventions) for (conventions, _), arrays in alike.items()]
    groups = [group for group in groups if _has_values(*group)] or groups[:1]
    return _common([_kind(values, conventions, is_typed) for values, conventions in groups]) if groups else None


def _depth(values: pa.Array) -> int:
    return 1 + _depth(values.flatten()) if is_list(values) else 0


def _usually_nested(cells: list[tuple[pa.Array, Conventions]]) -> list[tuple[pa.Array, Conventions]]:
    """The cells as text inside as many lists as most rows have; nothing if no depth fits most."""
    readable: Counter[int] = Counter()
    by_depth: dict[int, list[tuple[pa.Array, Conventions]]] = {}
    for depth in range(_DEEPEST_LISTS + 1):
        for values, conventions in cells:
            texts = plain(convert(values, Kind("string", (None,) * depth), conventions).values)
            readable[depth] += len(texts) - texts.null_count
            by_depth.setdefault(depth, []).append((texts, conventions))
    depth, rows = readable.most_common(1)[0]
    return by_depth[depth] if 2 * rows > sum(len(values) - values.null_count for values, _ in cells) else []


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
        return next((listed for listed in lists if not convert(filled, listed, conventions).bad), kind)
    first = filled[:_QUICK_LOOK]
    for type in ("float", "timestamp"):
        if 2 * convert(first, Kind(type), conventions).values.null_count >= len(first):
            continue
        readable = filled.filter(convert(filled, Kind(type), conventions).values.is_valid())
        if is_nearly_all(len(readable), len(filled)) and len(readable.unique()) >= _FEWEST_DISTINCT_TO_OVERRULE:
            return infer_kind(readable.unique(), conventions)
    return kind


def _common(kinds: list[Kind | None]) -> Kind | None:
    """The kind that reads the column in every file."""
    known = [kind for kind in kinds if kind is not None]
    if len(known) < len(kinds) or len({len(kind.shape) for kind in known}) > 1:
        return None
    sizes = zip(*(kind.shape for kind in known), strict=True)
    kind = replace(known[0], shape=tuple(axis[0] if len(set(axis)) == 1 else None for axis in sizes))
    types = {kind.type for kind in known}
    if len(types) == 1:
        return kind
    return replace(kind, type="float" if types == {"int", "float"} else "bytes" if "bytes" in types else "string")


def is_nearly_all(count: int, total: int) -> bool:
    """Whether the rest are few enough to be mistakes: 2%, or one among 20."""
    return count >= _MOSTLY * total or (total - count == 1 and total >= _FEWEST_TO_SPARE_ONE)


def name_words(name: str) -> list[str]:
    """The words of a name such as `userId` or `created_at`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def share_matching(texts: pa.Array, pattern: str) -> float:
    return float(flags(pc.match_substring_regex(texts, pattern)).mean()) if len(texts) else 0.0
