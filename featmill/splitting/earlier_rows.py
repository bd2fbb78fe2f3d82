"""Keeps the rows that an earlier build divided in their splits, when its fitted values encode them again.

The seeded rule permutes the numbers of all rows, so one more row would move every other. With `fitted`, each build's
new files therefore make a round of their own, and the rows of old files keep the places that they had in theirs.
"""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from fractions import Fraction

import numpy as np

from featmill.errors import DataError, counted
from featmill.manifest.contents import Manifest
from featmill.spec.splits import Split
from featmill.splitting.permutation import permute
from featmill.splitting.sizes import apportion
from featmill.storage.base import FileInfo, Files

ROUNDS = "split_rounds"
_COMPARED_BYTES = 1 << 16
ADVICE = (
    "Split by `group_by` or by `cutoffs`, in the earlier build too; or give only new files; "
    "or keep these rows in one split, as with --input new=FILES."
)


@dataclass(frozen=True)
class RoundFile:
    """A file of a round. `rows` counts its accepted rows, and is None where the manifest doesn't tell."""

    path: str
    bytes: int
    modified: float
    rows: int | None


@dataclass(frozen=True)
class Round:
    """Files whose rows were permuted together, in order, and how many of the rows each split got."""

    files: tuple[RoundFile, ...]
    counts: dict[str, int]

    @property
    def rows(self) -> int:
        return sum(self.counts.values())


@dataclass(frozen=True)
class Placement:
    """A file's rows are those from `first` on of a round with these `counts`."""

    first: int
    counts: dict[str, int]

    def assign(self, rows_in_file: np.ndarray, seed: int) -> np.ndarray:
        """The index of each row's split."""
        ends = np.cumsum(list(self.counts.values()))
        return np.searchsorted(ends, permute(rows_in_file + self.first, int(ends[-1]), seed, "split"), side="right")


def rounds_of(manifest: Manifest, names: Sequence[str]) -> list[Round]:
    """The rounds of a data set whose rule has these splits. One that was built without `fitted` has one."""
    if ROUNDS in manifest:
        return [
            Round(tuple(RoundFile(**file) for file in facts["files"]), facts["counts"]) for facts in manifest[ROUNDS]
        ]
    at_edges = manifest.get("split_edges", {})
    counts = {name: manifest["splits"].get(name, {"rows": 0})["rows"] + at_edges.get(name, 0) for name in names}
    sampled_out = sum(facts["rows"] - facts["kept"] for facts in manifest.get("sample", {}).values())
    if sampled_out:
        counts["train"] += sampled_out
    inputs = [facts for facts in manifest["inputs"] if facts["split"] == "train"]
    all_accepted = sum(facts["rows"] for facts in inputs) == sum(counts.values())
    files = [
        RoundFile(facts["path"], facts["bytes"], facts["modified"], facts["rows"] if all_accepted else None)
        for facts in inputs
    ]
    return [Round(tuple(files), counts)]


def manifest_section(rounds: Sequence[Round]) -> dict[str, object]:
    return {ROUNDS: [{"files": list(map(asdict, round.files)), "counts": round.counts} for round in rounds]}


def find_old_files(
    rounds: Sequence[Round], files: Sequence[FileInfo], rows: Mapping[str, int], storage: Files
) -> dict[str, str]:
    """The present path of each old file that is in the input, by its old path.

    A file is known by its path; or, in a folder that was moved or copied, by its name, size and number of rows,
    unless the old one is still there and begins otherwise.
    """
    old_files = [file for round in rounds for file in round.files]
    present = {file.path for file in files}
    found = {old.path: old.path for old in old_files if old.path in present}
    unknown: dict[tuple[str, int], list[str]] = {}
    for file in reversed(files):
        if file.path not in found:
            unknown.setdefault((posixpath.basename(file.path), file.size), []).append(file.path)
    for old in old_files:
        alike = unknown.get((posixpath.basename(old.path), old.bytes))
        if old.path in found or not alike or old.rows not in (None, rows[alike[-1]]):
            continue
        if _may_be_copy(alike[-1], old.path, storage):
            found[old.path] = alike.pop()
    return found


