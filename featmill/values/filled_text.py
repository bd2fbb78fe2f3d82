"""Text of a spec into which parameters were put. It knows where they are, so that each stays a plain value."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self


class Inserted(NamedTuple):
    """A parameter's value as `text`, and the `${...}` that it replaces."""

    text: str
    reference: str
    is_number: bool


class FilledText(str):
    """Reads as the plain result. A field whose text has a syntax, such as a glob, takes `escaped` instead."""

    parts: Sequence[str | Inserted]

    @classmethod
    def of(cls, parts: Sequence[str | Inserted]) -> Self:
        text = cls("".join(part if isinstance(part, str) else part.text for part in parts))
        text.parts = parts
        return text

    @property
    def inserted(self) -> list[Inserted]:
        return [part for part in self.parts if isinstance(part, Inserted)]

    def escaped(self, escape: Callable[[str], str]) -> str:
        """Returns the text with `escape` applied to each parameter's value."""
        return "".join(part if isinstance(part, str) else escape(part.text) for part in self.parts)
