"""Which columns the columns of windows and joins are made from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from featmill.columns.rows import Column
from featmill.joins.asking import KeyPart
from featmill.plan.windows import PlannedWindow, columns_of
from featmill.spec.inputs import Join, Survey


@dataclass(frozen=True)
class Lineage:
    """Derived columns don't appear, since a source's `columns` sees through them.

    Attributes:
        made_from: for each column of a window or a join, the columns of the input's rows that it reads.
        future: the `next` columns that aren't `known_ahead`.
    """

    made_from: Mapping[str, list[Column]]
    future: frozenset[str]

    @classmethod
    def of(cls, windows: Iterable[PlannedWindow], joins: Sequence[Join], keys: Mapping[int, list[KeyPart]]) -> Self:
        """`keys` are those of the joins, by their indices."""
        made_from, future = {}, set()
        for index, key in keys.items():
            for name in (joins[index].survey or Survey()).columns:
                made_from[name] = [column for part in key for column in part.columns()]
        for window in windows:
            for column, given in zip(window.resolved.columns, window.spec.columns.values(), strict=True):
                made_from[column.name] = columns_of(window.reads(column.name))
                if column.looks_ahead and not given.known_ahead:
                    future.add(column.name)
        return cls(made_from, frozenset(future))

    def behind(self, names: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """Returns these columns and all that they are made from, each with the columns that lead to it."""
        found: dict[str, tuple[str, ...]] = dict.fromkeys(names, ())
        left = list(found)
        for name in left:
            for column in self.made_from.get(name, ()):
                if column.name not in found:
                    found[column.name] = (*found[name], name)
                    left.append(column.name)
        return found

    def future_behind(self, names: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """Returns the part of `behind` that looks at the future."""
        return {name: way for name, way in self.behind(names).items() if name in self.future}
