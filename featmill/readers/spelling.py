"""Decides once for a file what its cells can't each say for themselves: the decimal mark and the form of its times.

The first block of rows nearly always tells. Where it holds only cells that can be read two ways, the search goes on
through the file, and if nothing there settles it the file is refused.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import DataError, show
from featmill.readers.base import Layout, Wanted
from featmill.spec.inputs import ReaderOptions
from featmill.values import times
from featmill.values.arrays import bytes_and_offsets, flags, leaves, numbers, plain, whole
from featmill.values.convert import convert, filled_text
from featmill.values.kinds import Kind
from featmill.values.text_cells import cast_if_clean, parse_floats, plain_numbers

# How far the search goes on for the sake of a cell that isn't in doubt yet, or of a column of unknown type.
_BLOCKS_TO_SEARCH = 16
_DATES_IN_DIGITS = {8: times.COMPACT, 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_ONLY_WITH_POINT = r"^[+-]?((0\d*|\d{4,})?\.\d+|\d+\.(\d{1,2}|\d{4,}))$"
_YEARS_1900_TO_2100 = (-2_208_988_800, 4_133_980_800)


def decide_spelling(
    layout: Layout,
    read: Callable[[Wanted], Iterator[pa.Table]],
    wanted: Wanted,
    options: ReaderOptions,
    path: str,
    spells_numbers: bool,
) -> Layout:
    """`read` gives the file's blocks, with some of the wanted columns."""
    given = options.time_format if isinstance(options.time_format, dict) else {}
    formats = {name: given[name] for name in wanted if name in given}
    for_all = options.time_format if isinstance(options.time_format, str) else None
    marks = _Marks(_columns(wanted, "int", "float") if spells_numbers and not options.decimal else {}, layout)
    undecided = {} if for_all else _columns(wanted, "timestamp")
    forms = _TimeForms({name: known for name, known in undecided.items() if name not in formats}, layout, path)
    if searched := {name: wanted[name] for name in (*marks.columns, *forms.columns)}:
        for count, cells in enumerate(read(searched), 1):
            marks.see(cells)
            forms.see(cells)
            is_early = count < _BLOCKS_TO_SEARCH
            if not marks.needs_more(is_early) and not forms.needs_more(is_early):
                break
    decimal, grouped = (options.decimal, True) if options.decimal else marks.decided(path)
    formats |= forms.decided()
    conventions = replace(layout.conventions, decimal=decimal, grouped=grouped, time_format=for_all)
    own = tuple((name, replace(conventions, time_format=form)) for name, form in formats.items())
    settings = layout.settings | ({"decimal": decimal} if spells_numbers else {})
    settings |= {"time_format": for_all or formats} if for_all or formats else {}
    return replace(layout, conventions=replace(conventions, own=own), settings=settings)


def _columns(wanted: Wanted, *types: str) -> dict[str, bool]:
    """The columns that may be of these types, and whether each is known to be."""
    declared = {name: any(kind and kind.type in types for kind in kinds) for name, kinds in wanted.items()}
    return {name: known for name, known in declared.items() if known or not all(wanted[name])}


class _Marks:
    """Counts the numbers that can be read with only one of the decimal marks."""

    def __init__(self, columns: dict[str, bool], layout: Layout) -> None:
        self.columns = columns
        self._conventions = layout.conventions
        # Where commas part the cells, or tabs do, 1.234 is what it seems. Semicolons are a sign of decimal commas.
        self._doubts_points = layout.settings.get("delimiter") == ";"
        self._votes: Counter[str] = Counter()
        self._doubt: tuple[str, str] | None = None
        self._may_doubt = self._doubts_points

    def see(self, cells: pa.Table) -> None:
        for name, known in self.columns.items():
            column = whole(cells[name])
            if column.type != pa.string() or not (bytes_and_offsets(column)[0] | 2 == ord(".")).any():  # , or .
                continue
            text = filled_text(column, self._conventions).drop_null()
            if not self._doubts_points and not (bytes_and_offsets(text)[0] == ord(",")).any():
                points = pc.match_substring_regex(text, _ONLY_WITH_POINT).true_count
                is_numeric = known or cast_if_clean(text, pa.float64()) is not None
                self._votes += Counter({".": points * is_numeric})
                continue
            point, comma = (parse_floats(plain_numbers(text, mark, True)) for mark in ".,")
            by_point, by_comma = flags(point.is_valid()), flags(comma.is_valid())
            if not known and not (by_point.all() or by_comma.all()):
                continue
            self._votes += Counter({".": int((by_point & ~by_comma).sum()), ",": int((by_comma & ~by_point).sum())})
            differ = text.filter(pc.not_equal(point, comma))
            differ = differ if self._doubts_points else differ.filter(pc.match_substring(differ, ","))
            self._may_doubt |= len(differ) > 0
            if known and len(differ) and not self._doubt:
                self._doubt = name, differ[0].as_py()

    def needs_more(self, is_early: bool) -> bool:
        return not self._votes and (self._doubt is not None or (is_early and self._may_doubt and bool(self.columns)))

    def decided(self, path: str) -> tuple[str, bool]:
        """The mark, and whether it is certain. Where both occur, the numbers with the rarer one become rejects."""
        if self._doubt and len(self._votes) != 1:
            name, cell = self._doubt
            fraction, thousands = cell.replace(",", "."), cell.replace(",", "").replace(".", "")
            found = f"{show(cell)} in the column {show(name)} may be {fraction} or {thousands}"
            raise DataError(f'{path}: {found}, and the file doesn\'t tell. Set `input.decimal` to "." or ",".')
        return max(".,", key=self._votes.__getitem__), len(self._votes) == 1


