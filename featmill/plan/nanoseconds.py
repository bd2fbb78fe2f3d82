"""The parts of a second that belong to a time, whether it is read or worked out. Features hold whole seconds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from featmill.columns.full_times import Fraction
from featmill.columns.rows import Column, Problems, Rows
from featmill.columns.sources import Graph, InputColumn, Source
from featmill.expressions.nodes import Choice, Operation
from featmill.plan.feature import Derived
from featmill.values.arrays import flags, numbers
from featmill.values.fractions import NANOSECONDS
from featmill.values.kinds import Kind

if TYPE_CHECKING:
    from featmill.values.tensors import Tensors


@dataclass(frozen=True)
class Nanoseconds(Source):
    """Those that follow each of `time`'s whole seconds. They mean nothing where the time is missing."""

    time: Source
    kind: Kind = Kind("int")  # noqa: RUF009 (it is frozen)

    def columns(self) -> list[Column]:
        return [*self.time.columns(), *_fractions_read(self.time)]

    def evaluate(self, rows: Rows, problems: Problems) -> pa.Array:
        return pa.array(_nanoseconds(self.time, rows))

    def serve(self, graph: Graph) -> "Tensors":
        raise TypeError("No feature holds the parts of a second.")


def nanoseconds_of(source: Source) -> Source | None:
    """Returns None for what is no time."""
    return Nanoseconds(source) if _is_time(source) else None


def _is_time(source: Source) -> bool:
    return source.kind.type == "timestamp" and not source.kind.shape


def _times_behind(source: Source) -> list[Source]:
    parts = [source.feature.source] if isinstance(source, Derived) else getattr(source, "operands", ())
    return list(filter(_is_time, parts))


def _fractions_read(source: Source) -> list[Column]:
    if isinstance(source, InputColumn):
        return [Fraction(source.name, Kind("timestamp"))]
    return [column for time in _times_behind(source) for column in _fractions_read(time)]


def _nanoseconds(source: Source, rows: Rows) -> np.ndarray:
    if isinstance(source, InputColumn):
        return numbers(rows.arrays[_fractions_read(source)[0].key])
    times, ignored = _times_behind(source), Problems(len(rows))
    parts = [_nanoseconds(time, rows) for time in times]
    symbol = source.symbol if isinstance(source, Operation) else None
    if isinstance(source, Choice):
        return np.where(flags(source.operands[0].evaluate(rows, ignored)), *parts)
    if symbol in ("+", "-"):
        return parts[0]
    # Anything else gives one of its times, as `max`, `coalesce` and `clip` do, or a whole second of its own.
    seconds = numbers(source.evaluate(rows, ignored))
    values = (time.evaluate(rows, ignored) for time in times)
    is_chosen = [flags(one.is_valid()) & (numbers(one) == seconds) for one in values]
    if symbol in ("min", "max"):
        choose, never = (np.minimum, NANOSECONDS) if symbol == "min" else (np.maximum, 0)
        return choose(*(np.where(mask, part, never) for mask, part in zip(is_chosen, parts, strict=True))) % NANOSECONDS
    return np.select(is_chosen, parts) if times else np.zeros(len(rows), np.int64)
