"""Columns made from Python values, whose types may differ from row to row.

Single values of mixed types become text, which `convert` then reads as the spec's type. Where rows differ in
their nesting too, each becomes JSON text, so that `convert` can reject just those that don't fit.
"""

import json
from collections.abc import Callable
from datetime import date, time
from typing import Any

import numpy as np
import pyarrow as pa

from featmill.values.arrays import make_lists

JSON_TEXT = pa.json_()
_AS_THEY_ARE = {str, bytes, float, bool}


def _constant(word: str) -> str | None:
    return None if word == "NaN" else word


def json_parser(**hooks: Any) -> Callable[[str], Any]:
    """Keeps each number as it is spelled, so that no integer passes through a float."""
    return json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_constant, **hooks).decode


def _text(value: Any) -> Any:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, list | tuple | dict):
        raise TypeError("not a single value")
    return value if value is None or isinstance(value, str | bytes) else None if value != value else str(value)


def nested_text(values: list[Any], depth: int) -> pa.Array:
    """Text inside `depth` lists. Raises `TypeError` if a value is nested otherwise."""
    if not depth:
        types = set(map(type, values)) - {type(None)}
        if len(types) > 1 or not types <= _AS_THEY_ARE:
            values = list(map(_text, values))
        array = pa.array(values)
        return array.cast(pa.string()) if pa.types.is_null(array.type) else array
    if not all(value is None or isinstance(value, list | tuple) for value in values):
        raise TypeError("not a list")
    items = nested_text([item for value in values for item in value or ()], depth - 1)
    lengths = np.array([len(value or ()) for value in values], np.int64)
    return make_lists(items, lengths, pa.array([None if value is None else 0 for value in values], pa.int8()))


def depth_of(value: Any) -> int:
    """How many lists deep a value goes."""
    return 1 + max(map(depth_of, value), default=0) if isinstance(value, list | tuple) else 0


def _in_json(value: Any) -> Any:
    if not isinstance(value, bytes):
        return _text(value)
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"bytes": value.hex()}


def loose_column(values: list[Any], depth: int | None = None) -> pa.Array:
    """A column that `convert` can read. `depth` is that of the lists expected; by default, that of the deepest."""
    try:
        return nested_text(values, max(map(depth_of, values), default=0) if depth is None else depth)
    except TypeError:
        texts = [None if value is None else json.dumps(value, ensure_ascii=False, default=_in_json) for value in values]
        return pa.array(texts, pa.string()).cast(JSON_TEXT)


def fits(value: Any, depth: int) -> bool:
    if value is None:
        return True
    if isinstance(value, list):
        return depth > 0 and all(fits(item, depth - 1) for item in value)
    return depth == 0 and not isinstance(value, dict)
