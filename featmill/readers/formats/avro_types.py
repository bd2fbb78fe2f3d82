"""Avro's types that Python's values would misstate, or can't hold."""

import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from featmill.readers.base import Block, table_of
from featmill.readers.nested import Path
from featmill.values.arrays import leaves, whole, with_leaves

_TIMES = ("date", "time-", "timestamp-", "local-timestamp-")


def forgiving(schema: Any) -> Any:
    """Returns the schema for fastavro, such that each logical type is read, and one odd value can't fail a file."""
    from fastavro.read import LOGICAL_READERS

    if isinstance(schema, list):
        return list(map(forgiving, schema))
    if not isinstance(schema, dict):
        return schema
    schema = schema | {key: forgiving(schema[key]) for key in ("type", "fields", "items", "values") if key in schema}
    stored, logical = schema.get("type"), str(schema.get("logicalType"))
    if (stored, logical) == ("string", "uuid"):
        return schema | {"logicalType": None}  # Parsing would refuse an empty one, and change the case of others.
    read = _OWN_READERS.get(f"{stored}-{logical}")
    if not read and logical.startswith(_TIMES) and (read_time := LOGICAL_READERS.get(f"{stored}-{logical}")):
        read = partial(_time, read_time, logical)
    if not read:
        return schema
    # Under a name of our own, so that fastavro stays as it is for the caller.
    LOGICAL_READERS[f"{stored}-featmill-{logical}"] = read
    return schema | {"logicalType": f"featmill-{logical}"}


def _time(read: Callable[..., object], logical: str, count: int, *schemas: object) -> object:
    """The largest long often stands for "never". With its unit it can't be mistaken for a count since 1970."""
    try:
        return read(count, *schemas)
    except (OverflowError, ValueError):
        return f"{count} ({logical})"


def _nanoseconds(zone: str, count: int, *_: object) -> str:
    return str(np.datetime64(count, "ns")).replace("T", " ").rstrip("0").rstrip(".") + zone


def _duration(data: bytes, *_: object) -> timedelta | str:
    """Returns ISO 8601 text where there are months, which have no length in seconds."""
    months, days, milliseconds = struct.unpack("<3I", data)
    if months or days >= timedelta.max.days // 2:
        return f"P{months}M{days}DT{milliseconds / 1000}S"
    return timedelta(days, milliseconds=milliseconds)


_OWN_READERS: dict[str, Callable[..., object]] = {
    "long-timestamp-nanos": partial(_nanoseconds, "Z"),
    "long-local-timestamp-nanos": partial(_nanoseconds, ""),
    "fixed-duration": _duration,
    "fixed-uuid": lambda data, *_: str(UUID(bytes=data)),
}


def with_float32(block: Block, schema: Any, paths: Mapping[str, Path]) -> Block:
    """Returns the block with Avro's `float` columns as float32. Python has widened 0.1 to 0.100000001."""
    columns = {name: whole(block.cells[name]) for name in block.cells.column_names}
    named = _named(schema)
    for name, column in columns.items():
        if leaves(column).type == pa.float64() and set(_types_at(schema, paths[name], named)) == {"float"}:
            columns[name] = with_leaves(column, leaves(column).cast(pa.float32()))
    return replace(block, cells=table_of(columns, len(block.cells)))


def _named(schema: Any) -> dict[str, Any]:
    """Returns the records that a schema defines, by their short names."""
    if isinstance(schema, list):
        return {name: record for part in schema for name, record in _named(part).items()}
    if not isinstance(schema, dict):
        return {}
    inner = _named([schema.get(key) for key in ("type", "fields", "items", "values")])
    return inner | ({schema["name"].rpartition(".")[2]: schema} if "fields" in schema else {})


def _types_at(schema: Any, path: Path, named: dict[str, Any]) -> Iterator[str]:
    """Yields the types other than null that the single values at a path may have."""
    if isinstance(schema, list):
        for branch in schema:
            yield from _types_at(branch, path, named)
    elif isinstance(schema, str):
        if path and (record := named.get(schema.rpartition(".")[2])):
            yield from _types_at(record, path, named)
        elif not path and schema != "null":
            yield schema
    elif "fields" in schema:
        for field in schema["fields"]:
            if path and field["name"] == path[0]:
                yield from _types_at(field["type"], path[1:], named)
    elif schema["type"] == "map":
        yield from _types_at(schema["values"], path[1:], named)
    else:
        yield from _types_at(schema["items" if schema["type"] == "array" else "type"], path, named)
