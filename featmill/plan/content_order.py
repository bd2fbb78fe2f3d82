"""An order for rows that come in none: by a 128-bit hash of their values.

Splits and record order depend on these hashes, so their values must never change. Rows that are the same travel as
one with a count, since they all belong in one bucket, however many they are.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from featmill.values.arrays import flags, is_list, list_lengths, numbers, offsets_of, plain, whole
from featmill.values.hashing import fingerprint64, hash_tokens, mix, seeded_key

_HASHES = ("content hash 0", "content hash 1")
_TOKEN_HASHES = (hash_tokens, fingerprint64)
_TIE = "hash for ties"
_COPIES = "copies"


def _hashes(values: pa.Array, half: int) -> np.ndarray:
    """Hashes each value. Equal values hash alike, whatever their Arrow type or encoding."""
    if values.null_count == len(values):
        return np.zeros(len(values), np.uint64)
    if pa.types.is_dictionary(values.type):
        hashes = _hashes(values.dictionary, half)[numbers(values.indices)]
        return np.where(flags(values.is_valid()), hashes, np.uint64(0))
    if isinstance(values, pa.ExtensionArray):
        return _hashes(values.storage, half)
    if isinstance(values, pa.MapArray):
        return _hashes(values.cast(pa.list_(pa.struct([values.type.key_field, values.type.item_field]))), half)
    if isinstance(values, pa.StructArray):
        fields = dict(zip(values.type.names, values.flatten(), strict=True))
        bits = row_hashes(fields, list(fields), len(values), half)
    elif is_list(values):
        lengths = list_lengths(values)
        offsets = offsets_of(lengths)
        positions = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
        sums = np.concatenate([np.zeros(1, np.uint64), mix(_hashes(values.flatten(), half) + mix(positions + 1))])
        bits = np.diff(np.cumsum(sums)[offsets]) + lengths.astype(np.uint64)
    elif pa.types.is_floating(values.type):
        bits = numbers(values.cast(pa.float64())).view(np.uint64)
    elif pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
        bits = numbers(values.cast(pa.int64(), safe=False)).view(np.uint64)
    elif pa.types.is_temporal(values.type) or pa.types.is_decimal(values.type):
        return _hashes(values.cast(pa.string()), half)
    else:
        bits = _TOKEN_HASHES[half](values.cast(pa.large_binary()).fill_null(b""))
    return np.where(flags(values.is_valid()), mix(bits ^ seeded_key(half, "content")), np.uint64(0))


def row_hashes(columns: Mapping[str, pa.Array], by: Sequence[str], rows: int, half: int) -> np.ndarray:
    """Returns one half of each row's hash of the columns that `by` names."""
    state = np.zeros(rows, np.uint64)
    for column in sorted(by):
        state = mix(mix(state + np.uint64(1)) ^ _hashes(columns[column], half))
    return state


def hashed(columns: Mapping[str, pa.Array], by: Sequence[str], rows: int, ties: Sequence[str] = ()) -> pa.Table:
    """Returns the columns with each row's hash of those that `by` names, ready for `merged`.

    Rows that are equal in those are kept apart, and ordered, by the columns that `ties` names.
    """
    table = {name: plain(values) for name, values in columns.items()} | {_COPIES: np.ones(rows, np.int64)}
    table |= {_TIE: row_hashes(columns, ties, rows, 0)} if ties else {}
    return pa.table(table | {name: row_hashes(columns, by, rows, half) for half, name in enumerate(_HASHES)})


def hashed_apart(columns: Mapping[str, pa.Array], by: Mapping[str, pa.Array], ties: pa.Array) -> pa.Table:
    """Like `hashed`, but by other columns. Rows that are equal in those are kept apart, and ordered, by `ties`."""
    table = hashed(by, list(by), len(ties)).drop_columns(list(by))
    for name, values in columns.items():
        table = table.append_column(name, plain(values))
    return table.append_column(_TIE, pa.array(_hashes(ties, 0)))


def _sort_keys(table: pa.Table) -> list[str]:
    return [name for name in (*_HASHES, _TIE) if name in table.column_names]


def merged(tables: Sequence[pa.Table]) -> pa.Table:
    """Returns the rows in order, each once."""
    table = pa.concat_tables(tables, promote_options="permissive")
    keys = [table[name].to_numpy() for name in _sort_keys(table)]
    order = np.lexsort(keys[::-1])
    differs = np.logical_or.reduce([np.diff(key[order]) != 0 for key in keys])
    starts = np.flatnonzero(np.append(True, differs))
    copies = np.add.reduceat(table[_COPIES].to_numpy()[order], starts)
    return table.drop_columns(_COPIES).take(order[starts]).append_column(_COPIES, pa.array(copies))


@dataclass(frozen=True)
class HashRanges:
    """Cuts the content order into buckets. They are ranges of hashes, so their number changes no order."""

    buckets: int

    def merge(self, tables: Sequence[pa.Table]) -> pa.Table:
        return merged(tables)

    def route(self, rows: pa.Table, stride: int) -> Iterator[tuple[int, slice]]:
        """Cuts sorted rows at every `stride`-th bucket. Gives each slice that has rows, with its first bucket."""
        bucket = (rows[_HASHES[0]].to_numpy() >> np.uint64(32)) * np.uint64(self.buckets) >> np.uint64(32)
        firsts, starts, lengths = np.unique(bucket - bucket % np.uint64(stride), return_index=True, return_counts=True)
        for first, start, length in zip(firsts.tolist(), starts.tolist(), lengths.tolist(), strict=True):
            yield first, slice(start, start + length)


def with_copies(ordered: pa.Table, batch_bytes: int) -> Iterator[tuple[int, dict[str, pa.Array]]]:
    """Every row as often as it came, in batches of about that size: each one's length, and its columns."""
    rows, ends = ordered.drop_columns([*_sort_keys(ordered), _COPIES]), np.cumsum(ordered[_COPIES].to_numpy())
    step = max(1, batch_bytes * len(ordered) // ordered.nbytes)
    for start in range(0, ends[-1], step):
        taken = np.searchsorted(ends, np.arange(start, min(start + step, ends[-1])), side="right")
        yield len(taken), {name: whole(rows[name].take(taken)) for name in rows.column_names}
