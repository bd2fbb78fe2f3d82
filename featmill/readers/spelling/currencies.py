"""Finds the currency sign of each column of numbers."""

from collections import Counter, defaultdict

import pyarrow as pa

from featmill.values.amounts import count_signs, has_symbols, may_be_amounts
from featmill.values.arrays import plain, whole
from featmill.values.convert import Conventions, convert, filled_text
from featmill.values.kinds import Kind
from featmill.values.typed import is_text, usual_form


class Currencies:
    """`columns` are those that may hold numbers, and whether each is known to."""

    def __init__(self, columns: dict[str, bool]) -> None:
        self.columns = columns
        self._signs: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def see(self, cells: pa.Table, conventions: Conventions) -> None:
        for name, known in self.columns.items():
            column = usual_form(whole(cells[name]))
            if known and column.type == pa.binary():  # As an Example holds text.
                column = plain(convert(column, Kind("string"), conventions.of(name)).values)
            if is_text(column.type) and has_symbols(column := plain(column)):
                text = filled_text(column, conventions.of(name)).drop_null()
                if known or may_be_amounts(text):
                    self._signs[name] += count_signs(text)

    def found(self) -> frozenset[tuple[str, str]]:
        """Returns each column with each sign that it has."""
        return frozenset((name, sign) for name, signs in self._signs.items() for sign in signs if sign)

    def decided(self) -> dict[str, str]:
        """Returns the commonest sign of each column that has any. Numbers with another become rejects."""
        commonest = {name: signs.most_common(1)[0][0] for name, signs in self._signs.items() if signs}
        return {name: sign for name, sign in commonest.items() if sign}
