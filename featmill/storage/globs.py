"""Globs as a shell reads them, which Beam's own matching does not."""

import fnmatch
import glob
import re

_ESCAPED = re.compile(r"\[([*?[])\]")
_BEFORE_ANY_WILDCARD = re.compile(r"(?:\[[*?[]\]|[^*?[])*")
# What Spark, Hadoop and their kin leave beside the data. Not every name with an underscore: cameras write _DSC0001.JPG.
_BOOKKEEPING = re.compile(
    r"_(SUCCESS|temporary|(common_|spark_)?metadata|delta_log|(started|committed)_.*)|.*_\$folder\$"
)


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

    def readings(self) -> list["Glob"]:
        """First with its brackets as plain text, so that a file named a[1].csv matches itself; then as a pattern."""
        literal = re.sub(r"\[[*?[]\]|\[", lambda found: "[[]" if found[0] == "[" else found[0], self.pattern)
        return [self] if literal == self.pattern else [Glob(literal), self]

    def contents(self) -> "Glob":
        """Everything below the folder that a plain path names."""
        return Glob(f"{self.pattern.rstrip('/')}/**")

    def matches(self, path: str) -> bool:
        return path.startswith(self.folder) and _matches(self._parts, self._names(path), is_folder=False)

    def reaches_into(self, folder: str) -> bool:
        """Whether a file below this folder could match."""
        return folder.startswith(self.folder) and _matches(self._parts, self._names(folder), is_folder=True)

    def _names(self, path: str) -> list[str]:
        return path.removeprefix(self.folder).split("/")


class Everything(Glob):
    """All that is below a folder, with the hidden files."""

    def __init__(self, folder: str) -> None:
        super().__init__(f"{glob.escape(folder.rstrip('/'))}/**")

    def matches(self, path: str) -> bool:
        return path.startswith(self.folder)

    def reaches_into(self, folder: str) -> bool:
        return folder.startswith(self.folder)


def _matches(parts: list[str], names: list[str], is_folder: bool) -> bool:
    if not names:
        return bool(parts) if is_folder else not parts
    if not parts:
        return False
    part, name = parts[0], names[0]
    is_hidden = bool(name.startswith(".") or _BOOKKEEPING.fullmatch(name)) and part[:1] != name[0]
    if part != "**":
        return not is_hidden and fnmatch.fnmatchcase(name, part) and _matches(parts[1:], names[1:], is_folder)
    if _matches(parts[1:], names, is_folder):
        return True
    return not is_hidden and (_matches(parts, names[1:], is_folder) or (parts == ["**"] and len(names) == 1))
