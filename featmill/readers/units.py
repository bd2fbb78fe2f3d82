"""Lists the input's files, and groups them into the units of work that workers take."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass

from featmill.files import Files
from featmill.readers.base import InputFile, Piece
from featmill.readers.streams import split_suffixes
from featmill.spec.model import Spec, spec_error

# Opening a file costs about as much as parsing this many bytes, and text shrinks to about a quarter.
_BYTES_TO_OPEN = 64 << 10
_EXPANSION = 4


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
    where = ("input", "files")
    if not spec.input.files:
        raise spec_error(spec, where, "there is no input. Add this key, or pass --input FILES.")
    listed: dict[str, InputFile] = {}
    for split, patterns in spec.input.files_by_split.items():
        for pattern in patterns:
            matches = files.match(pattern)
            if not matches:
                advice = "Paths in a spec start from its folder, and those on the command line from the working folder."
                raise spec_error(spec, where, f"no file matches {pattern}. {advice}")
            for info in matches:
                if (earlier := listed.get(info.path)) is not None:
                    both = f"for {earlier.split} and for {split}" if earlier.split != split else "twice"
                    raise spec_error(spec, where, f"{info.path} is given {both}. Narrow the patterns.")
                listed[info.path] = InputFile(*astuple(info), split, len(listed))  # type: ignore[call-arg]
    return list(listed.values())


def pack(input_files: list[InputFile], unit_bytes: int) -> Iterator[WorkUnit]:
    """Units of about `unit_bytes`. A larger file has one to itself, to be cut."""
    packed: list[InputFile] = []
    size = 0
    for file in input_files:
        cost = max(_BYTES_TO_OPEN, file.size * (_EXPANSION if split_suffixes(file.path)[1] else 1))
        if packed and (size + cost > unit_bytes or file.split != packed[0].split):
            yield WorkUnit(tuple(packed))
            packed, size = [], 0
        packed.append(file)
        size += cost
    if packed:
        yield WorkUnit(tuple(packed))
