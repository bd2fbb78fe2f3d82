"""Chooses and orders the tokens of a vocabulary from their counts."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values.arrays import numbers, whole
from featmill.vocabulary.tokens import TokenIds, token_bytes


def ranked(counts: pa.Table) -> pa.Table:
    """By falling count, and ties by falling bytes: tf.Transform's order."""
    keys = pa.table({"count": counts["count"], "bytes": token_bytes(counts["value"])})
    return counts.take(pc.sort_indices(keys, [("count", "descending"), ("bytes", "descending")]))


def frequent(counts: pa.Table, reserved: pa.Array, min_count: int, top_k: int | None) -> pa.Table:
    """The entries that pass `min_count` and `top_k`, neither of which applies to reserved tokens."""
    is_reserved = pc.is_in(counts["value"], reserved)
    others = counts.filter(pc.and_not(pc.greater_equal(counts["count"], min_count), is_reserved))
    if top_k is not None and len(others) > top_k:
        others = ranked(others).take(np.arange(top_k))
    return pa.concat_tables([counts.filter(is_reserved), others])


def counts_of(tokens: pa.Array, counts: pa.Table) -> np.ndarray:
    """Each token's count, 0 where it never occurred."""
    known = counts.filter(pc.is_in(counts["value"], tokens))
    return numbers(whole(known["count"].take(pc.index_in(tokens, whole(known["value"])))))


def in_id_order(counts: pa.Table, reserved: pa.Array, total: int, coverage: float | None) -> pa.Table:
    """The reserved tokens, then the rest by rank, as far as it takes to cover that share of `total`."""
    first = pa.table({"value": reserved, "count": counts_of(reserved, counts)})
    rest = ranked(counts.filter(pc.invert(pc.is_in(counts["value"], reserved))))
    if coverage is not None:
        needed = math.ceil(Fraction(str(coverage)) * total) - first["count"].to_numpy().sum()
        rest = rest[: 0 if needed <= 0 else np.searchsorted(np.cumsum(rest["count"].to_numpy()), needed) + 1]
    return pa.concat_tables([first, rest])


def extended(earlier: TokenIds, selected: pa.Array, counts: pa.Table) -> TokenIds:
    """Adds the selected tokens that are new. Nulls hold the places of the OOV buckets, so that no id moves."""
    new = selected.filter(pc.invert(pc.is_in(selected, earlier.tokens)))
    buckets = pa.nulls(earlier.num_ids - len(earlier.tokens) if len(new) else 0, new.type)
    tokens = pa.concat_arrays([earlier.tokens, buckets, new])
    return replace(earlier, tokens=tokens, counts=counts_of(tokens, counts))
