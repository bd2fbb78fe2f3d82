"""Finds for each of a file's columns of times whether the day or the month comes first, or what its numbers count."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import BadData, show
from featmill.readers.spelling.count_units import Counts, are_small, clear_unit
from featmill.readers.spelling.date_orders import DATE_START, Dates
from featmill.values.arrays import bytes_and_offsets, is_list, plain, whole
from featmill.values.convert import Conventions, convert, filled_text
from featmill.values.kinds import Kind
from featmill.values.time_counts import EXCEL, SECONDS, TICKS_IN_SECOND
from featmill.values.times import DAY_FIRST, DOTTED, MONTH_FIRST, POSIX_CENTURY, order_of, parse_dates
from featmill.values.typed import is_time


@dataclass(frozen=True)
class TimeForm:
    time_format: str
    checks_unit: bool = False


def time_text(cells: pa.Array | pa.ChunkedArray, conventions: Conventions) -> pa.Array:
    """Returns the single values of a column as text, without the missing ones and typed times."""
    column = _single_values(whole(cells))
    if pa.types.is_temporal(column.type) or is_time(column.type):
        return pa.array([], pa.string())
    if column.type != pa.string():
        column = plain(convert(column, Kind("string"), conventions).values)
    return filled_text(column, conventions).drop_null()


class TimeForms:
    """Weighs the cells of each column that tell its form against those whose value depends on it.

    Args:
        columns: those that may hold times, and whether each is known to.
        inferred: the forms that the input's other files have, or that an earlier build found.
    """

    def __init__(
        self, columns: dict[str, bool], conventions: Conventions, inferred: Mapping[str, str], path: str
    ) -> None:
        self.columns, self._conventions, self._inferred, self._path = columns, conventions, inferred, path
        self._dates: defaultdict[str, Dates] = defaultdict(Dates)
        self._of_numbers: dict[str, TimeForm] = {}
        self._empty = {name for name, known in columns.items() if known}

    def see(self, cells: pa.Table) -> None:
        for name, known in self.columns.items():
            column = _single_values(whole(cells[name]))
            if not known and not _are_dates(column):
                continue
            text = time_text(column, self._conventions.of(name))
            if pc.match_substring_regex(text, DATE_START).true_count:
                self._dates[name].see(text)
            if name in self._empty and len(text) and (counts := Counts(text.unique())).are_most:
                self._of_numbers[name] = self._form_of_numbers(name, counts, text[0].as_py())
            if len(text) or (is_time(column.type) and column.null_count < len(column)):
                self._empty.discard(name)

    def needs_more(self, is_early: bool) -> bool:
        _, doubts = self._orders()
        return any(is_early or self.columns[name] for name in doubts) or (is_early and bool(self._empty))

    def decided(self) -> dict[str, TimeForm]:
        orders, doubts = self._orders()
        for name in filter(self.columns.__getitem__, doubts):
            why = "too few of the file's dates tell which" if self._dates[name].tells else "the file doesn't tell"
            found = f"{show(doubts[name])} may have the day or the month first, and {why}"
            raise self._refusal(name, found, "day_first or month_first")
        unseen = {name: self._inferred[name] for name in self._empty if name in self._inferred}
        forms = {name: TimeForm(form, form in TICKS_IN_SECOND) for name, form in (unseen | orders).items()}
        return {name: form for name in self.columns if (form := self._of_numbers.get(name) or forms.get(name))}

    def _orders(self) -> tuple[dict[str, str], dict[str, str]]:
        """Returns the orders that are settled, and for each other column a date that depends on its order.

        A column whose own dates don't tell follows the earlier build, or else the file's other columns.
        """
        of_file, orders, doubts = Dates.pooled(self._dates.values()), {}, {}
        for name, dates in self._dates.items():
            earlier, witnesses = order_of(self._inferred.get(name)), dates if dates.tells else of_file
            if earlier and not dates.tells and dates.order(of_file, None) in (None, earlier):
                orders[name] = earlier
            elif order := dates.order(witnesses, earlier):
                orders[name] = order
            elif in_doubt := dates.in_doubt(witnesses) or (earlier and dates.by_sign[DOTTED]):
                doubts[name] = next(iter(in_doubt))
        return orders, doubts

    def _form_of_numbers(self, name: str, counts: Counts, example: str) -> TimeForm:
        inferred = self._inferred.get(name)
        if pattern := counts.date_pattern():
            return TimeForm(pattern)
        if rival := counts.rival_of_seconds():
            if rival == inferred:
                return TimeForm(rival)
            if rival == EXCEL:
                found = f"{show(example)} may count days, as spreadsheets do, or seconds since 1970"
                raise self._refusal(name, found, "excel or epoch")
            raise self._refusal(name, f"{show(example)} may be a date or seconds since 1970", f'"{rival}" or epoch')
        votes = counts.votes()
        unit = inferred if inferred in TICKS_IN_SECOND else clear_unit(votes)
        if unit is None and are_small(votes) and inferred is None:
            unit = SECONDS
        if unit is None:
            found = f"the column's numbers, such as {show(example)}, don't tell in which unit they count from 1970"
            raise self._refusal(name, found, "epoch (seconds), epoch_ms, epoch_us or epoch_ns")
        return TimeForm(unit, checks_unit=not counts.run_through_1970(unit))

    def _refusal(self, name: str, found: str, choices: str) -> BadData:
        return BadData(f"{self._path}, column {show(name)}: {found}. Set `input.time_format` to {choices}.")


def _single_values(column: pa.Array) -> pa.Array:
    """Returns what lists of any depth hold. A map stays as it is, and `convert` rejects it."""
    if is_list(column) and not pa.types.is_map(column.type):
        return _single_values(column.flatten())
    return plain(column)


def _are_dates(column: pa.Array) -> bool:
    """Returns whether a column of unknown type holds dates whose order matters."""
    if column.type != pa.string() or not (bytes_and_offsets(column)[0] - np.uint8(ord("-")) <= 2).any():  # - . or /
        return False
    like_dates = column.filter(pc.match_substring_regex(column, DATE_START.replace("^", r"^\s*")))
    if not len(like_dates):
        return False
    first = pc.utf8_trim_whitespace(like_dates[:8])
    readings = (Conventions(time_format=order, century_from=POSIX_CENTURY) for order in (DAY_FIRST, MONTH_FIRST))
    return any(2 * parse_dates(first, reading).null_count < len(first) for reading in readings)
