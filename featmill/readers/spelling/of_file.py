"""Decides once for a file what its cells can't each say for themselves: the decimal mark, currencies and time formats.

The first block of rows nearly always tells. Where it holds only cells that can be read two ways, the search goes on
through the file, and if nothing there settles it the file is refused. A later cell that doesn't fit is a reject.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import pyarrow as pa

from featmill.readers.base import Layout, Wanted
from featmill.readers.file_settings import FileSettings
from featmill.readers.spelling.currencies import Currencies
from featmill.readers.spelling.decimal_marks import DecimalMarks, Mark
from featmill.readers.spelling.time_forms import TimeForm, TimeForms
from featmill.spec.inputs import Join, ReaderOptions
from featmill.values.convert import Conventions

# How far the search goes on for the sake of a cell that isn't in doubt yet, or of a column of unknown type.
_BLOCKS_TO_SEARCH = 16


def decide_spelling(
    layout: Layout,
    read: Callable[[Wanted], Iterator[pa.Table]],
    wanted: Wanted,
    options: ReaderOptions,
    path: str,
    spells_numbers: bool,
) -> Layout:
    """Returns the layout with its conventions and settings complete. `read` gives the file's blocks."""
    given = with_options(layout.conventions, options)
    numbers = columns_of_type(wanted, "int", "float")
    if not spells_numbers and not isinstance(options, Join):
        # Reading each typed file twice would be slow, so its numbers are searched only if they are known to be text.
        numbers = {name: known for name, known in numbers.items() if not known or name in options.currency}
    earlier_mark = options.inferred.decimal.get(dialect(layout.settings))
    marks = DecimalMarks({} if options.decimal else numbers, replace(layout, conventions=given), earlier_mark)
    currencies = Currencies({name: known for name, known in numbers.items() if name not in options.currency})
    undecided = columns_of_type(wanted, "timestamp").items()
    timed = {name: known for name, known in undecided if not given.of(name).time_format}
    forms = TimeForms(timed, given, options.inferred.time_format, path)
    if searched := {name: wanted[name] for name in (*marks.columns, *currencies.columns, *forms.columns)}:
        for count, cells in enumerate(read(searched), 1):
            marks.see(cells)
            currencies.see(cells, given)
            forms.see(cells)
            is_early = count < _BLOCKS_TO_SEARCH
            if not marks.needs_more(is_early) and not forms.needs_more(is_early):
                break
    mark = Mark(options.decimal, grouped=True) if options.decimal else marks.decided(path)
    found_signs, found_forms = currencies.decided(), forms.decided()
    base = replace(layout.conventions, decimal=mark.decimal, grouped=mark.grouped, currency="")
    conventions = with_options(base, options, found_signs, found_forms)
    settings = layout.settings | _settings(conventions, mark, wanted, spells_numbers)
    return replace(layout, conventions=conventions, settings=settings)


def with_options(
    base: Conventions,
    options: ReaderOptions,
    signs: Mapping[str, str] | None = None,
    forms: Mapping[str, TimeForm] | None = None,
) -> Conventions:
    """Returns `base` with what the options say, and with the currency signs and forms of times that were found."""
    signs, forms = {**(signs or {}), **options.currency}, dict(forms or {})
    if isinstance(options.time_format, dict):
        forms |= {name: TimeForm(time_format) for name, time_format in options.time_format.items()}
    else:
        base = replace(base, time_format=options.time_format)
    base = replace(base, century_from=options.century_from)
    own = {}
    for name in sorted({*signs, *forms, *options.missing_in}):
        missing = (*base.missing, *options.missing_in.get(name, ()))
        own[name] = replace(base, missing=missing, currency=signs.get(name, base.currency))
        if name in forms:
            own[name] = replace(own[name], time_format=forms[name].time_format, checks_unit=forms[name].checks_unit)
    return replace(base, own=tuple(own.items()))


def columns_of_type(wanted: Wanted, *types: str) -> dict[str, bool]:
    """Returns the columns that may be of these types, and whether each is known to be."""
    declared = {name: any(kind and kind.type in types for kind in kinds) for name, kinds in wanted.items()}
    return {name: known for name, known in declared.items() if known or not all(wanted[name])}


def dialect(settings: Mapping[str, object]) -> str:
    """Returns a file's delimiter, or else its format. Files that differ in it are not expected to share a mark."""
    return str(settings.get("delimiter") or settings.get("format"))


def _settings(conventions: Conventions, mark: Mark, wanted: Wanted, spells_numbers: bool) -> FileSettings:
    """Returns what the manifest says of the file's spelling."""
    own = [(name, its_own) for name, its_own in conventions.own if name in wanted]
    signs = {name: its_own.currency for name, its_own in own if its_own.currency}
    formats = {name: its_own.time_format for name, its_own in own if its_own.time_format}
    settings: FileSettings = {}
    if mark.is_assumed or (mark.is_known and (spells_numbers or mark.grouped or mark.decimal == ",")):
        settings["decimal"] = mark.decimal
    if mark.is_assumed:
        settings["decimal_assumed"] = True
    if signs:
        settings["currency"] = signs
    if conventions.time_format or formats:
        settings["time_format"] = conventions.time_format or formats
    return settings
