"""Names the columns that no schema lists: the fields of JSON rows, and the keys of maps."""

from collections import Counter

import numpy as np
import pyarrow as pa

from featmill.readers.base import RawBatch
from featmill.readers.json.blocks import parse_rows
from featmill.readers.json.late_keys import MOST_KEYS, with_other_keys
from featmill.readers.nested import ANY_KEY, Path, arrow_leaves
from featmill.values.arrays import whole

_ROWS_PARSED = 1000
_SEARCHES_FOR_NEW_KEYS = 5
_MOST_RARE_KEYS = 200
_RARE = 0.01
# A path through a single value rejects its row, so fields are drafted only where nearly all rows have the record.
_MOST_SINGLE_VALUES = 0.05


def json_columns(batches: list[RawBatch]) -> list[str]:
    """The fields of the rows, also those that few have. Where rows are nested differently, the usual form wins."""
    texts = pa.chunked_array([chunk for batch in batches for chunk in batch.places["raw"].chunks], pa.large_binary())
    records = whole(texts).drop_null().view(pa.large_string())
    usual = _count_fields(records)
    fields = dict.fromkeys(usual)
    for _ in range(_SEARCHES_FOR_NEW_KEYS):
        keys = {key for path, _ in fields for key in path}
        if len(records) <= _ROWS_PARSED or len(keys) > MOST_KEYS:
            break
        records = with_other_keys(records, keys)
        fields |= dict.fromkeys(_count_fields(records))
    single = {path for path, form in fields if form == "single"}
    holders = {path for path, form in fields if form == "record"}
    leaves = {path for path in single & holders if _is_often_single(usual[path, "single"], usual[path, "record"])}
    leaves |= {path for path, _ in fields if path not in holders} | _keyed_by_data(usual)
    paths = (path for path, _ in fields if path in leaves)
    named = (".".join(path) for path in paths if not any(path[:end] in leaves for end in range(1, len(path))))
    return list(dict.fromkeys(named))


def _keyed_by_data(counts: Counter[tuple[Path, str]]) -> set[Path]:
    """The records that have many keys in all, and few of them in any row."""
    keys, uses = Counter[Path](), Counter[Path]()
    for (path, _), rows in counts.items():
        keys[path[:-1]] += 1
        uses[path[:-1]] += rows
    many = (path for path in keys if path and keys[path] > _MOST_RARE_KEYS)
    return {path for path in many if uses[path] < _RARE * keys[path] * counts[path, "record"]}


def _is_often_single(single: int, records: int) -> bool:
    return single >= records or single > _MOST_SINGLE_VALUES * (single + records)


def _count_fields(records: pa.Array) -> Counter[tuple[Path, str]]:
    """For rows spread through `records`, how many have each path as a `record`, a `single` value, or `empty`."""
    counts: Counter[tuple[Path, str]] = Counter()
    chosen = np.unique(np.linspace(0, len(records) - 1, min(len(records), _ROWS_PARSED)).astype(np.int64))
    for row in parse_rows(records.take(chosen)) if len(records) else ():
        if isinstance(row, dict):
            found: dict[tuple[Path, str], int] = {}
            _note_fields(row, (), found)
            counts.update(found)
    return counts


def _note_fields(value: object, path: Path, found: dict[tuple[Path, str], int]) -> None:
    if isinstance(value, dict) and value:
        if path:
            found[path, "record"] = 1
        for key, item in value.items():
            _note_fields(item, (*path, key), found)
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        for item in value:
            _note_fields(item, path, found)
    elif path:
        found[path, "empty" if value in (None, [], {}) else "single"] = 1


def holds_records(type: pa.DataType) -> bool:
    """Whether the type is a record or a map, or lists of those."""
    if pa.types.is_map(type) or pa.types.is_struct(type) or pa.types.is_union(type):
        return True
    return pa.types.is_nested(type) and holds_records(type.value_type)


def _up_to_a_map(path: Path) -> str:
    return ".".join(path[: path.index(ANY_KEY)] if ANY_KEY in path else path)


def map_columns(batches: list[RawBatch]) -> dict[str, list[str]]:
    """For each column that is a map with few keys, the names of its values, as `column.key`."""
    found: dict[str, dict[str, None]] = {}
    for batch in batches:
        for field in batch.cells.schema:
            if pa.types.is_map(field.type) and not pa.types.is_nested(field.type.key_type):
                keys = whole(batch.cells[field.name]).keys.unique()[: MOST_KEYS + 1].to_pylist()
                paths = (path for key in keys for path in arrow_leaves(field.type.item_type, (field.name, str(key))))
                if all(isinstance(key, str | int) for key in keys):
                    found.setdefault(field.name, {}).update(dict.fromkeys(map(_up_to_a_map, paths)))
    return {name: list(names) for name, names in found.items() if 0 < len(names) <= MOST_KEYS}
