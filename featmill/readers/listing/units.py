"""Lists the input's files, and groups them into the units of work that workers take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from featmill.errors import SpecError
from featmill.readers.base import InputFile, Piece
from featmill.readers.listing.lake_tables import delta_entry, live_files
from featmill.readers.listing.pairing import Partners, pair_files
from featmill.readers.listing.partitions import Partitions
from featmill.spec.input_files import Aligned
from featmill.spec.inputs import ReaderOptions
from featmill.spec.model import Spec, spec_error
from featmill.storage.base import FileInfo, Files
from featmill.storage.streams import split_suffixes

# Opening a file costs about as much as parsing this many bytes, and text shrinks to about a quarter.
_BYTES_TO_OPEN = 64 << 10
_EXPANSION = 4
_COMPRESSED_INSIDE = (".parquet", ".parq", ".pq", ".avro", ".xlsx")
_WHERE = ("input", "files")


@dataclass(frozen=True)
class WorkUnit:
    """Consecutive small files of one split, or one piece of a large file."""

    files: tuple[InputFile, ...]
    piece: Piece | None = None

    @property
    def split(self) -> str:
        return self.files[0].split

    @property
    def order(self) -> tuple[int, int]:
        return self.files[0].index, self.piece.start if self.piece else 0


def list_files(spec: Spec, files: Files) -> list[InputFile]:
    """The input's files, in the order that their rows are numbered in."""
    if not spec.input.files:
        raise spec_error(spec, _WHERE, "there is no input. Add this key, or pass --input FILES.")
    listed: dict[tuple[str, ...], InputFile] = {}
    # Train comes first: its rows' numbers draw the samples for quantiles, so no other split's size may move them.
    for split, patterns in sorted(spec.input.files_by_split.items(), key=lambda given: given[0] != "train"):
        partitions = Partitions(spec)
        found = [one for pattern in patterns for one in _found(pattern, spec, files, partitions)]
        if not found:
            raise partitions.nothing_kept()
        for info, partners in found:
            paths = tuple(partner.path for _, partner in partners) or (info.path,)
            if (earlier := listed.get(paths)) is not None:
                both = f"for {earlier.split} and for {split}" if earlier.split != split else "twice"
                raise spec_error(spec, _WHERE, f"{info.path} is given {both}. Narrow the patterns.")
            listed[paths] = InputFile(
                info.path, info.name, info.size, info.modified, split, len(listed), partners, delta_entry(info)
            )
    return list(listed.values())


def list_table(patterns: Sequence[str], options: ReaderOptions, files: Files, name: str) -> list[InputFile]:
    """Returns the files of a table beside the input, with `name` in the place of a split."""
    found: dict[str, FileInfo] = {}
    for pattern in patterns:
        if not (matches := files.match(pattern)):
            raise SpecError(f"{name}: no file matches {pattern}. Paths in a spec start from its folder.")
        for file in live_files(pattern, matches, options, files):
            if found.setdefault(file.path, file) is not file:
                raise SpecError(f"{name}: {file.path} is given twice. Narrow the patterns.")
    return [
        InputFile(file.path, file.name, file.size, file.modified, name, index, delta=delta_entry(file))
        for index, file in enumerate(found.values())
    ]


def _found(pattern: str | Aligned, spec: Spec, files: Files, partitions: Partitions) -> list[tuple[FileInfo, Partners]]:
    if isinstance(pattern, str):
        matches = _matches(pattern, spec, files, partitions)
        live = live_files(pattern, matches, spec.input, files, partitions.keeps) if matches else []
        return [(info, ()) for info in _kept(live, partitions)]
    by_column = {
        column: _kept(_matches(glob, spec, files, partitions), partitions) for column, glob in pattern.aligned.items()
    }
    if not any(by_column.values()):
        return []
    return [(partners[0][1], partners) for partners in pair_files(pattern.aligned, by_column)]


def _matches(pattern: str, spec: Spec, files: Files, partitions: Partitions) -> list[FileInfo]:
    """Empty only if `partitions` has turned folders down."""
    turned_down = len(partitions.left_out)
    matches = files.match(pattern, partitions) if spec.input.partitions else files.match(pattern)
    if not matches and len(partitions.left_out) == turned_down:
        advice = "Paths in a spec start from its folder, and those on the command line from the working folder."
        advice += " Wildcards and folders match nothing inside the output."
        raise spec_error(spec, _WHERE, f"no file matches {pattern}. {advice}")
    return matches


def _kept(matches: list[FileInfo], partitions: Partitions) -> list[FileInfo]:
    return [
        info
        for info in matches
        if partitions.keeps(info.path, dict(entry.partition) if (entry := delta_entry(info)) else {})
    ]


def pack(input_files: list[InputFile], unit_bytes: int) -> Iterator[WorkUnit]:
    """Units of about `unit_bytes`. A larger file has one to itself, to be cut."""
    packed: list[InputFile] = []
    size = 0
    for file in input_files:
        cost = work_bytes(file)
        if packed and (size + cost > unit_bytes or file.split != packed[0].split):
            yield WorkUnit(tuple(packed))
            packed, size = [], 0
        packed.append(file)
        size += cost
    if packed:
        yield WorkUnit(tuple(packed))


def work_bytes(file: InputFile) -> int:
    """The size of a plain text file that would take about as long to read."""
    return sum(map(_cost, [partner for _, partner in file.partners] or [file]))


def _cost(file: FileInfo) -> int:
    format, compression = split_suffixes(file.path)
    return max(_BYTES_TO_OPEN, file.size * (_EXPANSION if compression or format in _COMPRESSED_INSIDE else 1))
