"""Folders whose files are a table only as a log says. Delta tables are read, and Iceberg and Hudi tables refused."""

import glob
import posixpath
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

from featmill.errors import DataError, FeatmillError, SpecError
from featmill.readers.base import DeltaEntry
from featmill.readers.listing.delta_log import LOG_FOLDER, read_log
from featmill.spec.inputs import ReaderOptions
from featmill.storage.base import FileInfo, Files
from featmill.storage.globs import Glob
from featmill.storage.streams import split_suffixes

_DATA_SUFFIXES = (".parquet", ".avro", ".orc")
_MARKERS = {"Delta": f"{LOG_FOLDER}/*", "Iceberg": "metadata/*.metadata.json*", "Hudi": ".hoodie/hoodie.properties"}
_IsSought = Callable[[str, Mapping[str, str | None]], bool]


@dataclass(frozen=True)
class DeltaFile(FileInfo):
    """A file that is in a version of a Delta table."""

    entry: DeltaEntry


def delta_entry(file: FileInfo) -> DeltaEntry | None:
    return file.entry if isinstance(file, DeltaFile) else None


def live_files(
    pattern: str,
    matches: list[FileInfo],
    options: ReaderOptions,
    files: Files,
    is_sought: _IsSought = lambda path, partition: True,
) -> list[FileInfo]:
    """The pattern's `matches`, less those inside a Delta table that are no part of the version to read.

    `is_sought` is false for the files in a log that the listing has left out on purpose.
    """
    tables = list(_delta_tables(pattern, matches, options, files))
    if not tables and (options.format == "delta" or options.version is not None):
        option = "format: delta" if options.format == "delta" else "version"
        raise SpecError(f"`{option}` is for Delta tables, but no {LOG_FOLDER} folder goes with {pattern}.")
    for root in tables:
        entries = read_log(root, options.version, files)
        paths = {file.path for file in matches}
        lacking = (path for path in entries if path not in paths and _covers(pattern, path))
        for path in (path for path in lacking if is_sought(path, dict(entries[path].partition))):
            advice = "If it was vacuumed, read a later version; otherwise copy the table again."
            raise DataError(f"{path} is in the log of the Delta table {root}, but doesn't exist. {advice}")
        matches = [
            DeltaFile(**vars(file), entry=entries[file.path]) if file.path in entries else file
            for file in matches
            if file.path in entries or not file.path.startswith(f"{root}/")
        ]
        if not matches:
            raise DataError(
                f"{pattern} matches only files that the log of the Delta table {root} has removed or lacks."
            )
    return matches


def _delta_tables(pattern: str, matches: list[FileInfo], options: ReaderOptions, files: Files) -> Iterator[str]:
    """The folder of each Delta table that holds some of the matches. Raises for a table of another kind."""
    is_declared = options.format in ("delta", "parquet")
    data = (file.path for file in matches if is_declared or split_suffixes(file.path)[0] in _DATA_SUFFIXES)
    fixed = Glob(pattern).start
    for folder in sorted(set(chain.from_iterable(map(_upwards, set(map(posixpath.dirname, data)))))):
        is_above = f"{fixed}/".startswith(f"{folder}/")
        if "=" in posixpath.basename(folder) and not is_above:  # A table may have thousands of partitions.
            continue
        try:
            kind = _kind_of_table(folder, files)
        except FeatmillError:
            if not is_above or folder == fixed.rstrip("/"):
                raise
            continue  # The right to list an input need not reach to the folders above it.
        if kind == "Delta":
            yield folder
        elif kind:
            found = f"{folder} is an Apache {kind} table, whose files include rows that were deleted or replaced"
            raise DataError(f"{found}. featmill can't read its log: export the table as Parquet or Delta.")


def _kind_of_table(folder: str, files: Files) -> str | None:
    return next((kind for kind, marker in _MARKERS.items() if files.match(f"{glob.escape(folder)}/{marker}")), None)


def _upwards(folder: str) -> Iterator[str]:
    """The folder and those above it, as far as the bucket or the first folder below the root."""
    while folder.strip("/") and not folder.endswith(":"):
        yield folder
        folder = posixpath.dirname(folder)


def _covers(pattern: str, path: str) -> bool:
    readings = Glob(pattern).readings()
    return any(reading.matches(path) or (reading.is_plain and reading.contents().matches(path)) for reading in readings)
