"""Steps that turn each text into a list."""

from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.options import Text
from featmill.steps.base import Context, Fit, RowStep, Tensor
from featmill.values.arrays import (
    bytes_and_offsets,
    cut_bytes,
    flags,
    leaves,
    list_lengths,
    make_lists,
    offsets_of,
    plain,
    with_leaves,
)
from featmill.values.kinds import Kind

if TYPE_CHECKING:
    from featmill.values.tensors import Tensors


class Tokenizer(RowStep):
    """Gives a list for each text, and so adds a dimension to the shape."""

    accepts = ("string",)
    costly = True

    @abstractmethod
    def tokenize(self, texts: pa.Array, context: Context) -> tuple[pa.Array, np.ndarray]:
        """All the tokens of a flat array of texts, and how many each has. A null has none."""

    @abstractmethod
    def serve(self, texts: Tensor, context: Context) -> Tensor:
        """A ragged tensor with a row for each text."""

    def run(self, values: pa.Array, context: Context) -> tuple[pa.Array, None]:
        texts = plain(leaves(values))
        return with_leaves(values, make_lists(*self.tokenize(texts, context), texts)), None

    def run_graph(self, values: "Tensors", context: Context) -> "Tensors":
        import tensorflow as tf

        tokens = self.serve(values.leaves, context)
        lengths = tf.cast(tokens.row_lengths(), tf.int64)
        kept = tf.boolean_mask(tokens.flat_values, tf.repeat(values.known, lengths))
        lengths *= tf.cast(values.known, tf.int64)
        return replace(values, leaves=kept, known=tf.ones(tf.shape(kept), tf.bool), lengths=(*values.lengths, lengths))


def without_empty(lists: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The tokens of lists that are not empty text, and how many of them each list has."""
    tokens, lengths = lists.flatten(), list_lengths(lists)
    is_kept = flags(pc.not_equal(pc.binary_length(tokens), 0))
    if is_kept.all():
        return tokens, lengths
    return tokens.filter(is_kept), np.diff(offsets_of(is_kept)[offsets_of(lengths)])


class Split(Tokenizer):
    """Splits text into a list of tokens, as `tf.strings.split` does."""

    keyword = "split"
    shorthand = "separator"

    separator: Text | None = None
    """The text between tokens, which may then be empty; `""` gives characters. By default, ASCII white space."""

    def output(self, kind: Kind, fit: Fit | None) -> Kind:
        return Kind("string", (*kind.shape, None), kind.optional)

    def tokenize(self, texts: pa.Array, context: Context) -> tuple[pa.Array, np.ndarray]:
        if self.separator is None:
            tokens, lengths = without_empty(pc.ascii_split_whitespace(texts))
        elif self.separator:
            lists = pc.split_pattern(texts, self.separator)
            tokens, lengths = lists.flatten(), list_lengths(lists)
        else:
            data, offsets = bytes_and_offsets(texts.fill_null(""))
            starts = np.flatnonzero(data & 0xC0 != 0x80)  # The other bytes of UTF-8 continue a character.
            tokens = cut_bytes(data, np.append(starts, len(data))).cast(pa.string())
            lengths = np.diff(np.searchsorted(starts, offsets))
        return tokens.dictionary_encode(), lengths  # Counts and look-ups then touch distinct tokens only.

    def serve(self, texts: Tensor, context: Context) -> Tensor:
        import tensorflow as tf

        return (
            tf.strings.unicode_split(texts, "UTF-8")
            if self.separator == ""
            else tf.strings.split(texts, self.separator)
        )
