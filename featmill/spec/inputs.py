"""The `input` section."""

import codecs
from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, field_validator, model_validator

from featmill.errors import show
from featmill.spec.input_files import Globs, InputFiles
from featmill.spec.options import Count, Name, Names, Options, Text, as_list, expand_ranges
from featmill.values.kinds import TypeName


def _is_one_symbol(text: str) -> bool:
    return len(text) == 1 and text.isascii() and text not in "\r\n\0"


class ReaderOptions(Options):
    """How to read a set of files."""

    format: Literal["csv"] | None = None
    """The files' format. By default each file's name says it."""
    columns: Names | None = None
    """The columns' names, or ranges such as `t{1..150}`, for files with no header."""
    delimiter: Text | None = None
    """The character between cells, or `whitespace` for runs of it. By default a tab in `.tsv` files, else a comma."""
    quote: Text | None = '"'
    """The character that encloses a cell. With `null`, quotes are plain text."""
    multiline: bool = False
    """Accepts a quoted cell of several lines even where each of those lines looks like a row of its own."""
    encoding: Name = "utf-8"
    """The text encoding, by Python's name for it. It is never guessed."""
    comment: Name | None = None
    """Lines that start with this text are not rows."""
    skip_rows: Count = 0
    """How many lines to pass over at the top of each file, before the header."""
    decimal: Literal[".", ","] = "."
    """The decimal mark."""
    trim: bool = True
    """Removes spaces and tabs from both ends of each cell of delimited text."""
    missing: Annotated[list[Text], BeforeValidator(as_list, json_schema_input_type=list[Text] | Text)] = []
    """More cells that mean "missing", in columns of every type."""

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, delimiter: str | None) -> str | None:
        delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
        if delimiter not in (None, "whitespace") and not _is_one_symbol(delimiter):
            raise ValueError(f'{show(delimiter)} is not one ASCII character (in quotes, as "|"), tab or whitespace.')
        return delimiter

    @field_validator("quote")
    @classmethod
    def _check_quote(cls, quote: str | None) -> str | None:
        if quote is not None and not _is_one_symbol(quote):
            raise ValueError(f"{show(quote)} is not one ASCII character. For no quoting, write null.")
        return quote

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"{show(encoding)} is no text encoding. Try utf-8, utf-16, cp1252 or latin-1.") from None
        return codecs.lookup(encoding).name

    @field_validator("columns")
    @classmethod
    def _check_columns(cls, columns: list[str] | None) -> list[str] | None:
        for name, count in Counter(expand_ranges(columns or [])).items():
            if count > 1:
                raise ValueError(f"{show(name)} is listed {count} times. Give each column its own name.")
        return columns

    @model_validator(mode="after")
    def _check_symbols_differ(self) -> Self:
        if self.quote is not None and self.quote == self.delimiter:
            raise ValueError("`quote` and `delimiter` must differ.")
        return self


class Input(ReaderOptions):
    """Where the rows come from."""

    files: InputFiles | None = None
    """A glob, a list of globs, or a mapping from the name of a split to either."""
    types: dict[Name, TypeName] = {}
    """The types of columns that the spec uses but no feature reads. Those left out are inferred from the first rows."""

    @property
    def gives_splits(self) -> bool:
        return isinstance(self.files, dict)

    @property
    def files_by_split(self) -> dict[str, Globs]:
        """Files that are given for no split count as `train`, which the `split` section then divides."""
        return self.files if isinstance(self.files, dict) else {"train": self.files or []}
