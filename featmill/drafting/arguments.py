"""Works out `input.files` from the paths on the command line."""

import glob
import os
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from featmill.errors import SpecError, counted, listing
from featmill.files import FileInfo, Files
from featmill.readers.streams import split_suffixes
from featmill.readers.whole_files import FilesReader
from featmill.spec.model import Spec
from featmill.spec.options import is_url
from featmill.spec.overrides import with_inputs
from featmill.spec.splits import USUAL_NAMES

_SPLIT_WORDS = {name: name for name in USUAL_NAMES} | {"training": "train", "testing": "test"}
_PAPERWORK = re.compile(r"(readme|licen[cs]e|citation|changelog)\b.*|.*\.(md|pbtxt|ya?ml|html?|pdf|crc|py|ipynb)", re.I)
_MOST_STEPS_UP = 2


@dataclass(frozen=True)
class Source:
    """An absolute glob, and the files that it matches."""

    pattern: str
    matches: tuple[FileInfo, ...]


@dataclass(frozen=True)
class Sources:
    """With `gives_splits` false, everything is under `train`."""

    by_split: dict[str, list[Source]]
    gives_splits: bool
    notes: tuple[str, ...]

    @property
    def files(self) -> list[FileInfo]:
        return [file for sources in self.by_split.values() for source in sources for file in source.matches]

    def spelled(self, patterns: dict[str, list[Any]] | None = None) -> Any:
        """As `input.files` takes them."""
        patterns = patterns or {split: [one.pattern for one in sources] for split, sources in self.by_split.items()}
        shortest = {split: listed[0] if len(listed) == 1 else listed for split, listed in patterns.items()}
        return shortest if self.gives_splits else shortest["train"]


def find_sources(arguments: Sequence[str], files: Files) -> Sources:
    """Takes what `build --input` does."""
    given = with_inputs(Spec(features={"any": {"type": "int"}}), arguments).input
    notes: list[str] = []
    by_split = {
        split: [source for pattern in patterns for source in _sources(str(pattern), files, notes)]
        for split, patterns in given.files_by_split.items()
    }
    if given.gives_splits or not (named := _by_their_names(by_split["train"], files)):
        return Sources(by_split, given.gives_splits, tuple(notes))
    return Sources(named, True, ("split by their names", *notes))


def _sources(pattern: str, files: Files, notes: list[str]) -> list[Source]:
    """A folder stands for the data in it, without the README and the like."""
    pattern = pattern.rstrip("/")
    matches = files.match(pattern)
    if not matches:
        raise SpecError(f"No file matches {pattern}. Give a file, a folder, or a glob in quotes.")
    if not _is_folder(pattern, matches):
        return [Source(pattern, tuple(matches))]
    weights: Counter[str] = Counter()
    for file in matches:
        weights[_family(file)] += 0 if _PAPERWORK.fullmatch(posixpath.basename(file.path)) else file.size + 1
    family = weights.most_common(1)[0][0]
    if sum(_family(file) == "image" for file in matches) > len(matches) / 2:
        family = "image"
    data = [file for file in matches if _family(file) == family and not _PAPERWORK.fullmatch(_name(file))] or matches
    if len(data) == len(matches):
        return [Source(pattern, tuple(matches))]
    others = sorted({file.name for file in matches} - {file.name for file in data})
    notes.append(f"passes over {counted(len(others), 'other file')}: {listing(others[:3])}")
    below = "**/" if any("/" in file.name for file in data) else ""
    globs = [f"{pattern}/{below}*{glob.escape(ending)}" for ending in sorted({_ending(file) for file in data})]
    sources = [Source(one, tuple(files.match(one))) for one in globs]
    if sum(len(source.matches) for source in sources) == len(data):
        return sources
    return [Source(glob.escape(file.path), (file,)) for file in data]


def _is_folder(pattern: str, matches: Sequence[FileInfo]) -> bool:
    return glob.escape(matches[0].path).startswith(f"{pattern}/") or matches[0].path.startswith(f"{pattern}/")


def _name(file: FileInfo) -> str:
    return posixpath.basename(file.path)


def _ending(file: FileInfo) -> str:
    return file.path[len(file.path) - len("".join(split_suffixes(file.path))) :]


def _family(file: FileInfo) -> str:
    suffix = split_suffixes(file.path)[0]
    if suffix in FilesReader.suffixes:
        return "image"
    if re.fullmatch(r"\.[a-z]{2}", suffix):
        return "language"
    return ".data" if suffix.removeprefix(".") in _SPLIT_WORDS else suffix


def _split_in(name: str) -> str | None:
    words = {_SPLIT_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPLIT_WORDS}
    if not words and name.endswith(".data"):  # The UCI repository's name for train.
        return "train"
    return words.pop() if len(words) == 1 else None


def _by_their_names(sources: list[Source], files: Files) -> dict[str, list[Source]] | None:
    """The splits that the names of the files, or of a folder's entries, stand for; if all do, and one is train."""
    entries: dict[str, Source] = {}
    for source in sources:
        folder, _, rest = source.pattern.partition("/**/")
        is_folder = bool(rest) or _is_folder(folder, source.matches)
        tops = {file.name.partition("/")[0]: file for file in source.matches}
        if not all(map(_split_in, tops)):
            return None
        for top, file in tops.items():
            if "/" not in file.name:
                entries[f"{top}/{file.path}"] = Source(glob.escape(file.path), (file,))
            elif is_folder:
                pattern = f"{folder}/{glob.escape(top)}{f'/**/{rest}' if rest else ''}"
                entries[f"{top}/{pattern}"] = Source(pattern, tuple(files.match(pattern)))
            else:
                return None
    by_split: dict[str, list[Source]] = {name: [] for name in USUAL_NAMES}
    for key, source in entries.items():
        by_split[_split_in(key.partition("/")[0]) or ""].append(source)
    found = {name: listed for name, listed in by_split.items() if listed}
    return found if "train" in found and len(found) > 1 else None


def relative_to(folder: str, value: Any) -> Any:
    """`input.files` for a spec in this folder. Paths that are far from it stay absolute."""
    if isinstance(value, dict):
        return {key: relative_to(folder, item) for key, item in value.items()}
    if isinstance(value, list):
        return [relative_to(folder, item) for item in value]
    if is_url(value):
        return value
    start = glob.escape(os.path.abspath(folder))
    path = os.path.relpath(value, start)
    if path.split("/").count("..") > _MOST_STEPS_UP or os.path.commonpath([value, start]) == "/":
        return value
    return f"./{path}" if path.startswith("~") else path
