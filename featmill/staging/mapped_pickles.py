"""Pickles whose arrays are used where they lie in the file, so that processes share one copy of a large vocabulary."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

_ALIGNMENT = 64
_LENGTH_BYTES = 8
# A process can map only so many files, and a table may have thousands of small vocabularies.
_LEAST_MAPPED_BYTES = 1 << 20


def chunks_of(value: Any) -> Iterator[Any]:
    """The file's bytes: the arrays, then a pickle of the rest and of their places, then its length."""
    buffers: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(value, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
    places: list[slice] = []
    written: dict[tuple[int, int], slice] = {}
    start = 0
    for buffer in map(pickle.PickleBuffer.raw, buffers):
        memory = pa.py_buffer(buffer).address, len(buffer)
        if memory not in written:  # Arrays may share their bytes.
            padding = bytes(-len(buffer) % _ALIGNMENT)
            yield from (buffer, padding)
            written[memory] = slice(start, start + len(buffer))
            start += len(buffer) + len(padding)
        places.append(written[memory])
    footer = pickle.dumps((rest, places))
    yield footer + len(footer).to_bytes(_LENGTH_BYTES)


def loads(content: Any) -> Any:
    data = memoryview(content)
    start = len(data) - _LENGTH_BYTES - int.from_bytes(data[-_LENGTH_BYTES:])
    rest, places = pickle.loads(data[start:])
    return pickle.loads(rest, buffers=[data[place] for place in places])


def load(path: str) -> Any:
    """Takes a local file that is never written again."""
    with pa.memory_map(path) as file:
        return loads(file.read() if file.size() < _LEAST_MAPPED_BYTES else file.read_buffer())


@dataclass(frozen=True)
class InFile:
    """In a pickle for another process, this turns into the value that its file holds."""

    path: str

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.path,)
