"""Turns featmill's own values into bytes and back, for staged files and shuffled blocks.

Loading a pickle can run any code, so whoever could write to the output folder could run code on the workers. This
format holds only data: the arrays, as Arrow IPC or as NumPy's bare values; then JSON that describes the rest and says
where each array lies; then the JSON's length. Arrays are used where they lie, so processes that map one file share it.

In the JSON, a list is always a tag followed by its content, such as `["tuple", 1, 2]`.
"""

import dataclasses
import importlib
import json
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from featmill.errors import DataError
from featmill.values.arrays import from_ipc, to_ipc, whole

Bytes: TypeAlias = bytes | memoryview | pa.Buffer

_ALIGNMENT = 16
_LENGTH_BYTES = 8
_MOST_POOLED_BYTES = 1 << 20
_PLAIN = {type(None), bool, int, float, str}
_COLLECTIONS: dict[str, type] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS: dict[str, type] = {kind.__name__: kind for kind in (dict, Counter)}


def encode(value: object) -> Iterator[Bytes]:
    """Gives the value's bytes in pieces, which don't copy its NumPy arrays.

    It may hold Python's plain values and collections, fractions, NumPy and Arrow arrays, tables, and featmill's own
    dataclasses and named tuples.
    """
    writer = _Writer()
    described = writer.describe(value)
    description = json.dumps([writer.add_pools(), described], separators=(",", ":")).encode()
    yield from writer.pieces
    yield description + len(description).to_bytes(_LENGTH_BYTES)


def to_bytes(value: object) -> bytes:
    return b"".join(encode(value))


def decode(content: Bytes) -> Any:
    """Returns the value that `encode` was given. Its arrays are read-only views of `content`."""
    data = memoryview(content).cast("B").toreadonly()
    start = len(data) - _LENGTH_BYTES - int.from_bytes(data[-_LENGTH_BYTES:])
    try:
        pools, described = json.loads(bytes(data[start:-_LENGTH_BYTES]))
        return _Reader(data, pools).restore(described)
    except (ValueError, TypeError, LookupError, ImportError, AttributeError, pa.ArrowException) as error:
        raise DataError(f"A staged file is not as this build wrote it ({error}). Run the build again.") from None


@dataclasses.dataclass
class _Pool:
    """Small Arrow arrays of one type, which are written as one: statistics have hundreds, and a stream is slow."""

    index: int
    arrays: list[pa.Array]
    length: int = 0


class _Writer:
    def __init__(self) -> None:
        self.pieces: list[Bytes] = []
        self._size = 0
        self._arrow_places: dict[int, list[int]] = {}  # A vocabulary and its index hold the same tokens.
        self._pools: dict[pa.DataType, _Pool] = {}

    def describe(self, value: Any) -> object:
        kind: type = type(value)
        if kind in _PLAIN:
            return value
        if kind in _COLLECTIONS.values():
            return [kind.__name__, *map(self.describe, value)]
        if kind in _MAPPINGS.values():
            return [kind.__name__, *(self.describe(part) for item in value.items() for part in item)]
        if kind is np.ndarray:
            return [
                "numpy",
                value.dtype.descr if value.dtype.names else value.dtype.str,
                value.shape,
                *self._add_numpy(value),
            ]
        if isinstance(value, np.generic):
            return ["scalar", self.describe(np.array([value]))]
        if isinstance(value, pa.Array) and _is_small_and_flat(value):
            pool = self._pools.setdefault(value.type, _Pool(len(self._pools), []))
            pool.arrays.append(value)
            pool.length += len(value)
            return ["slice", pool.index, pool.length - len(value), len(value)]
        if isinstance(value, pa.Array | pa.Table):
            return ["table" if kind is pa.Table else "array", *self._add_arrow(value)]
        if kind is bytes:
            return ["bytes", *self._add(value)]
        if kind is Fraction:  # Python refuses to spell a very long integer in decimal.
            return ["fraction", hex(value.numerator), hex(value.denominator)]
        fields = [self.describe(getattr(value, name)) for name in _field_names(kind)]
        return ["object", kind.__module__, kind.__name__, *fields]

    def add_pools(self) -> list[object]:
        joined = [pa.concat_arrays(pool.arrays) for pool in self._pools.values()]
        return [["array", *self._add_arrow(array)] for array in joined]

    def _add_numpy(self, array: np.ndarray) -> list[int]:
        if array.dtype.hasobject:
            raise TypeError("An array of Python objects can't be staged.")
        return self._add(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def _add_arrow(self, value: pa.Array | pa.Table) -> list[int]:
        if id(value) not in self._arrow_places:
            table = value if isinstance(value, pa.Table) else pa.Table.from_arrays([value], [""])
            self._arrow_places[id(value)] = self._add(to_ipc(table))
        return self._arrow_places[id(value)]

    def _add(self, piece: Bytes) -> list[int]:
        """Returns where the piece starts and stops."""
        start, padding = self._size, bytes(-len(piece) % _ALIGNMENT)
        self.pieces += [piece, padding] if padding else [piece]
        self._size += len(piece) + len(padding)
        return [start, start + len(piece)]


def _is_small_and_flat(array: pa.Array) -> bool:
    is_flat = not array.type.num_fields and not isinstance(array, pa.DictionaryArray)
    return is_flat and array.get_total_buffer_size() <= _MOST_POOLED_BYTES


class _Reader:
    def __init__(self, data: memoryview, pools: list[object]) -> None:
        self._data = data
        self._pools = [self.restore(pool) for pool in pools]

    def restore(self, described: Any) -> Any:
        if type(described) is not list:
            return described
        tag, *content = described
        match tag:
            case "object":
                return _instance(_own_class(*content[:2]), list(map(self.restore, content[2:])))
            case "numpy":
                descr, shape, start, stop = content
                dtype = descr if isinstance(descr, str) else list(map(tuple, descr))
                return np.frombuffer(self._data[start:stop], dtype).reshape(shape)
            case "slice":
                return self._pools[content[0]].slice(*content[1:])
            case "array" | "table":
                table = from_ipc(pa.py_buffer(self._data[slice(*content)]))
                return table if tag == "table" else whole(table.column(0))
            case "scalar":
                return self.restore(*content)[0]
            case "bytes":
                return bytes(self._data[slice(*content)])
            case "fraction":
                return Fraction(*(int(number, 16) for number in content))
        items = list(map(self.restore, content))
        if tag in _MAPPINGS:
            return _MAPPINGS[tag](dict(zip(items[::2], items[1::2], strict=True)))
        return _COLLECTIONS[tag](items)


def _instance(kind: Any, values: list[object]) -> object:
    """Sets the fields without calling any of the class's code."""
    fields = dict(zip(_field_names(kind), values, strict=True))
    if issubclass(kind, tuple):
        return tuple.__new__(kind, values)
    instance = object.__new__(kind)
    vars(instance).update(fields)
    return instance


@cache
def _own_class(module: str, name: str) -> type:
    if not module.startswith("featmill.") or "__" in module:
        raise TypeError(f"{module} is not a module of featmill")
    return getattr(importlib.import_module(module), name)


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    if kind.__module__.startswith("featmill."):
        if dataclasses.is_dataclass(kind):
            return tuple(field.name for field in dataclasses.fields(kind))
        if issubclass(kind, tuple):
            return kind._fields  # type: ignore[attr-defined]
    raise TypeError(f"{kind.__module__}.{kind.__name__} is not one of featmill's dataclasses")
