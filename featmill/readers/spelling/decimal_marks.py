"""Finds a file's decimal mark from the numbers that can be read with only one of the two."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import BadData, show
from featmill.readers.base import Layout
from featmill.values.amounts import may_be_amounts, split_amounts
from featmill.values.arrays import bytes_and_offsets, flags, whole
from featmill.values.convert import filled_text
from featmill.values.text_cells import cast_if_clean, either_way, other_mark, parse_floats, plain_numbers

_ONLY_WITH_POINT = r"^[+-]?((0\d*|\d{4,})?\.\d+|\d+\.(\d{1,2}|\d{4,}))$"
# More cells than slips of the hand explain.
_SEVERAL, _MANY = 3, 10
# A number with two marks, such as 1.234,5, is hardly a slip, and counts for this many with one.
_WEIGHT_OF_GROUPED = 5


@dataclass(frozen=True)
class Mark:
    """A file's decimal mark.

    Attributes:
        grouped: the other mark groups thousands.
        is_known: the file, an option or an earlier build tells it.
        is_assumed: nothing tells it, and the file has numbers such as 1.234 that were taken for what they seem.
    """

    decimal: str
    grouped: bool = False
    is_known: bool = True
    is_assumed: bool = False


class DecimalMarks:
    """Weighs the numbers that tell the mark against those, such as 1,234, whose value depends on it.

    Args:
        columns: those that may hold numbers, and whether each is known to.
        earlier: the mark that an earlier build found in such files.
    """

    def __init__(self, columns: dict[str, bool], layout: Layout, earlier: str | None) -> None:
        self.columns, self._conventions, self._earlier = columns, layout.conventions, earlier
        # Where commas part the cells, or tabs do, 1.234 is what it seems. Semicolons are a sign of decimal commas.
        self._likelier = "," if layout.settings.get("delimiter") == ";" or earlier == "," else "."
        self._is_comma_separated = layout.settings.get("delimiter") == ","
        self._votes: Counter[str] = Counter()
        self._with_decimal_commas: set[str] = set()
        self._either_way: dict[str, Counter[str]] = {".": Counter(), ",": Counter()}  # By mark and column.
        self._doubt: tuple[str, str] | None = None

    def see(self, cells: pa.Table) -> None:
        for name, known in self.columns.items():
            column = whole(cells[name])
            if column.type != pa.string() or not (bytes_and_offsets(column)[0] | 2 == ord(".")).any():  # , or .
                continue
            text = filled_text(column, self._conventions.of(name)).drop_null()
            if not known and not may_be_amounts(text):
                continue
            text = split_amounts(text).numbers
            if self._likelier == "," or (bytes_and_offsets(text)[0] == ord(",")).any():
                self._see_both_marks(name, text, known)
            elif known or cast_if_clean(text, pa.float64()) is not None:
                telling = pc.match_substring_regex(text, _ONLY_WITH_POINT).true_count
                self._votes["."] += telling
                self._either_way["."][name] += np.count_nonzero(bytes_and_offsets(text)[0] == ord(".")) - telling

    def _see_both_marks(self, name: str, text: pa.Array, known: bool) -> None:
        by_point, by_comma = (flags(parse_floats(plain_numbers(text, mark, True)).is_valid()) for mark in ".,")
        if not known and 2 * np.count_nonzero(by_point | by_comma) <= len(text):
            return
        weights = np.where(flags(pc.match_substring_regex(text, r"[.,]\d+[.,]")), _WEIGHT_OF_GROUPED, 1)
        if known or by_point.all() or by_comma.all():
            self._votes["."] += int(weights[by_point & ~by_comma].sum())
            self._votes[","] += int(weights[by_comma & ~by_point].sum())
        if (by_comma & ~by_point).any():
            self._with_decimal_commas.add(name)
        for mark in ".,":
            in_doubt = text.filter(pc.match_substring_regex(text, either_way(mark)))
            self._either_way[mark][name] += len(in_doubt)
            if known and len(in_doubt) and "," in (mark, self._likelier):
                self._doubt = self._doubt or (name, in_doubt[0].as_py())

    def needs_more(self, is_early: bool) -> bool:
        if self._choice() is None:
            return True
        has_commas = self._likelier == "," or self._votes[","] or self._in_doubt(",")
        return is_early and bool(self.columns and has_commas) and self._votes.total() < _SEVERAL

    def decided(self, path: str) -> Mark:
        """Returns the mark. Where both occur, the numbers with the rarer one become rejects."""
        if (mark := self._choice()) is not None:
            return mark
        name, cell = self._doubt or ("", "")
        fraction, thousands = cell.replace(",", "."), cell.replace(",", "").replace(".", "")
        found = f"{show(cell)} in the column {show(name)} may be {fraction} or {thousands}"
        why = "too few of the file's numbers tell which" if self._votes.total() else "the file doesn't tell"
        raise BadData(f'{path}: {found}, and {why}. Set `input.decimal` to "." or ",".')

    def _in_doubt(self, mark: str) -> int:
        """Returns the most cells of any one column whose value depends on what this mark is."""
        return int(max(self._either_way[mark].values(), default=0))

    def _choice(self) -> Mark | None:
        """Returns None where the file must be refused."""
        if not self._votes.total():
            if self._earlier:
                return Mark(self._earlier, grouped=True)
            return None if self._doubt else Mark(".", is_known=False, is_assumed=self._in_doubt(".") > 0)
        mark = max(".,", key=self._votes.__getitem__)
        votes, other = self._votes[mark], other_mark(mark)
        if 20 * self._votes[other] <= votes and self._is_enough(mark):
            return Mark(mark, grouped=votes >= _MANY or self._in_doubt(other) > 0 or mark == self._earlier)
        if self._doubt:
            return None
        # Nothing is read as thousands, so a number with the other mark is a reject.
        return Mark("." if self._votes["."] + self._in_doubt(".") >= self._votes[","] else ",")

    def _is_enough(self, mark: str) -> bool:
        """Returns whether the votes for a mark are more than a few among the cells that they would decide."""
        votes, fractions, thousands = self._votes[mark], self._in_doubt(mark), self._in_doubt(other_mark(mark))
        if mark == self._earlier:
            return True
        if self._earlier and votes < _MANY and (fractions or thousands):
            return False
        if mark == self._likelier:
            return 4 * votes >= thousands or votes >= max(_MANY, thousands / 10)
        # Between commas, one column's quoted 2,5 says too little of another's 59.901.
        of_points = (count for name, count in self._either_way["."].items() if name not in self._with_decimal_commas)
        if mark == "," and self._is_comma_separated and max(of_points, default=0) >= _SEVERAL:
            return False
        settles_fractions = votes >= _SEVERAL or 4 * votes >= fractions
        return settles_fractions and (votes > thousands or votes >= max(_MANY, thousands / 10))
