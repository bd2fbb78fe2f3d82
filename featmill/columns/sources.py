"""Where a feature's raw value comes from, in Arrow and in the serving graph."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pyarrow as pa

from featmill.columns.rows import Column, Problems, Rows
from featmill.steps.base import Fit
from featmill.storage.base import Files
from featmill.values.arrays import flags, interleave, make_lists, null_where
from featmill.values.images import MediaOptions
from featmill.values.kinds import Kind

if TYPE_CHECKING:
    from featmill.values.tensors import Tensors

Fits = Mapping[str, Fit]


class Graph(Protocol):
    """The serving graph while it is being traced. Steps find it in `Context.graph`."""

    files: Files
    fits: Fits

    def column(self, column: Column) -> "Tensors":
        """An input column."""

    def batch_size(self) -> Any:
        """The number of rows, as an int64 tensor."""


class Source(ABC):
    kind: Kind

    @property
    def is_approximated(self) -> bool:
        """Whether it is made with `log`, `sin` or the like, whose last bit each library has its own way."""
        return False

    @abstractmethod
    def columns(self) -> list[Column]:
        """The input columns that it needs."""

    @abstractmethod
    def evaluate(self, rows: Rows, problems: Problems) -> pa.Array:
        """The value for each row, null where it is missing."""

    @abstractmethod
    def serve(self, graph: Graph) -> "Tensors":
        """The same in TensorFlow."""


@dataclass(frozen=True)
class InputColumn(Source):
    name: str
    kind: Kind
    folder: str | None = None
    media: MediaOptions = field(default_factory=MediaOptions)

    def columns(self) -> list[Column]:
        return [Column(self.name, self.kind, self.folder, self.media)]

    def evaluate(self, rows: Rows, problems: Problems) -> pa.Array:
        return rows.arrays[self.columns()[0].key]

    def serve(self, graph: Graph) -> "Tensors":
        return graph.column(self.columns()[0])


@dataclass(frozen=True)
class Gathered(Source):
    """Several columns as one value of a fixed shape. It is missing where they all are."""

    parts: tuple[Source, ...]
    kind: Kind

    def columns(self) -> list[Column]:
        return [column for part in self.parts for column in part.columns()]

    def evaluate(self, rows: Rows, problems: Problems) -> pa.Array:
        parts = [part.evaluate(rows, problems) for part in self.parts]
        values = interleave(parts)
        for size in reversed(self._sizes()):
            values = make_lists(values, np.full(len(values) // size, size))
        if all(part.null_count for part in parts):
            return null_where(values, np.logical_and.reduce([flags(part.is_null()) for part in parts]))
        return values

    def serve(self, graph: Graph) -> "Tensors":
        import tensorflow as tf

        parts = [part.serve(graph) for part in self.parts]
        known = tf.stack([part.known for part in parts], axis=1)
        lengths, lists = [], graph.batch_size()
        for size in self._sizes():
            lengths.append(tf.fill([lists], tf.constant(size, tf.int64)))
            lists *= size
        return replace(
            parts[0],
            leaves=tf.reshape(tf.stack([part.leaves for part in parts], axis=1), [-1]),
            known=tf.reshape(known, [-1]),
            present=tf.reduce_any(known, axis=1),
            lengths=tuple(lengths),
        )

    def _sizes(self) -> list[int]:
        return [size for size in self.kind.shape if size is not None]
