"""Lists a local folder only as deep as it must. Beam's matching always walks the whole tree, and hides its errors."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator

from featmill.errors import DataError
from featmill.storage.base import FileInfo, FolderChoice
from featmill.storage.globs import Glob


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except (FileNotFoundError, NotADirectoryError):
        return []


def folder_names(folder: str) -> list[str]:
    return [entry.name for entry in _entries(folder) if entry.is_dir()]


def entries_below(folder: str, wanted: Callable[[str], bool]) -> Iterator[tuple[str, int]]:
    """The path and size of all but folders. Links are entries like any other, and are not followed."""
    for entry in filter(lambda entry: wanted(entry.path), _entries(folder)):
        if entry.is_dir(follow_symlinks=False):
            yield from entries_below(entry.path, wanted)
        else:
            with contextlib.suppress(FileNotFoundError):  # Another build's claim comes and goes.
                yield entry.path, entry.stat(follow_symlinks=False).st_size


def matching(
    glob: Glob, folder: str, avoided: str | None, choice: FolderChoice | None, visited: frozenset[str] = frozenset()
) -> Iterator[FileInfo]:
    """Follows links, except those that lead back to a folder on the way here, or into the real path `avoided`."""
    real = os.path.realpath(folder)
    if real in visited or _is_inside(real, avoided):
        return
    for entry in _entries(folder):
        if entry.is_dir():
            if glob.reaches_into(entry.path) and (not choice or choice.enters(entry.path)):
                yield from matching(glob, entry.path, avoided, choice, visited | {real})
        elif glob.matches(entry.path):
            if entry.is_symlink() and _is_inside(os.path.realpath(entry.path), avoided):
                continue
            if not (info := file_info(entry.path, glob.folder)):
                raise DataError(f"{entry.path} is a link to nothing, or has just been removed. Fix it or remove it.")
            yield info


def _is_inside(path: str, folder: str | None) -> bool:
    return folder is not None and f"{path}/".startswith(f"{folder}/")


def file_info(path: str, folder: str) -> FileInfo | None:
    """None for a folder, and where there is nothing."""
    try:
        facts = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(facts.st_mode):
        return None
    if not stat.S_ISREG(facts.st_mode):
        raise DataError(f"{path} is a pipe or a device, and a build reads its input more than once. Save it as a file.")
    return FileInfo(path, path.removeprefix(folder), facts.st_size, facts.st_mtime)
