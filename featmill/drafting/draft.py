"""A spec in the making, and its text. Every line stands alone, so that a user can comment it in or out."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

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
    """`sections` holds a list of entries for a mapping, and the value itself for any other."""

    heading: list[str] = field(default_factory=list)
    sections: dict[str, list[Entry] | Entry] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {
            name: section.value if isinstance(section, Entry) else in_force(section)
            for name, section in self.sections.items()
            if isinstance(section, Entry) or in_force(section)
        }

    def guesses(self) -> list[str]:
        """The lines to check."""
        entries = (entry for section in self.sections.values() if isinstance(section, list) for entry in section)
        return [f"`{_flow(entry.key)}: {_flow(entry.value)}` ({entry.note})" for entry in entries if entry.guessed]

    def to_yaml(self) -> str:
        lines = [f"# {_escaped(line)}" for line in self.heading]
        for name, section in self.sections.items():
            if isinstance(section, Entry):
                lines += ["", _line(section, "")]
            elif section:
                lines += ["", f"{name}:" if in_force(section) else f"# {name}:"]
                lines += [_line(entry, "  ") for entry in section]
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
    return "".join(one if one.isprintable() else _escape(ord(one)) for one in text)


def _escape(code: int) -> str:
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"
