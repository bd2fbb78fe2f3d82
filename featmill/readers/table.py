"""Every reader by the name of its format."""

from featmill.errors import SpecError
from featmill.files import Files
from featmill.readers.base import Reader, Wanted
from featmill.readers.csv import CsvReader
from featmill.readers.streams import split_suffixes
from featmill.spec.inputs import ReaderOptions

READERS: dict[str, type[Reader]] = {
    "csv": CsvReader,
}


def reader_for(path: str, files: Files, options: ReaderOptions, wanted: Wanted) -> Reader:
    if options.format:
        return READERS[options.format](files, options, wanted)
    suffix = split_suffixes(path)[0]
    for reader in READERS.values():
        if suffix in reader.suffixes:
            return reader(files, options, wanted)
    raise SpecError(f"The name of {path} doesn't tell its format. Set `input.format` to one of: {', '.join(READERS)}.")
