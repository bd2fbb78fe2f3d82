"""Globs as a shell reads them, which Beam's own matching does not."""

import fnmatch
import re

_ESCAPED = re.compile(r"\[([*?[])\]")
_BEFORE_ANY_WILDCARD = re.compile(r"(?:\[[*?[]\]|[^*?[])*")


class Glob:
    """`*` stays within a folder and passes over hidden files; `**` is any number of folders, also none."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        fixed = _BEFORE_ANY_WILDCARD.match(pattern)[0]  # type: ignore[index]
        self.is_plain = fixed == pattern
        # What every match starts with, and the folder that holds them all.
        self.start = _ESCAPED.sub(r"\1", fixed)
        self.folder = self.start[: self.start.rfind("/") + 1]
        self._parts = pattern[fixed.rfind("/") + 1 :].split("/")

    def literal_paths(self) -> list[str]:
        """The file that the pattern may simply name."""
        return [] if "*" in self.pattern else [_ESCAPED.sub(r"\1", self.pattern)]

    def matches(self, path: str) -> bool:
        return path.startswith(self.folder) and _matches(self._parts, path.removeprefix(self.folder).split("/"))


def _matches(parts: list[str], names: list[str]) -> bool:
    if not parts or not names:
        return not names and parts in ([], ["**"])
    is_hidden = names[0].startswith(".") and not parts[0].startswith(".")
    if parts[0] == "**":
        return _matches(parts[1:], names) or (not is_hidden and _matches(parts, names[1:]))
    return not is_hidden and fnmatch.fnmatchcase(names[0], parts[0]) and _matches(parts[1:], names[1:])
