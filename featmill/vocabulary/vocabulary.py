"""A vocabulary as users meet it."""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from featmill.values.kinds import TypeName
from featmill.vocabulary.storage import read_standalone
from featmill.vocabulary.tokens import TokenIds

_OOV = "<oov>"


def oov_token(type: TypeName) -> int | str:
    """Returns what stands for an id that has no token."""
    return -1 if type == "int" else _OOV


def _as_text(token: object) -> str:
    return token.decode(errors="backslashreplace") if isinstance(token, bytes) else str(token)


class Vocabulary:
    """The tokens of one vocabulary. Get one from `Dataset.vocabulary`, or give a path that `BuildVocabulary` wrote."""

    def __init__(self, source: str | os.PathLike[str] | TokenIds) -> None:
        self._ids = source if isinstance(source, TokenIds) else read_standalone(os.fspath(source))

    @property
    def name(self) -> str:
        return self._ids.name

    @cached_property
    def tokens(self) -> list[Any]:
        """The tokens in the order of their ids: `str`, `bytes` or `int`, as the feature's type is.

        After `--extend` the OOV buckets' ids lie among them, and hold `None`.
        """
        return list(self._ids.tokens.to_pylist())

    @cached_property
    def counts(self) -> list[int]:
        """How often each token occurred in `train`."""
        return list(self._ids.counts.tolist())

    @property
    def num_ids(self) -> int:
        """The number of tokens and OOV buckets, or the `capacity`: the size for an embedding."""
        return self._ids.num_ids

    def table(self) -> Any:
        """A `tf.lookup` table from token to id, which gives exactly the ids in the records."""
        from featmill.vocabulary.tables import id_table

        return id_table(self._ids)

    def token_table(self, default: Any = None) -> Any:
        """A `tf.lookup` table from id to token. Any other id gives `default`: `"<oov>"`, or -1 for integer tokens."""
        from featmill.vocabulary.tables import token_table

        return token_table(self._ids, oov_token(self._ids.type) if default is None else default)

    def count_table(self) -> Any:
        """A `tf.lookup` table from token to its count in `train`. A token outside the vocabulary gives 0."""
        from featmill.vocabulary.tables import count_table

        return count_table(self._ids)

    def text(self, ids: Iterable[Any], continuation: str = "##") -> str:
        """The ids' tokens, joined by spaces. A word piece that starts with `continuation` is joined without one."""
        tokens = (self.tokens[id] if 0 <= id < len(self) else None for id in map(int, ids))
        text = " ".join(_OOV if token is None else _as_text(token) for token in tokens)
        return text.replace(f" {continuation}", "") if continuation else text

    def __len__(self) -> int:
        return len(self._ids.tokens)

    def __repr__(self) -> str:
        return f"<Vocabulary {self.name!r}: {len(self):,} tokens, {self.num_ids:,} ids>"
