"""The first rows of a file of any format, with all its columns."""

from collections import Counter

from featmill.readers.base import InputFile, RawBatch
from featmill.readers.file_rows import FileRows
from featmill.readers.listing.units import WorkUnit
from featmill.spec.inputs import ReaderOptions
from featmill.storage.base import Files

SAMPLE_BYTES = 4 << 20


def sample(files: Files, options: ReaderOptions, file: InputFile, size: int = SAMPLE_BYTES) -> RawBatch:
    """About `size` bytes of rows. Nested fields are named `a.b`; columns with no name or the same name are left out."""
    layout = FileRows(files, options, {}).whole(file).layout
    named = [name for name, count in Counter([*layout.columns, *layout.from_folders]).items() if name and count == 1]
    return next(FileRows(files, options, dict.fromkeys(named, (None,))).batches(WorkUnit((file,)), size))