class _TimeForms:
    """Finds for each column whether the day or the month comes first, or what its numbers count."""

    def __init__(self, columns: dict[str, bool], layout: Layout, path: str) -> None:
        self.columns, self._path = columns, path
        self._conventions = layout.conventions
        self._examples: dict[str, dict[str | None, str]] = {name: {} for name in columns}
        self._of_numbers: dict[str, str] = {}
        self._filled: set[str] = set()

    def see(self, cells: pa.Table) -> None:
        for name, known in self.columns.items():
            column = plain(leaves(whole(cells[name])))
            if column.null_count < len(column) and pa.types.is_temporal(column.type):
                self._filled.add(name)
            if pa.types.is_temporal(column.type) or not (known or column.type == pa.string()):
                continue
            text = plain(convert(column, Kind("string"), self._conventions).values)
            text = filled_text(text, self._conventions).drop_null().unique()
            if not len(text) or not (known or _are_times(text)):
                continue
            for order, found in times.order_signs(text).items():
                if found.any():
                    self._examples[name].setdefault(order, text[int(found.argmax())].as_py())
            if known and name not in self._filled and (form := self._form_of_numbers(name, text)):
                self._of_numbers[name] = form
            self._filled.add(name)

    def _orders(self, name: str) -> set[str]:
        """The orders that the column shows, or else that the file's other columns do."""
        own = set(filter(None, self._examples[name]))
        return own or {order for examples in self._examples.values() for order in examples if order}

    def needs_more(self, is_early: bool) -> bool:
        in_doubt = (name for name in self.columns if None in self._examples[name] and len(self._orders(name)) != 1)
        if any((is_early or self.columns[name]) and len(self._examples[name]) == 1 for name in in_doubt):
            return True
        return is_early and any(known and name not in self._filled for name, known in self.columns.items())

    def decided(self) -> dict[str, str]:
        forms = dict(self._of_numbers)
        for name, examples in self._examples.items():
            if examples and len(orders := self._orders(name)) == 1:
                forms[name] = orders.pop()
            elif None in examples and self.columns[name]:
                found = f"{show(examples[None])} may have the day or the month first, and the file doesn't tell"
                raise self._refusal(name, found, "day_first or month_first")
        return forms

    def _form_of_numbers(self, name: str, text: pa.Array) -> str | None:
        values = numbers(parse_floats(pc.replace_substring(text, ",", ".")).drop_null()).clip(-1e20, 1e20)
        if 2 * len(values) <= len(text):
            return None
        typical, example = float(np.quantile(np.abs(values), 0.5, method="lower")), show(text[0].as_py())
        digits = len(str(int(typical)))
        if digits in _DATES_IN_DIGITS and _share_of_dates(text, _DATES_IN_DIGITS[digits]) > 0.5:
            return _DATES_IN_DIGITS[digits]
        if values.min() >= 20_000 and values.max() < 60_000:
            found = f"{example} may count days, as spreadsheets do, or seconds since 1970"
            raise self._refusal(name, found, "excel or epoch")
        pattern = {4: "%Y", 6: "%Y%m", 10: "%Y%m%d%H"}.get(digits)
        if pattern and _share_of_dates(text, pattern) == 1:
            raise self._refusal(name, f"{example} may be a date or seconds since 1970", f'"{pattern}" or epoch')
        # As seconds, twelve digits would be past the year 5000.
        return list(times.TICKS_IN_SECOND)[min(3, max(0, digits - 9) // 3)]

    def _refusal(self, name: str, found: str, choices: str) -> DataError:
        return DataError(f"{self._path}, column {show(name)}: {found}. Set `input.time_format` to {choices}.")


def _are_times(text: pa.Array) -> bool:
    """Whether a column of unknown type holds dates whose order matters."""
    if not any(re.match(r"\d\d?[-/.] ?\d\d?[-/.]", cell) for cell in text[:8].to_pylist()):
        return False
    orders = (times.DAY_FIRST, times.MONTH_FIRST)
    return any(not times.parse_times(text, order).null_count for order in orders)


def _share_of_dates(text: pa.Array, pattern: str) -> float:
    seconds = numbers(times.parse_by_pattern(text, pattern).drop_null())
    return np.count_nonzero((seconds >= _YEARS_1900_TO_2100[0]) & (seconds < _YEARS_1900_TO_2100[1])) / len(text)
