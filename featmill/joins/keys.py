"""Reads the keys of a join, so that two are equal exactly if they stand for the same value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.readers.base import RawBatch
from featmill.readers.inference import common_type, infer_usual_type
from featmill.values import time_counts, times, typed
from featmill.values.arrays import flags, null_where, numbers, plain, whole
from featmill.values.convert import Conventions, convert, filled_text, is_present
from featmill.values.kinds import Kind, TypeName
from featmill.values.text_values import Bad, marking

_KEY_TYPES = ("int", "string", "timestamp", "bool", "float")
_WITHOUT_DIGITS = r"^\D*$"
_NUMBER_OR_DATE = r"^[-+\d\s.,:/TZ]+$"


@dataclass(frozen=True)
class KeyColumn:
    """How one column of a key is read, on both sides.

    Attributes:
        is_only_key: no feature or filter reads the column, so the join must reject a row whose key is unreadable.
        is_inferred: the type is that of the table's cells. A word or a code among the input's then just has no match.
        has_words: the table has such cells too, which are compared as text.
    """

    type: TypeName
    is_only_key: bool = False
    is_inferred: bool = False
    has_words: bool = False

    def read(self, batch: RawBatch, name: str) -> tuple[pa.Array, Bad]:
        """Returns the keys, null where missing, and the rows whose key can't be read."""
        cells, conventions = batch.cells[name], batch.conventions.of(name)
        converted = convert(cells, Kind(self.type), conventions)
        keys, bad = plain(converted.values), converted.bad
        if self.type == "timestamp":
            keys = _joined_text([keys, pa.array(nanoseconds(cells, conventions))])
        if self.type == "float":
            keys = pc.add(keys, 0.0)  # -0.0 is 0.0.
        if self.has_words:
            keys = keys.cast(pa.string())
        if not bad or not self.is_inferred:
            return keys, bad
        words = self._words(cells, conventions, bad)
        if self.has_words:
            keys = pc.coalesce(keys, pc.binary_join_element_wise("?", words, ""))
        others = (marking(reason, mask & flags(words.is_null())) for reason, mask in bad.items())
        return keys, {reason: mask for found in others for reason, mask in found.items()}

    def _words(self, cells: pa.ChunkedArray, conventions: Conventions, bad: Bad) -> pa.Array:
        """Returns the text of the unreadable cells that can't be another spelling of a key, and else null."""
        text = plain(convert(cells, Kind("string"), conventions).values)
        if self.type == "timestamp":
            is_word = flags(pc.match_substring_regex(text, _WITHOUT_DIGITS))
        else:  # 2.5 is surely none of a table's integers, while 2,000 or 2020-03-25 may be.
            is_number = flags(convert(cells, Kind("float"), conventions).values.is_valid())
            is_word = is_number | ~flags(pc.match_substring_regex(text, _NUMBER_OR_DATE))
            is_word |= flags(pc.match_substring_regex(text, _WITHOUT_DIGITS))
        return null_where(text, ~(is_word & np.logical_or.reduce(list(bad.values()))))


def declared_key(kinds: Sequence[Kind | None], listed: TypeName | None) -> KeyColumn | None:
    """Returns the key column of the type that the spec reads it as, or else that `input.types` lists, if any."""
    for kind in kinds:
        if kind and not kind.shape and kind.type in _KEY_TYPES:
            return KeyColumn(kind.type)
    return KeyColumn(listed, is_only_key=True) if listed and listed in _KEY_TYPES else None


def inferred_key(batches: list[RawBatch], name: str) -> KeyColumn:
    """Returns the key column of the type that most of the table's cells have."""
    columns = [(batch.cells[name], batch.conventions.of(name)) for batch in batches]
    type = common_type(infer_usual_type(*column) for column in columns if is_present(*column).any())
    key = KeyColumn(type if type in _KEY_TYPES else "string", is_only_key=True, is_inferred=True)
    if not any(KeyColumn(key.type).read(batch, name)[1] for batch in batches):
        return key
    is_codes = type != "timestamp" and any(key.read(batch, name)[1] for batch in batches)
    return replace(key, type="string") if is_codes else replace(key, has_words=True)


def nanoseconds(cells: pa.Array | pa.ChunkedArray, conventions: Conventions) -> np.ndarray:
    """Returns the part of each time that reading it as whole seconds rounds away."""
    cells = typed.usual_form(whole(cells))
    if pa.types.is_timestamp(cells.type):
        ticks = time_counts.ticks_in_second(cells.type)
        return numbers(cells.cast(pa.int64())) % ticks * (10**9 // ticks)
    text = plain(convert(cells, Kind("string"), conventions).values)
    distinct = filled_text(text, conventions).dictionary_encode()
    if not typed.is_text(cells.type):
        conventions = replace(conventions, decimal=".")
    return numbers(pa.array(times.parse_nanoseconds(distinct.dictionary, conventions)).take(distinct.indices))


def whole_key(parts: list[pa.Array]) -> pa.Array:
    """Returns one value for the columns of a key, null where any is."""
    if len(parts) == 1:
        return parts[0]
    # Lengths go in with the parts, so that no two keys run together into the same text.
    texts = [part.cast(pa.string()) for part in parts]
    return _joined_text([*map(pc.binary_length, texts), *texts])


def _joined_text(parts: list[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*(part.cast(pa.string()) for part in parts), ",")
