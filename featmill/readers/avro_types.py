"""Avro's logical types, where a sound file may hold a value that Python's own types can't."""

from collections.abc import Callable
from functools import partial
from typing import Any

_TIMES = ("date", "time-", "timestamp-", "local-timestamp-")


def forgiving(schema: Any) -> Any:
    """The schema for fastavro, such that one such value can't fail a whole file."""
    from fastavro.read import LOGICAL_READERS

    if isinstance(schema, list):
        return list(map(forgiving, schema))
    if not isinstance(schema, dict):
        return schema
    schema = schema | {key: forgiving(schema[key]) for key in ("type", "fields", "items", "values") if key in schema}
    stored, logical = schema.get("type"), str(schema.get("logicalType"))
    if (stored, logical) == ("string", "uuid"):
        return schema | {"logicalType": None}  # Parsing would refuse an empty one, and change the case of others.
    if logical.startswith(_TIMES) and (read := LOGICAL_READERS.get(f"{stored}-{logical}")):
        # Under a name of our own, so that fastavro stays as it is for the caller.
        LOGICAL_READERS[f"{stored}-featmill-{logical}"] = partial(_time, read, logical)
        return schema | {"logicalType": f"featmill-{logical}"}
    return schema


def _time(read: Callable[..., Any], logical: str, count: int, *schemas: Any) -> Any:
    """The largest long often stands for "never". With its unit it can't be mistaken for a count since 1970."""
    try:
        return read(count, *schemas)
    except (OverflowError, ValueError):
        return f"{count} ({logical})"
