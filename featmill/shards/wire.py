"""Protocol buffers' wire format, for whole columns at once."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values.arrays import cut_bytes, offsets_of

_MORE = 0x80


def varint(value: int) -> bytes:
    return bytes([value]) if value < _MORE else bytes([value & 127 | _MORE]) + varint(value >> 7)


def field_header(number: int, length: int) -> bytes:
    """What comes before `length` bytes in a length-delimited field."""
    return bytes([number << 3 | 2]) + varint(length)


def varint_width(low: int, high: int) -> int:
    """The bytes that the longest varint of this range takes."""
    return len(varint(max(low % 2**64, high % 2**64)))


def padded_varints(values: np.ndarray, width: int) -> np.ndarray:
    """A row of `width` bytes for each int64. A varint may be longer than it needs to be; parsers read it the same."""
    unsigned = values.view(np.uint64)
    planes = np.empty((width, len(values)), np.uint8)
    for place, plane in enumerate(planes):
        np.right_shift(unsigned, np.uint64(7 * place), out=plane, casting="unsafe")
    planes[:-1] |= _MORE
    return planes.T


def varints(values: np.ndarray) -> pa.Array:
    """The shortest varint of each int64."""
    unsigned = values.view(np.uint64)
    widths = np.searchsorted(np.uint64(1) << np.arange(7, 64, 7, dtype=np.uint64), unsigned, side="right") + 1
    longest = int(widths.max(initial=1))
    data = padded_varints(values, longest)[np.arange(longest) < widths[:, None]]
    offsets = offsets_of(widths)
    data[offsets[1:] - 1] &= 127
    return cut_bytes(data, offsets)


def joined(*columns: pa.Array) -> pa.Array:
    """Each row's bytes from all the columns, end to end. A null adds nothing."""
    return pc.binary_join_element_wise(*columns, pa.scalar(b"", pa.large_binary()), null_handling="replace")


def by_length(payloads: pa.Array, make: Callable[[int], bytes]) -> pa.Array:
    """For each payload, bytes that depend only on its length, made once for each distinct length."""
    lengths = pc.binary_length(payloads).dictionary_encode()
    return pa.array(map(make, lengths.dictionary.to_pylist()), pa.large_binary()).take(lengths.indices)
