"""Finds the builds that a list of folders or a pattern stands for."""

import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from featmill.errors import DataError, SpecError, counted, listing, show
from featmill.manifest.contents import MANIFEST
from featmill.manifest.stored import DatasetFiles, NoDataset
from featmill.storage.files import FILES
from featmill.storage.globs import Glob
from featmill.storage.paths import absolute
from featmill.storage.store import AT_ONCE

Path = str | os.PathLike[str]


def find_builds(paths: Path | Iterable[Path], last: int | None) -> list[DatasetFiles]:
    """Returns the builds, oldest first. It reads the manifests of these builds, and no other file."""
    given = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not given:
        raise SpecError("The list of data sets is empty. Give at least one folder.")
    if last is not None and (isinstance(last, bool) or not isinstance(last, int) or last < 1):
        raise SpecError(f"`last` can't be {show(last)}. It takes a number of builds, from 1 up.")
    if last is None:
        return [build for path in given for build in _builds(path, None)]
    builds = sorted((build for path in given for build in _builds(path, last)), key=lambda one: _path_order(one.path))
    if len(builds) < last:
        found = f"`last` is {last:,}, but featmill finds only {counted(len(builds), 'published build')}"
        raise DataError(f"{found} in {listing(given)}. Lower `last`, or check the pattern, as in 'builds/*'.")
    return builds[-last:]


def _builds(path: str, most: int | None) -> list[DatasetFiles]:
    """Returns the build in the folder, or else the last published ones that it matches as a pattern."""
    if Glob(path).is_plain:
        return [DatasetFiles.at(path)]
    if itself := _published(path):
        return [itself]
    for pattern in Glob(absolute(path, ".", is_glob=True).rstrip("/")).readings():
        folders = sorted(_matching_folders(pattern, pattern.folder.rstrip("/")), key=_path_order)
        builds: list[DatasetFiles] = []
        with ThreadPoolExecutor(AT_ONCE) as threads:
            while folders and (wanted := most - len(builds) if most else len(folders)):
                builds[:0] = filter(None, threads.map(_published, folders[-wanted:]))
                del folders[-wanted:]
        if builds:
            return builds
    found = f"There is no data set in {absolute(path, '.')}: no such folder has a {MANIFEST}"
    raise NoDataset(f"{found}. Did a build finish?")


def _published(folder: str) -> DatasetFiles | None:
    with suppress(NoDataset):
        return DatasetFiles.at(folder)
    return None


def _matching_folders(pattern: Glob, parent: str) -> Iterator[str]:
    """Lists one level at a time, so that no build's own files are listed."""
    for folder in (f"{parent}/{name}" for name in FILES.folders(parent or "/")):
        if pattern.matches(folder):
            yield folder
        if pattern.reaches_into(folder):
            yield from _matching_folders(pattern, folder)


def _path_order(path: str) -> tuple[list[str | int], str]:
    """Returns a key that sorts digits by their value, so that `run-10` comes after `run-9`."""
    parts = re.split(r"([0-9]+)", path)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path
