"""Steps from text to text."""

from typing import Annotated, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from featmill.errors import show
from featmill.options import Pattern, Text, escaping
from featmill.steps.base import Context, Fit, Tensor, ValueStep
from featmill.steps.text_ops import require_text_ops, tensorflow_text, with_tensorflow_where
from featmill.values.kinds import Kind

# Where Arrow's lower case is not TensorFlow's: İ, a sigma that may end a word, and letters that are new to Unicode.
_LOWERED_APART = r"[İΣ\x{1c89}\x{2c2f}\x{a7c0}-\x{a7f1}\x{10500}-\x{1efff}]"


def lower_case(texts: Tensor) -> Tensor:
    import tensorflow as tf

    # `tf.strings.lower` drops all that follows a zero byte, and `reduce_join` can't take one as its separator.
    parts = tf.strings.split(texts, "\0")
    lowered = parts.with_flat_values(tf.strings.lower(parts.flat_values, "utf-8") + "\0")
    return tf.strings.regex_replace(tf.strings.reduce_join(lowered, axis=1), r"\x00\z", "")


class Lower(ValueStep):
    """Lower case, by Unicode's rules."""

    keyword = "lower"
    accepts = ("string",)

    def output(self, kind: Kind, fit: Fit | None) -> Kind:
        return kind.holding("string")

    def apply(self, values: pa.Array, context: Context) -> pa.Array:
        if pc.all(pc.string_is_ascii(values), min_count=0).as_py():
            return pc.ascii_lower(values)
        return with_tensorflow_where(values, _LOWERED_APART, lower_case, pc.utf8_lower(values))

    def serve(self, values: Tensor, context: Context) -> Tensor:
        return lower_case(values)


class Normalize(ValueStep):
    """A Unicode normal form, so that text which looks the same has the same bytes. Needs the extra `text`."""

    keyword = "normalize"
    shorthand = "form"
    accepts = ("string",)
    costly = True

    form: Literal["NFC", "NFD", "NFKC", "NFKD"] = "NFKC"
    """The K forms also replace variants, such as `ﬁ` by `fi` and a no-break space by a space."""

    def output(self, kind: Kind, fit: Fit | None) -> Kind:
        require_text_ops(self.keyword)
        return kind.holding("string")

    def apply(self, values: pa.Array, context: Context) -> pa.Array:
        return with_tensorflow_where(values, r"[^\x00-\x7f]", lambda texts: self.serve(texts, context), values)

    def serve(self, values: Tensor, context: Context) -> Tensor:
        return tensorflow_text().normalize_utf8(values, self.form)


class Replace(ValueStep):
    """Replaces every match of a pattern."""

    keyword = "replace"
    accepts = ("string",)
    costly = True

    pattern: Pattern
    """An RE2 pattern."""
    replacement: Annotated[Text, escaping(lambda value: value.replace("\\", r"\\"))] = Field(alias="with")
    r"""The text to put in, where `\1` is the pattern's first group and `\\` a backslash."""

    @model_validator(mode="after")
    def _check_replacement(self) -> Self:
        if r"\C" in self.pattern.replace("\\\\", ""):
            raise ValueError(r"\C matches one byte, which could cut a character in two. Use a dot.")
        try:
            pc.replace_substring_regex(pa.array([""]), self.pattern, self.replacement)
        except pa.ArrowInvalid as error:
            raise ValueError(f"{show(self.replacement)} can't replace this pattern ({error}).") from None
        return self

    def output(self, kind: Kind, fit: Fit | None) -> Kind:
        return kind.holding("string")

    def apply(self, values: pa.Array, context: Context) -> pa.Array:
        return pc.replace_substring_regex(values, self.pattern, self.replacement)

    def serve(self, values: Tensor, context: Context) -> Tensor:
        import tensorflow as tf

        return tf.strings.regex_replace(values, self.pattern, self.replacement)
