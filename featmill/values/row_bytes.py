"""Spells rows of typed values as bytes, so that Arrow's hash tables can compare them exactly, lists and all."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values.arrays import (
    bytes_and_offsets,
    cut_bytes,
    flags,
    is_list,
    list_lengths,
    matrix_rows,
    numbers,
    offsets_of,
    plain,
)

_NOTHING = pa.scalar(b"", pa.large_binary())


def row_bytes(columns: Sequence[pa.Array]) -> pa.Array:
    """Returns bytes for each row, which are equal for two rows exactly if all their values are.

    A missing value equals a missing one. Floats are compared by their bits.
    """
    return pc.binary_join_element_wise(*(part for column in columns for part in _parts(plain(column))), _NOTHING)


def _parts(values: pa.Array) -> list[pa.Array]:
    """Each value starts with whether it is there and with its length, so that no two run together."""
    is_present = flags(values.is_valid())
    if is_list(values):
        lengths = list_lengths(values)
        data, offsets = bytes_and_offsets(row_bytes([values.flatten()]))
        return [_word(is_present, lengths), cut_bytes(data, offsets[offsets_of(lengths)])]
    if pa.types.is_floating(values.type):
        return [_word(is_present, numbers(values).view(np.int64))]
    if pa.types.is_integer(values.type) or pa.types.is_boolean(values.type) or pa.types.is_null(values.type):
        return [_word(is_present, numbers(values.cast(pa.int64())))]
    text = values.cast(pa.large_binary()).fill_null(b"")
    return [_word(is_present, numbers(pc.binary_length(text))), text]


def _word(is_present: np.ndarray, integers: np.ndarray) -> pa.Array:
    words = np.empty(len(integers), [("is_present", "?"), ("value", "<i8")])
    words["is_present"], words["value"] = is_present, np.where(is_present, integers, 0)
    return matrix_rows(words.view(np.uint8).reshape(-1, words.itemsize))
