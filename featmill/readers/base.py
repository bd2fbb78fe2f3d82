"""The base class of the formats' readers, and the types that they take and return."""

import difflib
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from typing_extensions import TypeVar

from featmill.errors import BadData, show, suggest
from featmill.readers.file_settings import FileSettings
from featmill.spec.inputs import ReaderOptions
from featmill.storage.base import FileInfo, Files
from featmill.values.arrays import whole as one_array
from featmill.values.convert import Conventions
from featmill.values.kinds import Kind

# For each column that the spec uses, the kinds that it is read as. None stands for a column of unknown type.
Wanted = Mapping[str, Sequence[Kind | None]]
# The type of a format's `Layout.details`. Code that handles every format leaves it out.
Details = TypeVar("Details", default=Any)

FILE_COLUMN = "_file"
# How much of a file is read where a sample of its rows will do.
SAMPLE_BYTES = 4 << 20
_ABSENT_COLUMNS_NAMED = 100


class MissingColumnError(BadData):
    """A file lacks `column`, and perhaps `others`. Where every file does, the mistake is more likely the spec's."""

    def __init__(self, message: str, column: str = "", others: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.column = column
        self.others = tuple(others)


class OptionNeededError(BadData):
    """A file can be read only with these reader `options`, which the message names."""

    def __init__(self, message: str, options: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.options = dict(options or {})


@dataclass(frozen=True)
class DeltaEntry:
    """What a Delta table's log says of one file: the table's version, and the partition columns' values."""

    version: int
    partition: tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class InputFile(FileInfo):
    """`index` is its place among all the input's files, which is the order that rows are numbered in."""

    split: str
    index: int
    partners: tuple[tuple[str, FileInfo], ...] = ()  # For `aligned`: each column's file, this one first.
    delta: DeltaEntry | None = None


@dataclass(frozen=True)
class Layout(Generic[Details]):
    """What is decided once for a whole file.

    Attributes:
        settings: what goes into the manifest.
        details: whatever else the format's reader must know in every piece.
        data_start: the position of the first row.
        unseen: wanted columns that the first rows lack, in a format where later rows may have them.
        from_folders: the columns that `key=value` folders, or a Delta table's log, give.
        absent: wanted columns that the file is known to lack.
    """

    columns: tuple[str, ...]
    conventions: Conventions
    settings: FileSettings
    details: Details
    data_start: int = 0
    unseen: tuple[str, ...] = ()
    from_folders: dict[str, str | None] = field(default_factory=dict)
    absent: tuple[str, ...] = ()


@dataclass(frozen=True)
class Piece(Generic[Details]):
    """A run of a file's rows, by the reader's own positions. A `stop` of None is the end of the file."""

    file: InputFile
    layout: Layout[Details]
    start: int
    stop: int | None = None


@dataclass(frozen=True)
class Block:
    """Consecutive rows of one file, a few megabytes of them.

    Attributes:
        cells: the wanted columns under the spec's names, with a row for every row of the file, broken or not.
        raw: each row as the file has it, if the format has such a thing.
        broken: for each row, null or why it can't be read. None if all can.
        empty_rows: rows of nothing but separators, which are counted and left out.
        footer: the rows of totals that follow these and are left out, as text.
        similar_columns: columns beyond the layout's of which an unseen column may be a misspelling.
    """

    cells: pa.Table
    raw: pa.Array | None = None
    broken: pa.Array | None = None
    empty_rows: int = 0
    footer: tuple[str, ...] = ()
    similar_columns: frozenset[str] = frozenset()


@dataclass(frozen=True)
class FileTally:
    """How many of a batch's rows are from one file. `absent` are the wanted columns that none of those rows has."""

    file: InputFile
    settings: FileSettings
    rows: int
    empty_rows: int
    absent: frozenset[str] = frozenset()
    footer: tuple[str, ...] = ()
    similar_columns: frozenset[str] = frozenset()


@dataclass(frozen=True)
class RawBatch:
    """Rows of one or more files, before they are converted and validated.

    Attributes:
        places: `path`, `record` (counted from 1 in its piece), `raw` and `broken` for each row.
        conventions: how the cells spell missing values, numbers and times.
    """

    cells: pa.Table
    places: pa.Table
    conventions: Conventions
    tallies: tuple[FileTally, ...]

    def __len__(self) -> int:
        return len(self.places)


class Boundary(NamedTuple):
    """Where a piece's first record starts, if one does, and whether the piece ends inside a quoted cell."""

    first_record: int | None
    ends_in_quotes: bool = False


# A piece's boundary if it starts outside quotes (False) and, in a format with quotes, if it starts inside them (True).
Boundaries = Mapping[bool, Boundary]


class Reader(ABC, Generic[Details]):
    """One input format.

    A large file is divided in three steps, so that no worker reads all of it: `cut` proposes pieces,
    `find_boundaries` looks at each in parallel, and `align_cuts` moves each cut to the start of a record.
    """

    suffixes: ClassVar[tuple[str, ...]]
    # Whether numbers are text as people write it, so that the decimal mark must be found out.
    spells_numbers: ClassVar[bool] = False
    # Whether `read` is also asked for the columns that folders give, and returns those that it finds in late rows.
    finds_late_columns: ClassVar[bool] = False

    def __init__(self, files: Files, options: ReaderOptions, wanted: Wanted) -> None:
        self.files = files
        self.options = options
        self.wanted = wanted

    @abstractmethod
    def inspect(self, file: InputFile) -> Layout[Details]:
        """Returns the file's layout, with no columns if it is empty. Raises `MissingColumnError` if it lacks one."""

    @abstractmethod
    def read(self, piece: Piece[Details]) -> Iterator[Block]:
        """The piece's rows, in order."""

    def cut(self, whole: Piece[Details], piece_bytes: int) -> list[Piece[Details]]:
        """Pieces of about that size, as far as the format allows."""
        return [whole]

    def find_boundaries(self, piece: Piece[Details]) -> Boundaries:
        """Finds the piece's first record. A format needs this only if `cut` may cut inside a record."""
        return {False: Boundary(piece.start)}


def align_cuts(found: Iterable[tuple[Piece, Boundaries]]) -> list[Piece]:
    """Returns pieces that each start at a record, given all of a file's pieces, in any order, with their boundaries.

    The first piece starts outside quotes, and each piece tells how the next one starts.
    """
    in_order = sorted(found, key=lambda pair: pair[0].start)
    first_piece = in_order[0][0]
    starts, in_quotes = [first_piece.start], False
    for _, boundaries in in_order:
        first_record, in_quotes = boundaries[in_quotes]
        if first_record is not None:
            starts.append(first_record)
    return pieces_from(first_piece, starts)


def pieces_from(whole: Piece, starts: Iterable[int]) -> list[Piece]:
    """A piece from each start to the next."""
    cuts = sorted(set(starts))
    return [replace(whole, start=start, stop=stop) for start, stop in zip(cuts, [*cuts[1:], None], strict=True)]


def even_pieces(whole: Piece, piece_bytes: int) -> list[Piece]:
    """Cuts that take no account of the file's content, for `align_cuts` to move."""
    length = whole.file.size - whole.start
    count = max(1, -(-length // piece_bytes))
    return pieces_from(whole, (whole.start + length * index // count for index in range(count)))


def missing_column(name: str, columns: Sequence[str], path: str, others: Sequence[str] = ()) -> MissingColumnError:
    """Returns the error for a file with these `columns`, which names every column that it lacks."""
    message = f"{path} has no column {show(name)}. {suggest(name, filter(None, columns))}"
    if others:
        named = ((other, similar_names(other, columns)) for other in others[:_ABSENT_COLUMNS_NAMED])
        shown = ", ".join(f"{show(other)} (it has {show(near[0])})" if near else show(other) for other, near in named)
        more = len(others) - _ABSENT_COLUMNS_NAMED
        message += f" It also lacks {shown}{f' and {more:,} more' if more > 0 else ''}."
    return MissingColumnError(message, name, others)


def loose_name(name: str) -> str:
    """Normalizes a name, so that its case, its outer spaces and the way that its accents are stored don't count."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def similar_names(name: str, columns: Iterable[str]) -> list[str]:
    """The columns of which the name may be a misspelling, the nearest first."""
    return difflib.get_close_matches(name, list(columns), cutoff=0.8)


def table_of(columns: Mapping[str, pa.Array], rows: int) -> pa.Table:
    """A table that knows its length even if it has no columns."""
    return pa.table(dict(columns)) if columns else pa.table({"": pa.nulls(rows)}).select([])


def with_reason(broken: pa.Array | None, rows: pa.Array | pa.ChunkedArray, reason: str) -> pa.Array | None:
    """A block's `broken`, with this reason for the marked rows."""
    marked = one_array(rows).fill_null(False)
    if not marked.true_count:
        return broken
    return pc.if_else(marked, reason, pa.scalar(None, pa.string()) if broken is None else broken)


def find_columns(wanted: Wanted, columns: Sequence[str], path: str) -> dict[str, int]:
    """Where each wanted column is: by its exact name, or else by its name in any case and without outer spaces."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(columns):
        exact.setdefault(name, []).append(position)
        loose.setdefault(loose_name(name), []).append(position)
    if absent := [name for name in wanted if loose_name(name) not in loose]:
        raise missing_column(absent[0], columns, path, absent[1:])
    found = {}
    for name in wanted:
        positions = exact.get(name) or loose[loose_name(name)]
        if len(positions) > 1:
            which = " and ".join(str(position + 1) for position in positions[:2])
            raise BadData(f"{path}: columns {which} are both named {show(name)}. Rename one of them.")
        found[name] = positions[0]
    return found
