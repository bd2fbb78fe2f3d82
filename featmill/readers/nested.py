"""Reaches the field `a.b` of nested rows, in Arrow and in Python. A field of a list of records is a list."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import show
from featmill.readers.base import Wanted, find_columns, loose_name, missing_column
from featmill.readers.limits import require_few_columns
from featmill.values.arrays import is_list, list_lengths, make_lists, whole
from featmill.values.kinds import Kind

Path = tuple[str, ...]


class Fields:
    """The paths to a file's single values, and the names that they go by. The keys of `maps` are not known."""

    def __init__(self, leaves: Iterable[Path], maps: Collection[Path] = ()) -> None:
        self.leaves, self.maps = list(leaves), maps
        inner = {leaf[:end]: None for leaf in self.leaves for end in range(1, len(leaf))}
        self.columns = tuple(".".join(leaf) for leaf in self.leaves if leaf not in inner)
        paths = [*self.leaves, *inner.keys() - set(self.leaves)]
        shortest = {".".join(path): len(path) for path in sorted(paths, key=len, reverse=True)}
        self._paths = [path for path in paths if len(path) == shortest[".".join(path)]]  # A column named a.b wins.

    def find(self, wanted: Iterable[str], file: str, required: bool = True) -> dict[str, Path]:
        """The path of each wanted name that has one."""
        require_few_columns(len(self.leaves), file)
        names = [".".join(path) for path in self._paths]
        known, found = set(map(loose_name, names)), {}
        for name in wanted:
            if loose_name(name) in known:
                continue
            if holder := next((path for path in self.maps if name.startswith(".".join((*path, "")))), None):
                found[name] = (*holder, name.removeprefix(".".join((*holder, ""))))
            elif required:
                raise missing_column(name, self.columns, file)
        named: Wanted = {name: () for name in wanted if loose_name(name) in known}
        return found | {name: self._paths[at] for name, at in find_columns(named, names, file).items()}


def arrow_leaves(type: pa.DataType, path: Path = ()) -> Iterator[tuple[Path, bool]]:
    """Each leaf in the order of Parquet's columns, and whether it is in a map, where it has the map's path."""
    if isinstance(type, pa.BaseExtensionType):
        yield from arrow_leaves(type.storage_type, path)
    elif pa.types.is_map(type):
        yield from ((path, True) for part in (type.key_type, type.item_type) for _ in arrow_leaves(part))
    elif pa.types.is_struct(type):
        yield from (leaf for field in type for leaf in arrow_leaves(field.type, (*path, field.name)))
    elif pa.types.is_nested(type) and type.num_fields == 1:
        yield from arrow_leaves(type.value_type, path)
    else:
        yield path, False


def arrow_fields(schema: pa.Schema) -> Fields:
    leaves = list(arrow_leaves(pa.struct(schema)))
    maps = {path: None for path, in_map in leaves if in_map}
    return Fields([*(path for path, in_map in leaves if not in_map), *maps], maps)


def follow(values: pa.Array, path: Path) -> pa.Array:
    if not path:
        return values
    if pa.types.is_map(values.type):
        keys = values.cast(pa.map_(pa.string(), values.type.item_type))
        return follow(pc.map_lookup(keys, pa.scalar(path[0]), "last"), path[1:])
    if is_list(values):
        return make_lists(follow(values.flatten(), path), list_lengths(values), values)
    return follow(pc.struct_field(values, [values.type.get_field_index(path[0])]), path[1:])


def column_at(table: pa.Table | pa.RecordBatch, path: Path) -> pa.Array:
    return follow(whole(table.column(path[0])), path[1:])


def reach(table: pa.Table | pa.RecordBatch, name: str) -> pa.Array:
    """The column or field of this name. Raises `KeyError` if there is none."""
    if name in table.schema.names:
        return whole(table.column(name))
    return column_at(table, arrow_fields(table.schema).find([name], "A batch", required=False)[name])


class NotARecordError(ValueError):
    """A path leads through a single value."""


def value_at(value: Any, path: Path) -> Any:
    for depth, key in enumerate(path):
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list):
            return [value_at(item, path[depth:]) for item in value]
        elif value is not None:
            raise NotARecordError(f"has a single value in place of the record that holds {show(key)}")
    return value


def pick(row: Mapping[str, Any], name: str) -> Any:
    """The value of this name in one row, None if there is none."""
    try:
        return row[name] if name in row else value_at(dict(row), tuple(name.split(".")))
    except NotARecordError:
        return None


def list_depth(kinds: Iterable[Kind | None]) -> int | None:
    """How many lists deep a column is wanted. None where that isn't known, or not the same for every use."""
    depths = {None if kind is None or kind.type in ("image", "tensor") else len(kind.shape) for kind in kinds}
    return depths.pop() if len(depths) == 1 else None
