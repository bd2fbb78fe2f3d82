"""A spec in the making, and its text. Every line stands alone, so that a user can comment it in or out."""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any

from featmill.errors import DataError
from featmill.spec.model import MAX_SPEC_BYTES

_PLAIN = re.compile(r"(?:[A-Za-z_/]|\.\.?/)[\w./-]*", re.ASCII)
# What some YAML parser would take for a bool, a null or a number.
_WORDS = ("null", "true", "false", "yes", "no", "on", "off", "y", "n")
_NOTES_FROM = 72


@dataclass(frozen=True)
class Entry:
    """One key of a section. One that is `left_out` is written as a comment, and `note` then says why.

    One that is `guessed` would give wrong values if it were wrong, so the user is asked to check it.
    """

    key: str
    value: Any
    note: str = ""
    left_out: bool = False
    guessed: bool = False


@dataclass
class Draft:
    """`sections` holds a list of entries for a mapping, and the value itself for any other.

    `checks` is what the user should know beside the guessed entries, such as files or columns that are left out.
    """

    heading: list[str] = field(default_factory=list)
    sections: dict[str, list[Entry] | Entry] = field(default_factory=dict)
    checks: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {
            name: section.value if isinstance(section, Entry) else in_force(section)
            for name, section in self.sections.items()
            if isinstance(section, Entry) or in_force(section)
        }

    def guesses(self) -> list[str]:
        """The lines to check."""
        sections = ([section] if isinstance(section, Entry) else section for section in self.sections.values())
        guessed = (entry for entries in sections for entry in entries if entry.guessed)
        return [*self.checks, *(f"`{_flow(entry.key)}: {_flow(entry.value)}` ({entry.note})" for entry in guessed)]

    def to_yaml(self) -> str:
        """The spec's text. It has no notes beside its features if they would make it too long for a build."""
        for with_notes in (True, False):
            if len(text := self._text(with_notes)) <= MAX_SPEC_BYTES:
                return text
        found = f"A spec of all these columns would be over {MAX_SPEC_BYTES:,} characters"
        raise DataError(f"{found}. Draft from a copy with fewer columns, or number them so that a range names them.")

    def _text(self, with_notes: bool) -> str:
        lines = [f"# {_escaped(line)}" for line in (*self.heading, *(f"Check: {check}" for check in self.checks))]
        for name, section in self.sections.items():
            if isinstance(section, Entry):
                lines += ["", _line(section, "")]
            elif section:
                lines += ["", f"{name}:" if in_force(section) else f"# {name}:"]
                is_noted = with_notes or name != "features"
                lines += [_line(entry if is_noted else replace(entry, note=""), "  ") for entry in section]
        return "\n".join(lines) + "\n"


def in_force(entries: list[Entry]) -> dict[str, Any]:
    return {entry.key: entry.value for entry in entries if not entry.left_out}


def _line(entry: Entry, indent: str) -> str:
    line = f"{indent}{'# ' if entry.left_out else ''}{_flow(entry.key)}: {_flow(entry.value)}"
    return f"{line:<{_NOTES_FROM}}  # {_escaped(entry.note)}" if entry.note else line


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _WORDS:
        return value
    return _escaped(json.dumps(value, ensure_ascii=False))


def _escaped(text: str) -> str:
    """No character of the data can end a comment's line, or command a terminal."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else _escape(ord(letter)) for letter in text)


def _escape(code: int) -> str:
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"
