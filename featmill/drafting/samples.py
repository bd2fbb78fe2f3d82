"""A bounded sample of the input's rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from featmill.files import Files
from featmill.readers.base import InputFile, RawBatch
from featmill.readers.sample import sample
from featmill.readers.units import list_files
from featmill.spec.inputs import Input
from featmill.spec.model import Spec

SAMPLE_BYTES = 64 << 20
_MOST_FILES = 24
# A folder of images has a row in each file.
_MOST_WHOLE_FILES = 500

T = TypeVar("T")


@dataclass(frozen=True)
class Sample:
    """The first rows of some files. `is_whole` says that they are all the rows of all the files."""

    files: list[InputFile]
    batches: list[RawBatch]
    bytes_of_each: int
    is_whole: bool

    @property
    def rows(self) -> int:
        return sum(map(len, self.batches))

    def of_split(self, split: str) -> list[RawBatch]:
        return [batch for file, batch in zip(self.files, self.batches, strict=True) if file.split == split]


def input_of(options: dict[str, Any]) -> Input:
    return Spec(input=options, features={"any": {"type": "int"}}).input


def input_files(options: dict[str, Any], files: Files) -> list[InputFile]:
    return list_files(Spec(input=options, features={"any": {"type": "int"}}), files)


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` items at even steps, the first and the last among them."""
    if len(items) <= count:
        return list(items)
    return [items[step * (len(items) - 1) // max(1, count - 1)] for step in range(count)]


def take_sample(options: dict[str, Any], files: Files, size: int) -> Sample:
    """`options` is the spec's `input`."""
    listed = input_files(options, files)
    splits = list(dict.fromkeys(file.split for file in listed))
    is_one_row_each = options.get("format") == "files"
    most = max(1, (_MOST_WHOLE_FILES if is_one_row_each else _MOST_FILES) // len(splits))
    if is_one_row_each:
        most = max(1, min(most, size * len(listed) // (len(splits) * (sum(file.size for file in listed) + 1))))
    chosen = [file for split in splits for file in spread([one for one in listed if one.split == split], most)]
    share, checked = size // len(chosen), input_of(options)
    batches = [sample(files, checked, file, share) for file in chosen]
    is_whole = is_one_row_each or all(batch.cells.get_total_buffer_size() < share for batch in batches)
    return Sample(chosen, batches, share, is_whole and len(chosen) == len(listed))
