"""Finds which of the files of `aligned` belong together."""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping

from featmill.errors import BadData, counted, show
from featmill.storage.base import FileInfo

Partners = tuple[tuple[str, FileInfo], ...]


def _stem(name: str, pattern: str) -> str:
    return os.path.splitext(name)[0]


def _wildcard_part(name: str, pattern: str) -> str:
    """The name less the fixed text around the pattern's wildcards: `7_mask.png` under `*_mask.png` is `7`."""
    fixed = re.split(r"[*?]|\[.*\]", os.path.basename(pattern))
    folder, base = os.path.split(name)
    return os.path.join(folder, base.removeprefix(fixed[0]).removesuffix(fixed[-1])) if len(fixed) > 1 else name


def _wildcard_part_of_stem(name: str, pattern: str) -> str:
    return _wildcard_part(_stem(name, pattern), _stem(pattern, pattern))


_KEYS: tuple[Callable[[str, str], str], ...] = (_stem, _wildcard_part, _wildcard_part_of_stem)


def pair_files(patterns: Mapping[str, str], matches: Mapping[str, list[FileInfo]]) -> list[Partners]:
    """Groups of one file for each column, in the order of the first column's files.

    Files pair by their names less the extension, or else by what the wildcards matched. Files that the spec names in
    full belong together whatever they are called.
    """
    if all(len(found) == 1 and not re.search(r"[*?]", patterns[column]) for column, found in matches.items()):
        return [tuple((column, found[0]) for column, found in matches.items())]
    candidates = (
        {column: [key(info.name, patterns[column]) for info in found] for column, found in matches.items()}
        for key in _KEYS
    )
    keys = max(candidates, key=lambda by_column: len(set.intersection(*map(set, by_column.values()))))
    by_key = {column: _by_key(column, keys[column], found) for column, found in matches.items()}
    for having in by_key.values():
        for column, lacking in by_key.items():
            if alone := [info.path for key, info in having.items() if key not in lacking]:
                more = f", nor for {counted(len(alone) - 1, 'more file')}" if len(alone) > 1 else ""
                found = f"There is no {show(column)} in {patterns[column]} for {alone[0]}{more}"
                raise BadData(f"{found}. Aligned files pair by name: add its partner, or remove it.")
    return [tuple((column, by_key[column][key]) for column in matches) for key in next(iter(keys.values()))]


def _by_key(column: str, keys: list[str], found: list[FileInfo]) -> dict[str, FileInfo]:
    key, count = (Counter(keys).most_common(1) or [("", 0)])[0]
    if count > 1:
        twins = " and ".join([info.path for its_key, info in zip(keys, found, strict=True) if its_key == key][:2])
        raise BadData(f"{twins} could both be the {show(column)} of {show(key)}. Remove one, or narrow the pattern.")
    return dict(zip(keys, found, strict=True))
