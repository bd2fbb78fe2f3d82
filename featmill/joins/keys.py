"""Reads the keys of a join, so that two are equal exactly if they stand for the same value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import show
from featmill.readers.base import RawBatch
from featmill.readers.inference import common_type, infer_usual_type
from featmill.spec.inputs import InferredKey
from featmill.values.arrays import flags, null_where, numbers, plain
from featmill.values.convert import Conventions, convert, is_present
from featmill.values.fractions import nanoseconds
from featmill.values.hashing import hash_tokens, mix
from featmill.values.kinds import Kind, TypeName
from featmill.values.text_values import Bad, marking
from featmill.values.typed import is_text

KEY_TYPES = ("int", "string", "timestamp", "bool", "float")
_WITHOUT_DIGITS = r"^\D*$"
_NUMBER_OR_DATE = r"^[-+\d\s.,:/TZ]+$"
_WORD = "?"

Cells: TypeAlias = pa.Array | pa.ChunkedArray


@dataclass(frozen=True)
class KeyReading:
    """How one column of a key is read, on both sides.

    Attributes:
        is_inferred: the type is that of the table's cells. A word or a code among the input's then just has no match.
        has_words: the table has such cells too, which are compared as text.
    """

    type: TypeName
    is_inferred: bool = False
    has_words: bool = False

    def read(self, cells: Cells, conventions: Conventions) -> tuple[pa.Array, Bad]:
        """Returns the keys, null where missing, and the rows whose key can't be read."""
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
            keys = pc.coalesce(keys, pc.binary_join_element_wise(_WORD, words, ""))
        others = (marking(reason, mask & flags(words.is_null())) for reason, mask in bad.items())
        return keys, {reason: mask for found in others for reason, mask in found.items()}

    def shown(self, key: pa.Scalar) -> str:
        """Returns one of the keys from `read`, for a message."""
        value = key.as_py()
        if self.has_words and value.startswith(_WORD):
            return show(value.removeprefix(_WORD))
        if self.type == "timestamp":
            seconds, fraction = map(int, value.split(","))
            return f"{np.datetime64(seconds, 's')}.{fraction:09}".rstrip("0").rstrip(".")
        return show(value) if self.type == "string" else str(value)

    def _words(self, cells: Cells, conventions: Conventions, bad: Bad) -> pa.Array:
        """Returns the text of the unreadable cells that can't be another spelling of a key, and else null."""
        text = plain(convert(cells, Kind("string"), conventions).values)
        if self.type == "timestamp":
            is_word = flags(pc.match_substring_regex(text, _WITHOUT_DIGITS))
        else:  # 2.5 is surely none of a table's integers, while 2,000 or 2020-03-25 may be.
            is_number = flags(convert(cells, Kind("float"), conventions).values.is_valid())
            is_word = is_number | ~flags(pc.match_substring_regex(text, _NUMBER_OR_DATE))
            is_word |= flags(pc.match_substring_regex(text, _WITHOUT_DIGITS))
        return null_where(text, ~(is_word & np.logical_or.reduce(list(bad.values()))))


def inferred_key(batches: Sequence[RawBatch], name: str, is_whole: bool) -> InferredKey:
    """Returns the type that most of these cells have. Unless they are the whole table's, later text may be words."""
    columns = [(batch.cells[name], batch.conventions.of(name)) for batch in batches]
    type = common_type(infer_usual_type(*column) for column in columns if is_present(*column).any())
    if type not in KEY_TYPES or type == "string":
        return InferredKey(type="string")
    if not any(KeyReading(type).read(*column)[1] for column in columns):
        return InferredKey(type=type, has_words=not is_whole and any(is_text(cells.type) for cells, _ in columns))
    is_codes = type != "timestamp" and any(KeyReading(type, is_inferred=True).read(*column)[1] for column in columns)
    return InferredKey(type="string") if is_codes else InferredKey(type=type, has_words=True)


def whole_key(parts: Sequence[pa.Array]) -> pa.Array:
    """Returns one value for the columns of a key, null where any is."""
    if len(parts) == 1:
        return parts[0]
    # Lengths go in with the parts, so that no two keys run together into the same text.
    texts = [part.cast(pa.string()) for part in parts]
    return _joined_text([*map(pc.binary_length, texts), *texts])


def key_hashes(keys: pa.Array) -> np.ndarray:
    """Returns a uint64 for each of the keys from `whole_key`, none of which may be null."""
    if pa.types.is_string(keys.type):
        return hash_tokens(keys)
    return mix(numbers(keys if pa.types.is_floating(keys.type) else keys.cast(pa.int64())).view(np.uint64))


def _joined_text(parts: list[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*(part.cast(pa.string()) for part in parts), ",")
