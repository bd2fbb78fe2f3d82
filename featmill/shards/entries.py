"""One feature's entry in the map of a `tf.train.Example`, for a whole column."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.shards.wire import by_length, field_header, joined, varints
from featmill.values.arrays import (
    bytes_and_offsets,
    cut_bytes,
    is_list,
    list_lengths,
    make_lists,
    matrix_rows,
    numbers,
    offsets_of,
    plain,
)
from featmill.values.kinds import Kind

# The fields of tf.train.Feature.
BYTES_LIST, FLOAT_LIST, INT64_LIST = 1, 2, 3


def list_field(kind: Kind) -> int:
    return (
        FLOAT_LIST if kind.type == "float" else INT64_LIST if kind.type in ("int", "bool", "timestamp") else BYTES_LIST
    )


def row_length_names(name: str, kind: Kind) -> list[str]:
    """The features that hold the nesting of a list of lists. A fixed shape needs none."""
    return [f"{name}$row_lengths_{depth}" for depth in range(1, len(kind.shape))] if None in kind.shape else []


def entry_header(name: str, field: int, length: int) -> bytes:
    """Everything in an entry before its values, which take `length` bytes."""
    header = field_header(1, length) if length and field != BYTES_LIST else b""  # Numbers are packed into one field.
    header = field_header(field, len(header) + length) + header
    header = field_header(2, len(header) + length) + header
    header = field_header(1, len(name.encode())) + name.encode() + header
    return field_header(1, len(header) + length) + header


def float_bytes(values: np.ndarray) -> np.ndarray:
    return values.astype("<f4").view(np.uint8).reshape(-1, 4)


def entries(name: str, values: pa.Array, kind: Kind) -> Iterator[pa.Array]:
    """Columns of bytes that, joined, are each row's entries. They are null or empty where the value is missing."""
    for stored in flat_lists(name, values, kind):
        yield from _entry(*stored)


def flat_lists(name: str, values: pa.Array, kind: Kind) -> Iterator[tuple[str, int, pa.Array]]:
    """The name, the field and each row's flat list, for each feature of an Example that stores this one."""
    lists = values if is_list(values) else make_lists(values.drop_null(), numbers(values.is_valid()), values)
    nesting = iter(row_length_names(name, kind))
    while is_list(inner := lists.flatten()):
        lengths = list_lengths(inner)
        if lengths_name := next(nesting, None):
            yield lengths_name, INT64_LIST, make_lists(pa.array(lengths), list_lengths(lists), lists)
        totals = np.diff(offsets_of(lengths)[offsets_of(list_lengths(lists))])
        lists = make_lists(inner.flatten(), totals, lists)
    yield name, list_field(kind), lists


def _entry(name: str, field: int, lists: pa.Array) -> tuple[pa.Array, pa.Array]:
    data, offsets = bytes_and_offsets(_items(plain(lists.flatten()), field))
    payloads = cut_bytes(data, offsets[offsets_of(list_lengths(lists))])
    headers = by_length(payloads, partial(entry_header, name, field))
    return (pc.if_else(lists.is_valid(), headers, None) if lists.null_count else headers), payloads


def _items(values: pa.Array, field: int) -> pa.Array:
    if field == INT64_LIST:
        return varints(numbers(values.cast(pa.int64())))
    if field == FLOAT_LIST:
        return matrix_rows(float_bytes(numbers(values)))
    items = values.cast(pa.large_binary())
    return joined(by_length(items, partial(field_header, 1)), items)