def _may_be_copy(path: str, old_path: str, storage: Files) -> bool:
    try:
        with storage.open(path) as file, storage.open(old_path) as old_file:
            return file.read(_COMPARED_BYTES) == old_file.read(_COMPARED_BYTES)
    except DataError:  # The old one is gone.
        return True


def require_unchanged(rounds: Sequence[Round], files: Sequence[FileInfo]) -> None:
    """Raises `DataError` for an old file that has been written to, since its old rows can't be told from new ones."""
    old_files = {file.path: file for round in rounds for file in round.files}
    for file in files:
        old = old_files.get(file.path)
        if old is not None and (old.bytes, old.modified) != (file.size, file.modified):
            raise cannot_keep_splits(f"{file.path} has been written to since")


def place_files(
    rounds: Sequence[Round], files: Sequence[FileInfo], paths: Mapping[str, str], rows: Mapping[str, int], split: Split
) -> tuple[list[Round], dict[str, Placement]]:
    """The rounds with one more for the new files, and each file's place in them.

    `paths` is what `find_old_files` gave, and `rows` counts each file's accepted rows.
    """
    require_unchanged(rounds, files)
    by_path = {file.path: file for file in files}
    all_rounds: list[Round] = []
    placements: dict[str, Placement] = {}
    for round in rounds:
        round_files = list(round.files)
        for index, old in enumerate(round.files):
            if old.path in paths:
                round_files[index] = _as_counted_now(old, by_path[paths[old.path]], rows)
        all_rounds.append(replace(round, files=tuple(round_files)))
        if any(old.path in paths for old in round.files):
            placements |= _placements(all_rounds[-1], set(paths.values()))
    new_files = [file for file in files if file.path not in placements]
    new_rows = sum(rows[file.path] for file in new_files)
    if new_rows:
        counts = _new_counts(split, new_rows, [(rows[path], placed) for path, placed in placements.items()])
        members = [RoundFile(file.path, file.size, file.modified, rows[file.path]) for file in new_files]
        all_rounds.append(Round(tuple(members), counts))
        placements |= _placements(all_rounds[-1], set(by_path))
    return all_rounds, placements


def _as_counted_now(old: RoundFile, file: FileInfo, rows: Mapping[str, int]) -> RoundFile:
    if old.rows not in (None, rows[file.path]):
        raise cannot_keep_splits(f"{file.path} has {counted(rows[file.path], 'accepted row')} now, not {old.rows:,}")
    return RoundFile(file.path, file.size, file.modified, rows[file.path])


def _placements(round: Round, present: set[str]) -> dict[str, Placement]:
    placements, first = {}, 0
    for file in round.files:
        if file.rows is None:
            raise cannot_keep_splits(f"{file.path} is left out, and it is not known how many of its rows were accepted")
        if file.path in present:
            placements[file.path] = Placement(first, round.counts)
        first += file.rows
    if first != round.rows:
        raise cannot_keep_splits(f"its files have {counted(first, 'accepted row')} now, not {round.rows:,}")
    return placements


def _new_counts(split: Split, new_rows: int, old: list[tuple[int, Placement]]) -> dict[str, int]:
    """How many of the new rows each split gets: what it lacks of its size once the old rows are in it."""
    wanted = apportion(split.sizes or {}, new_rows + sum(rows for rows, _ in old))
    lacking = {name: Fraction(count) for name, count in wanted.items()}
    for rows, placed in old:
        for name, count in placed.counts.items():
            lacking[name] -= Fraction(rows * count, sum(placed.counts.values()))
    return apportion({name: max(float(count), 0.0) for name, count in lacking.items()}, new_rows)


def cannot_keep_splits(cause: str) -> DataError:
    found = f"Rows that the earlier build (`fitted`) trained on could move into another split: {cause}"
    return DataError(f"{found}. {ADVICE}")
