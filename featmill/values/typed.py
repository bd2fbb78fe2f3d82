"""Brings Arrow's many types down to a few, each holding what the stored value stands for."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values.arrays import bytes_and_offsets, is_list, list_lengths, make_lists, numbers
from featmill.values.loose import JSON_TEXT

_PERIOD = "pandas.period"
_FREQUENCY = re.compile(
    r'{"freq": "(?P<count>([1-9]\d?)?)(?P<unit>[AYQ]-(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)'
    r'|W-(MON|TUE|WED|THU|FRI|SAT|SUN)|[MDHTSLUNh]|min|[mun]?s)"}'
)
_RENAMED = {"H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}  # Since pandas 2.2.
_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_UUID_DASHES = (8, 12, 16, 20)


def is_text(type: pa.DataType) -> bool:
    return pa.types.is_string(type.value_type if pa.types.is_dictionary(type) else type)


def is_time(type: pa.DataType) -> bool:
    """Returns whether values of this type are points in time."""
    return pa.types.is_timestamp(type) or pa.types.is_date(type) or is_period(type)


def is_period(type: pa.DataType) -> bool:
    return isinstance(type, pa.OpaqueType) and type.vendor_name == _PERIOD and bool(_frequency(type))


def _frequency(type: pa.OpaqueType) -> str | None:
    """Returns a period's length as today's pandas spells it, or None for one that pandas doesn't have."""
    if not (found := _FREQUENCY.fullmatch(type.type_name)):
        return None
    return found["count"] + _RENAMED.get(found["unit"], found["unit"]).replace("A-", "Y-")


def with_logical_types(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Returns the batch with the types that only its metadata tells, which would be lost with the schema.

    Arrow knows pandas' periods only in a process where pandas has registered them. Elsewhere they look like integers.
    """
    intervals = _spark_intervals(batch.schema)
    for index, field in enumerate(batch.schema):
        column = batch.column(index)
        is_interval = field.name in intervals and field.type == pa.int64()
        logical = column.view(pa.duration("us")) if is_interval else _labeled(column, field.metadata)
        if logical is not column:
            batch = batch.set_column(index, field.name, logical)
    return batch


def _spark_intervals(schema: pa.Schema) -> set[str]:
    """Returns the columns of days to seconds, which Spark stores as microseconds."""
    described = (schema.metadata or {}).get(_SPARK_SCHEMA, b"")
    if b'"interval ' not in described:
        return set()
    starts = tuple(f"interval {unit}" for unit in ("day", "hour", "minute", "second"))
    return {field["name"] for field in json.loads(described)["fields"] if str(field["type"]).startswith(starts)}


def _labeled(values: pa.Array, metadata: dict[bytes, bytes] | None) -> pa.Array:
    """Returns the values, or a copy in which integers that stand for something else are of an opaque type."""
    type, metadata = values.type, metadata or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode(errors="replace")
    details = metadata.get(b"ARROW:extension:metadata", b"")
    if isinstance(type, pa.ExtensionType):  # One that a Python library has registered.
        type, name, details = type.storage_type, type.extension_name, type.__arrow_ext_serialize__()
    if name and pa.types.is_integer(type):
        return values.view(pa.opaque(type, details.decode(errors="replace"), name))
    if isinstance(values, pa.StructArray):
        fields = [_labeled(inner, field.metadata) for inner, field in zip(values.flatten(), type, strict=True)]
        if any(inner.type != field.type for inner, field in zip(fields, type, strict=True)):
            return pa.StructArray.from_arrays(fields, type.names, mask=values.is_null())
    elif is_list(values) and not pa.types.is_map(type):
        items = _labeled(values.flatten(), type.value_field.metadata)
        if items.type != type.value_type:
            return make_lists(items, list_lengths(values), values)
    return values


def usual_form(cells: pa.Array) -> pa.Array:
    """Returns the cells in the one type for text, for bytes and for lists that `convert` knows."""
    type = cells.type
    if isinstance(cells, pa.ExtensionArray):
        return _unwrapped(cells)
    if pa.types.is_dictionary(type):
        if is_text(type) and type.index_type == pa.int32() and not cells.dictionary.null_count:
            return cells
        return usual_form(usual_form(cells.dictionary).take(cells.indices))
    if pa.types.is_run_end_encoded(type):
        return usual_form(pc.run_end_decode(cells))
    if pa.types.is_large_string(type) or pa.types.is_string_view(type):
        return cells.cast(pa.string())
    if pa.types.is_large_binary(type) or pa.types.is_binary_view(type) or pa.types.is_fixed_size_binary(type):
        return cells.cast(pa.binary())
    if pa.types.is_list_view(type) or pa.types.is_large_list_view(type):
        return make_lists(cells.flatten(), list_lengths(cells), cells)
    return cells


def _unwrapped(cells: pa.ExtensionArray) -> pa.Array:
    cells = _labeled(cells, None)
    if (type := cells.type) == JSON_TEXT or isinstance(type, pa.OpaqueType):
        return cells
    if isinstance(type, pa.JsonType):
        return cells.storage.cast(pa.string()).cast(JSON_TEXT)
    if isinstance(type, pa.Bool8Type):
        return pc.not_equal(cells.storage, 0)
    return _uuid_text(cells.storage) if isinstance(type, pa.UuidType) else usual_form(cells.storage)


def _uuid_text(uuids: pa.Array) -> pa.Array:
    data, _ = bytes_and_offsets(uuids.cast(pa.binary()).fill_null(bytes(16)))
    digits = np.frombuffer(data.tobytes().hex().encode(), np.uint8).reshape(-1, 32)
    text = pa.array(np.insert(digits, _UUID_DASHES, ord("-"), axis=1).view("S36").ravel(), pa.binary())
    return pc.if_else(uuids.is_valid(), text, None).cast(pa.string())


def has_no_reading(type: pa.DataType) -> bool:
    """Returns whether a stored value stands for something that no type of a spec holds, or that isn't known."""
    return pa.types.is_interval(type) or (isinstance(type, pa.OpaqueType) and not is_period(type))


def read_periods(cells: pa.Array, as_times: bool) -> pa.Array:
    """Returns the start of each of pandas' periods, or else its text, such as `2020-03` or `2020Q1`."""
    import pandas as pd

    ordinals = cells.storage.dictionary_encode()
    periods = pd.PeriodIndex.from_ordinals(numbers(ordinals.dictionary), freq=_frequency(cells.type))
    distinct = pa.array(periods.start_time.to_numpy()) if as_times else pa.array(list(map(str, periods)), pa.string())
    return distinct.take(ordinals.indices)


def time_text(cells: pa.Array) -> pa.Array:
    """Returns timestamps or times of day as text that is the same in whatever unit and zone they are stored."""
    is_zoned = pa.types.is_timestamp(cells.type) and cells.type.tz is not None
    if is_zoned:
        cells = cells.view(pa.timestamp(cells.type.unit))
    text = pc.replace_substring_regex(cells.cast(pa.string()), r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    return pc.binary_join_element_wise(text, "Z", "") if is_zoned else text
