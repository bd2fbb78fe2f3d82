"""Times with their parts of a second, which windows and split rules compare and features don't hold."""

from dataclasses import dataclass

from featmill.columns.rows import Column


@dataclass(frozen=True)
class Fraction(Column):
    """The nanoseconds that reading a column as timestamps rounds away."""

    @property
    def key(self) -> str:
        return f"nanoseconds:{self.name}"
