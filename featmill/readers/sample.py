"""The first rows of a file of any format, with all its columns."""

from featmill.files import Files
from featmill.readers.base import InputFile, RawBatch
from featmill.readers.batches import InputReader
from featmill.readers.units import WorkUnit
from featmill.spec.inputs import ReaderOptions

SAMPLE_BYTES = 4 << 20


def sample(files: Files, options: ReaderOptions, file: InputFile, size: int = SAMPLE_BYTES) -> RawBatch:
    """About `size` bytes of rows. Nested fields are named `a.b`; columns with no name or the same name are left out."""
    columns = InputReader(files, options, {}).whole(file).layout.columns
    named = [name for name in columns if name and columns.count(name) == 1]
    reader = InputReader(files, options, dict.fromkeys(named, (None,)))
    return next(reader.batches(WorkUnit((file,)), size))
