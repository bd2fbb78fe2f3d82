"""A staged batch of accepted rows. Between the stages of a build only these descriptions travel."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from featmill.columns.rows import RECORD, Rows
from featmill.plan.rejects import Reason
from featmill.readers.base import FileTally
from featmill.staging.job import FILES, Job
from featmill.staging.kept_files import KeptFiles
from featmill.values.arrays import from_ipc, numbers
from featmill.values.convert import Conventions

LEFT_OUT = -1


@dataclass(frozen=True)
class Part:
    """
    Attributes:
        order: sorts the parts as their rows are in the input.
        given_split: the split that its files were given for.
        conventions: how its files spell their values, which the serving graph must know.
        record_offset: the rows of its file that lie before its piece.
        index: its place among all parts.
        first_number: the number of its first row among all accepted rows.
        first_in_given_split: the same among those of its given split.
        assignment: a staged int16 for each row: its split's index in the plan's names, or `LEFT_OUT`.
        counts: its rows in each split.
        record_counts: its records in each split, where those are not one for each row.
        first_records: for each split, how many records the earlier parts make.
    """

    order: tuple[int, ...]
    given_split: str
    path: str
    rows: int
    size: int
    conventions: Conventions
    record_offset: int = 0
    index: int = 0
    first_number: int = 0
    first_in_given_split: int = 0
    assignment: str = ""
    counts: tuple[int, ...] = ()
    record_counts: tuple[int, ...] = ()
    first_records: tuple[int, ...] = ()

    def load(self, job: Job, needed: Collection[str] | None = None) -> Rows:
        """Columns other than those `needed` may be missing."""
        rows = Rows.from_table(from_ipc(FILES.mapped(self.path)), FILES, job.plan.spec.seed, self.first_number)
        rows.arrays[RECORD] = pa.array(numbers(rows.arrays[RECORD]) + self.record_offset)
        if kept := KeptFiles.of(job):
            kept.read_back(rows, needed)
        return rows

    def load_keys(self, job: Job) -> Rows:
        """With at least the columns that `split` and `sample` read."""
        sources = job.plan.splits.sources_of(self.given_split)
        return self.load(job, {column.key for source, _ in sources for column in source.columns()})

    def load_assignment(self) -> np.ndarray:
        return np.frombuffer(FILES.read(self.assignment), np.int16)


@dataclass(frozen=True)
class Outcome:
    """What became of each row of one raw batch."""

    part: Part
    tallies: tuple[FileTally, ...]
    filtered: int
    reasons: tuple[Reason, ...]
    rejects: str | None


@dataclass(frozen=True)
class SplitSizes:
    rows: dict[str, int]
    records: dict[str, int]


def assigned(part: Part, job: Job, assignment: np.ndarray) -> Part:
    """The part with its rows' splits staged and counted."""
    counts = np.bincount(assignment[assignment != LEFT_OUT], minlength=len(job.plan.splits.names))
    path = job.stage("splits", [assignment.astype(np.int16).tobytes()])
    return replace(part, assignment=path, counts=tuple(counts.tolist()))
