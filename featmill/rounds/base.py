"""What a round is. A local one needs only the batch in hand; an exchanged one brings rows together by a key."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from featmill.columns.rows import Column, Problems
from featmill.readers.base import RawBatch, Wanted
from featmill.rounds.typed_batch import TypedBatch
from featmill.spec.inputs import ReaderOptions
from featmill.spec.warnings import Topic
from featmill.spec.yaml_text import Where

# The column of an answer that says which batch it returns to: one of that batch's `TypedBatch.positions`.
POSITION = "position"
# Where a round cuts its entries into ranges.
Borders = TypeVar("Borders")


@dataclass(frozen=True, eq=False)
class Table:
    """Files of any size beside the input's, which are read in parallel. `where` is their section of the spec."""

    patterns: Sequence[str]
    options: ReaderOptions
    wanted: Wanted
    where: Where


@dataclass(frozen=True)
class Range(Generic[Borders]):
    """The entries that one worker answers, in no particular order.

    Attributes:
        of_input, of_table: those from `send` and from `send_table`. The latter is None for a round with no table.
        place: says where the row at a position of either is, as "FILE, record N".
        surroundings: what `survey` gave for this range, if there was one.
    """

    index: int
    borders: Borders
    of_input: pa.Table
    of_table: pa.Table | None
    place: Callable[[int], str]
    surroundings: Any = None


class Added(NamedTuple):
    """Rows with what a round has given them, and figures that are added up over all batches for `Round.report`."""

    batch: RawBatch
    counts: Mapping[str, int] = {}


class Answers(NamedTuple):
    """Any number of rows with a `POSITION`, and figures as in `Added`."""

    rows: pa.Table
    counts: Mapping[str, int] = {}


@dataclass(frozen=True)
class Report:
    """Sections that are merged into the manifest at every depth, and warnings of the kind `topic`."""

    manifest: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    topic: Topic = "other"


class Regrouping(ABC, Generic[Borders]):
    """Cuts the entries of all batches into ranges, and answers each range alone.

    The methods are called in the order in which they stand here. What they return must be fit for `staging.codec`.
    """

    @abstractmethod
    def sample(self, entries: pa.Table, range_bytes: int) -> Any:
        """Returns the little that `borders` must know of one batch's entries."""

    @abstractmethod
    def borders(self, samples: list[Any], range_bytes: int) -> Borders:
        """Returns where to cut, so that a range takes about `range_bytes`."""

    @abstractmethod
    def cut(self, entries: pa.Table, borders: Borders) -> Iterable[tuple[int, pa.Table]]:
        """Yields the index of each range that gets some of one batch's entries, rising, with those."""

    def needs_survey(self, borders: Borders) -> bool:
        """Returns whether ranges must know of each other. Only then are `outline` and `survey` called."""
        return False

    def outline(self, entries: Range[Borders]) -> Any:
        """Returns what other ranges must know of this one."""
        raise NotImplementedError

    def survey(self, outlines: Iterable[Any], borders: Borders) -> Iterable[tuple[int, Any]]:
        """Takes the outlines in the order of their ranges, and yields each range's index and surroundings."""
        raise NotImplementedError

    @abstractmethod
    def answer(self, entries: Range[Borders]) -> Iterator[Answers]:
        """Yields the range's answers, in several tables of one schema if they are large."""


class Round(ABC):
    """
    Attributes:
        name: tells it from the other rounds, such as `windows.card`.
        where: its section of the spec.
        gives: the names of the columns that it adds.
        needs_all_rows: it runs also on the files of a split that uses none of those.
    """

    name: str
    where: Where
    gives: Sequence[str] = ()
    needs_all_rows = False

    @abstractmethod
    def columns(self) -> list[Column]:
        """Returns the columns that it reads of the input's rows. It runs after the rounds that give any of them."""

    def columns_of(self, given_split: str) -> list[Column]:
        """Returns those of `columns` that it reads in the files of this split."""
        return self.columns()

    def check(self, batch: TypedBatch, problems: Problems) -> None:
        """Adds the problems of the cells that it has read, when the batch is validated. No filter hides those."""
        return

    def report(self, counts: Mapping[str, int]) -> Report:
        return Report()


class LocalRound(Round):
    @abstractmethod
    def apply(self, batch: TypedBatch) -> Iterator[Added]:
        """Yields the batch's rows in order, in several batches if they have become large."""


class ExchangedRound(Round, Regrouping[Borders]):
    """Turns each batch into entries, which are regrouped, and adds their answers to it.

    Attributes:
        table: other files whose rows are sent too.
        answer_bytes: about how much it adds to a row, by which batches are kept small.
        may_cut: whether `add` may yield several batches. Two such rounds can't share a pass.
    """

    table: Table | None = None
    answer_bytes: int = 8
    may_cut = True

    @abstractmethod
    def send(self, batch: TypedBatch) -> pa.Table:
        """Returns any number of entries for a batch of the input, with the same schema for every batch."""

    def send_table(self, batch: TypedBatch) -> pa.Table:
        """Like `send`, for a batch of `table`. Raises `DataError` for a bad cell."""
        raise NotImplementedError

    @abstractmethod
    def add(self, batch: TypedBatch, answers: pa.Table | None) -> Iterator[Added]:
        """Like `LocalRound.apply`, given the batch's answers in no particular order, or None if it got none."""
