"""Finds the splits that the names of files and folders stand for, such as `train.csv` and `test/`."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from featmill.spec.splits import USUAL_NAMES
from featmill.storage.base import FileInfo, Files

_SPLIT_WORDS = {name: name for name in USUAL_NAMES} | {"training": "train", "testing": "test"}
# Among more files than this, a few with such a word in their names have it by chance.
_MOST_OTHER_ENTRIES = 50
_MOST_PATTERNS = 5000


@dataclass(frozen=True)
class Source:
    """An absolute glob, and the files that it matches."""

    pattern: str
    matches: tuple[FileInfo, ...]


@dataclass(frozen=True)
class NamedSplits:
    """Either `by_split` and the `others`, whose names give no split; or the held-out files that are `pooled`."""

    by_split: dict[str, list[Source]] = field(default_factory=dict)
    others: list[FileInfo] = field(default_factory=list)
    pooled: list[FileInfo] = field(default_factory=list)


def is_folder(pattern: str, matches: Sequence[FileInfo]) -> bool:
    return glob.escape(matches[0].path).startswith(f"{pattern}/") or matches[0].path.startswith(f"{pattern}/")


def split_in(name: str) -> str | None:
    """The split that one file's or folder's name stands for."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = {_SPLIT_WORDS[word] for word in re.findall("[a-z]+", spaced) if word in _SPLIT_WORDS}
    if not words and name.endswith(".data"):  # The UCI repository's name for train.
        return "train"
    return words.pop() if len(words) == 1 else None


def split_by_names(sources: list[Source], files: Files) -> NamedSplits:
    """Each file goes by the first name on its path that gives a split, below the folder that holds them all."""
    root = _common_folder([file.path for source in sources for file in source.matches])
    entries: dict[tuple[str, str, str], list[FileInfo]] = {}
    others: list[FileInfo] = []
    for source in sources:
        for file in source.matches:
            names = file.path.removeprefix(f"{root}/").split("/")
            for depth, name in enumerate(names, 1):
                if split := split_in(name):
                    entries.setdefault((split, "/".join([root, *names[:depth]]), source.pattern), []).append(file)
                    break
            else:
                others.append(file)
    splits = {split for split, _, _ in entries}
    if len(others) > max(_MOST_OTHER_ENTRIES, sum(map(len, entries.values()))):
        return NamedSplits()
    if "train" not in splits or len(splits) == 1 or len(entries) > _MOST_PATTERNS:
        held_out = [file for (split, _, _), listed in entries.items() if split != "train" for file in listed]
        return NamedSplits(pooled=held_out if others or len(splits) > 1 else [])
    by_split: dict[str, list[Source]] = {name: [] for name in USUAL_NAMES if name in splits}
    for (split, entry, pattern), listed in entries.items():
        by_split[split] += _sources_of(entry, pattern, listed, files)
    return NamedSplits(by_split, others)


def _common_folder(paths: list[str]) -> str:
    """As `os.path.commonpath`, which would spoil a URL."""
    pairs = zip(min(paths).split("/")[:-1], max(paths).split("/")[:-1], strict=False)
    return "/".join(first for first, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _sources_of(entry: str, pattern: str, listed: list[FileInfo], files: Files) -> list[Source]:
    """Globs for just the files that `pattern` matches in the file or folder `entry`."""
    if listed[0].path != entry:
        folder = glob.escape(entry)
        below = "/".join(pattern.split("/")[entry.count("/") + 1 :])
        for candidate in (folder, f"{folder}/**/{pattern.rpartition('/')[2]}", f"{folder}/{below}"):
            matches = files.match(candidate)
            if {file.path for file in matches} == {file.path for file in listed}:
                return [Source(candidate, tuple(matches))]
    return [Source(glob.escape(file.path), (file,)) for file in listed]
