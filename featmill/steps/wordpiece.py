"""BERT's tokenizer. The build splits text at spaces, and gives TensorFlow only the distinct words."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import DataError, show
from featmill.options import Name, Path
from featmill.steps.base import Context, Fit, FitContext, Observed, Tensor
from featmill.steps.split import Tokenizer, without_empty
from featmill.steps.text_ops import require_text_ops, tensorflow_text, text_tensor
from featmill.storage.base import Files
from featmill.summaries.counts import Counts
from featmill.values.arrays import list_lengths, make_lists, offsets_of, plain
from featmill.values.kinds import Kind
from featmill.vocabulary.selection import counts_of
from featmill.vocabulary.supplied import read_supplied
from featmill.vocabulary.tokens import TokenIds

_SPACES = r"[\t\n\r\p{Z}]"
_UNPRINTED = r"[\p{Cc}\p{Cf}\p{Co}\x{fffd}]"
_IDEOGRAPHS = (
    r"[\x{3400}-\x{4dbf}\x{4e00}-\x{9fff}\x{f900}-\x{faff}\x{20000}-\x{2a6df}\x{2a700}-\x{2ceaf}\x{2f800}-\x{2fa1f}]"
)
_PUNCTUATION = r"[!-/:-@\[-`{-~\p{P}]"
_LONGEST_WORD = 100
_LONGEST_WORD_BYTES = 4 * _LONGEST_WORD


class WordPiece(Tokenizer):
    """The ids of a text's word pieces, as BERT's tokenizer gives them, less special tokens. Needs the extra `text`."""

    keyword = "wordpiece"
    shorthand = "file"

    file: Path
    """The model's `vocab.txt`: a piece a line, with `##` before those that continue a word."""
    lower: bool = False
    """Lowers the case and removes accents, as the uncased models need."""
    unknown: Name = "[UNK]"
    """The piece for a word that can't be made of the others."""
    name: Name | None = None
    """The vocabulary's name in the data set, by default the feature's. Features that give the same name share it."""

    @property
    def learns(self) -> bool:
        """Only the pieces' counts, which the data set's copy of the vocabulary holds."""
        return True

    def shared_name(self, feature: str) -> str:
        return self.name or feature

    def fit_options(self) -> dict[str, Any]:
        return {"file": self.file, "lower": self.lower, "unknown": self.unknown}

    def output(self, kind: Kind, fit: Fit | None) -> Kind:
        require_text_ops(self.keyword)
        return Kind("int", (*kind.shape, None), kind.optional).holding_ids(fit.token_ids.num_ids if fit else None)

    def _pieces(self, files: Files | None) -> pa.Array:
        if files is None:
            raise RuntimeError("`wordpiece` was given no files to read its vocabulary from.")
        pieces, _ = read_supplied(files, self.file, "string")
        if pc.index(pieces, self.unknown).as_py() < 0:
            raise DataError(
                f"{self.file} lacks the piece {show(self.unknown)}. Set `unknown` to its piece for unknowns."
            )
        return pieces

    def summarize(self, observed: Observed) -> Counts:
        pieces = self._pieces(observed.files)
        ids, _ = self._ids(plain(observed.values), pieces)
        return Counts.of(pa.DictionaryArray.from_arrays(ids.cast(pa.int32()), pieces))

    def fit(self, summary: Counts, context: FitContext) -> Fit:
        pieces = self._pieces(context.files)
        counts, unknown_id = counts_of(pieces, summary.table), pc.index(pieces, self.unknown).as_py()
        unknowns = int(counts[unknown_id])
        facts = {"token_count": summary.total - unknowns, "oov_count": unknowns, "missing_count": summary.missing}
        return Fit(facts, TokenIds(context.name, "string", pieces, counts, len(pieces), 0, unknown_id))

    def tokenize(self, texts: pa.Array, context: Context) -> tuple[pa.Array, np.ndarray]:
        return self._ids(texts, context.fit.token_ids.tokens)

    def _ids(self, texts: pa.Array, pieces: pa.Array) -> tuple[pa.Array, np.ndarray]:
        words, word_counts = without_empty(pc.split_pattern(texts, " "))
        words = words.dictionary_encode()
        ragged = self._tokenized(text_tensor(words.dictionary), pieces)
        of_words = make_lists(pa.array(ragged.flat_values.numpy()), ragged.row_lengths().numpy()).take(words.indices)
        return of_words.flatten(), np.diff(offsets_of(list_lengths(of_words))[offsets_of(word_counts)])

    def serve(self, texts: Tensor, context: Context) -> Tensor:
        return self._tokenized(texts, context.fit.token_ids.tokens)

    def _tokenized(self, texts: Tensor, pieces: pa.Array) -> Tensor:
        import tensorflow as tf

        replace = tf.strings.regex_replace
        texts = replace(replace(texts, _SPACES, " "), _UNPRINTED, "")
        if self.lower:
            texts = replace(tensorflow_text().normalize_utf8(texts, "NFD"), r"\p{Mn}", "")
            texts = tf.strings.lower(replace(texts, "Σ", "σ"), "utf-8")  # Letter by letter: no final sigma.
        words = tf.strings.split(replace(texts, f"{_IDEOGRAPHS}|{_PUNCTUATION}", r" \0 "))
        # The library's limit is in bytes, and BERT's in characters.
        is_long = tf.strings.length(words.flat_values, "UTF8_CHAR") > _LONGEST_WORD
        flat = tf.where(is_long, "x" * (_LONGEST_WORD_BYTES + 1), words.flat_values)
        ids = _tokenizer(tuple(pieces.to_pylist()), self.unknown).tokenize(flat)
        return words.with_flat_values(ids).merge_dims(1, 2)


@lru_cache(maxsize=4)
def _tokenizer(pieces: tuple[str, ...], unknown: str) -> Any:
    """Its model is a constant, so a graph that uses it needs no table and no file."""
    return tensorflow_text().FastWordpieceTokenizer(
        list(pieces), max_bytes_per_word=_LONGEST_WORD_BYTES, unknown_token=unknown, no_pretokenization=True
    )
