"""What holds for a column in all of an input's files, and in later builds that use this one's fit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from featmill.errors import BadData, show
from featmill.readers.base import SAMPLE_BYTES, InputFile, RawBatch, Wanted
from featmill.readers.input_reader import InputReader
from featmill.readers.listing.units import WorkUnit
from featmill.readers.spelling.count_units import Counts, clear_unit
from featmill.readers.spelling.currencies import Currencies
from featmill.readers.spelling.of_file import dialect
from featmill.readers.spelling.time_forms import time_text
from featmill.spec.inputs import Inferred, ReaderOptions
from featmill.storage.base import Files
from featmill.values.time_counts import SECONDS, TICKS_IN_SECOND

# What the manifest says of one input file.
FileFacts = Mapping[str, Any]
AnyOptions = TypeVar("AnyOptions", bound=ReaderOptions)

_FILES_TO_SURVEY = 16
_BYTES_TO_SURVEY = 2 * SAMPLE_BYTES


def surveyed(options: AnyOptions, files: Files, input_files: Sequence[InputFile], wanted: Wanted) -> AnyOptions:
    """Returns the options with each column's currency sign and unit of time, as a sample of the files shows them."""
    kinds = [(name, kind) for name, its_kinds in wanted.items() for kind in its_kinds if kind]
    numbers = [name for name, kind in kinds if kind.type in ("int", "float") and not kind.shape]
    currencies = Currencies({name: True for name in numbers if name not in options.currency})
    timed = {name: None for name, kind in kinds if kind.type == "timestamp" and not _has_format(options, name)}
    searched = {name: wanted[name] for name in (*currencies.columns, *timed)}
    # With everything given, no file is searched, or refused for what the others may tell.
    as_given = {"decimal": ".", "time_format": SECONDS, "currency": dict.fromkeys(searched, "")}
    votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    reader = InputReader(files, options.model_copy(update=as_given), searched, allows_absent=True)
    for batch in _samples(reader, input_files):
        currencies.see(batch.cells, batch.conventions)
        for name in timed:
            counts = Counts(time_text(batch.cells[name], batch.conventions.of(name)).unique())
            if counts.are_most and not counts.date_pattern():
                votes[name] += counts.votes()
    units = {name: unit for name in votes if (unit := clear_unit(votes[name]))}
    inferred = options.inferred.model_copy(update={"time_format": options.inferred.time_format | units})
    return options.model_copy(update={"currency": currencies.decided() | options.currency, "inferred": inferred})


def _has_format(options: ReaderOptions, name: str) -> bool:
    is_given = name in options.time_format if isinstance(options.time_format, dict) else bool(options.time_format)
    return is_given or name in options.inferred.time_format


def _samples(reader: InputReader, input_files: Sequence[InputFile]) -> Iterator[RawBatch]:
    """Yields the first rows of files from all through the input."""
    if not reader.wanted or (len(input_files) == 1 and reader.reader(input_files[0]).spells_numbers):
        return  # A table that is alone decides all this for itself.
    size = 0
    for file in input_files[:: -(-len(input_files) // _FILES_TO_SURVEY)]:
        with suppress(BadData):  # The build reports it, with what the spec has to do with it.
            yield next(reader.batches(WorkUnit((file,)), 1))
        if (size := size + min(file.size, SAMPLE_BYTES)) >= _BYTES_TO_SURVEY:
            return


def as_earlier(options: AnyOptions, earlier: ReaderOptions, facts: Sequence[FileFacts]) -> AnyOptions:
    """Returns the options with the spellings that all of an earlier build's files agreed on."""
    marks = _agreed((dialect(file["settings"]), file["settings"].get("decimal")) for file in facts)
    if "inferred" not in earlier.model_fields_set:  # Such a manifest says "." also of a file with no fractions.
        marks = {key: mark for key, mark in marks.items() if "," in (key, mark)}
    formats = _agreed(entry for file in facts for entry in _by_column(file, "time_format").items())
    signs = _agreed(entry for file in facts for entry in _by_column(file, "currency").items())
    inferred = Inferred(
        decimal=earlier.inferred.decimal | marks | options.inferred.decimal,
        time_format=earlier.inferred.time_format | formats | options.inferred.time_format,
    )
    return options.model_copy(update={"currency": earlier.currency | signs | options.currency, "inferred": inferred})


def _by_column(file: FileFacts, setting: str) -> dict[str, str]:
    found = file["settings"].get(setting)
    return found if isinstance(found, dict) else {}


def _agreed(entries: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Returns the value of each key that has only one."""
    values = defaultdict(set)
    for key, value in entries:
        if value:
            values[key].add(value)
    return {key: found.pop() for key, found in values.items() if len(found) == 1}


def require_alike(facts: Sequence[FileFacts]) -> None:
    """Raises `DataError` where files that each make sense alone contradict one another."""
    first: dict[tuple[str, str], tuple[str, str]] = {}
    for file in facts:
        units = {name: form for name, form in _by_column(file, "time_format").items() if form in TICKS_IN_SECOND}
        for option, values in (("currency", _by_column(file, "currency")), ("time_format", units)):
            for name, value in values.items():
                path, known = first.setdefault((option, name), (file["path"], value))
                if value != known:
                    found = f"The column {show(name)} is in {show(known)} in {path}, but in {show(value)} in"
                    advice = f"A column has one unit. Convert one of the files; `input.{option}` says which is right."
                    raise BadData(f"{found} {file['path']}. {advice}")
    with_commas = {dialect(file["settings"]): file["path"] for file in facts if file["settings"].get("decimal") == ","}
    for file in facts:
        if file["settings"].get("decimal_assumed") and (other := with_commas.get(dialect(file["settings"]))):
            found = f"{file['path']} has numbers such as 1.234, which may be 1234, since {other} has decimal commas"
            raise BadData(f'{found}. Set `input.decimal` to "." or ",".')
