from functools import reduce
from typing import TYPE_CHECKING, Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field

from featmill.errors import OptionError
from featmill.options import Names, PositiveCount, expand_ranges
from featmill.steps.base import Context, Fit, RowStep
from featmill.values.arrays import flags, map_distinct, numbers
from featmill.values.hashing import fingerprint64
from featmill.values.kinds import Kind

if TYPE_CHECKING:
    from featmill.values.tensors import Tensors

# TensorFlow's default key for crosses, and the multiplier of its FingerprintCat64.
_KEY = np.uint64(0xDECAFCAFFE)
_MULTIPLIER = np.uint64(0xC6A4A7935BD1E995)


def _shift_mix(values: np.ndarray) -> np.ndarray:
    return values ^ values >> np.uint64(47)


def _fingerprint_cat(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    mixed = (left ^ _MULTIPLIER ^ _shift_mix(right * _MULTIPLIER) * _MULTIPLIER) * _MULTIPLIER
    return _shift_mix(_shift_mix(mixed) * _MULTIPLIER)


def _fingerprints(kind: Kind, values: pa.Array) -> np.ndarray:
    if kind.type in ("string", "bytes"):
        return numbers(map_distinct(values, lambda tokens: pa.array(fingerprint64(tokens.fill_null("")))))
    return numbers(values.cast(pa.int64())).view(np.uint64)


class Cross(RowStep):
    """Hashes the value together with those of other columns, as `tf.sparse.cross_hashed`."""

    keyword = "cross"
    accepts = ("string", "bytes", "int", "bool")

    others: Annotated[Names, Field(min_length=1)] = Field(alias="with")
    """The other columns. Where one is missing, so is the result."""
    buckets: PositiveCount
    """The number of ids."""

    def columns(self) -> list[str]:
        return expand_ranges(self.others)

    def output(self, kind: Kind, fit: Fit | None) -> Kind:
        if kind.shape:
            raise OptionError(f"`cross` takes single values, not {kind}.")
        return kind.holding_ids(self.buckets)

    def run(self, values: pa.Array, context: Context) -> tuple[pa.Array, None]:
        columns = [(context.kind, values), *context.others]
        hashes = reduce(_fingerprint_cat, (_fingerprints(*column) for column in columns), np.full(len(values), _KEY))
        missing = np.logical_or.reduce([flags(column.is_null()) for _, column in columns])
        return pa.array((hashes % np.uint64(self.buckets)).astype(np.int64), mask=missing), None

    def run_graph(self, values: "Tensors", context: Context) -> "Tensors":
        import tensorflow as tf

        columns = [values, *(column for _, column in context.others)]
        inputs = [one.leaves if one.leaves.dtype == tf.string else tf.cast(one.leaves, tf.int64) for one in columns]
        crossed = tf.sparse.cross_hashed([tensor[:, None] for tensor in inputs], self.buckets)
        return values.single(crossed.values, tf.reduce_all([column.known for column in columns], axis=0))
