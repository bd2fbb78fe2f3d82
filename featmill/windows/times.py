"""Exact arithmetic on the times of rows and events, which are timestamps, integers or floats."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np
import pyarrow as pa

from featmill.values.arrays import flags, numbers
from featmill.values.fractions import time_ordinals
from featmill.values.kinds import INT64_RANGE
from featmill.windows.ordering import sortable

TimeType = Literal["timestamp", "int", "float"]
NANOS = 10**9
# Slots are numbered from microseconds, of which all years of four digits fit in 64 bits.
MICROS = 10**6
EPSILON = float(np.finfo(np.float64).eps)
_LEAST, _GREATEST = INT64_RANGE


def with_nanos(seconds: pa.Array, nanos: np.ndarray) -> pa.Array:
    """Returns timestamps in full, from whole seconds (rounded down, null where missing) and the nanoseconds left."""
    return pa.StructArray.from_arrays([seconds, pa.array(nanos, pa.int32())], ["seconds", "nanos"])


@dataclass(frozen=True, eq=False)
class Times:
    """Floats in `whole`; or integers there, with the billionths that follow each in `nanos` if any has some.

    A time past either end of int64 stays at that end, with `nanos` that put it beyond every other time.
    """

    whole: np.ndarray
    nanos: np.ndarray | None = None

    @staticmethod
    def of(values: pa.Array, type: TimeType) -> tuple["Times", np.ndarray]:
        """Returns the times, and which are present. An infinite one isn't."""
        nanos = None
        if isinstance(values, pa.StructArray):
            values, parts = values.flatten()
            nanos = numbers(parts).astype(np.int64)
        whole = numbers(values.cast(pa.float64() if type == "float" else pa.int64(), safe=False))
        return Times(whole, nanos), flags(values.is_valid()) & np.isfinite(whole)

    def __getitem__(self, chosen: np.ndarray) -> "Times":
        return Times(self.whole[chosen], None if self.nanos is None else self.nanos[chosen])

    @property
    def is_float(self) -> bool:
        return self.whole.dtype.kind == "f"

    @property
    def nanos_or_zeros(self) -> np.ndarray:
        return np.zeros(len(self.whole), np.int64) if self.nanos is None else self.nanos

    def plus(self, length: Fraction | int) -> "Times":
        """Returns the times moved by a length, which may be negative."""
        if not length or not len(self.whole):
            return self
        if self.is_float:
            return Times(self.whole + float(length))
        step, part = divmod(int(length * NANOS), NANOS)
        carry, nanos = np.divmod(self.nanos_or_zeros + part, NANOS) if part else (0, self.nanos)
        moved = Times(self.whole + step + carry, nanos)
        is_beyond = self.whole > _GREATEST - step - carry if step >= 0 else self.whole < _LEAST - step - carry
        if not is_beyond.any():
            return moved
        end, beyond = (_GREATEST, NANOS) if step >= 0 else (_LEAST, -1)
        return Times(np.where(is_beyond, end, moved.whole), np.where(is_beyond, beyond, moved.nanos_or_zeros))

    def since(self, earlier: "Times") -> np.ndarray:
        """Returns the distance from times that are no later, as floats."""
        if self.is_float:
            return self.whole - earlier.whole
        whole = (self.whole - earlier.whole).view(np.uint64)
        if self.nanos is None and earlier.nanos is None:
            return whole.astype(np.float64)
        borrowed, nanos = np.divmod(self.nanos_or_zeros - earlier.nanos_or_zeros, NANOS)
        return (whole + borrowed.view(np.uint64)) + nanos / NANOS

    def as_numbers(self, type: TimeType) -> np.ndarray:
        """Returns one number for each: a timestamp's `time_ordinals`, or else the time, an integer rounded down."""
        return time_ordinals(self.whole, self.nanos_or_zeros) if type == "timestamp" else self.whole

    def slots(self, step: Fraction, type: TimeType) -> np.ndarray:
        """Returns the number of the slot that each time lies in. Slot 0 starts at time 0."""
        if type == "int":
            return self.whole // int(step)
        if type == "timestamp":
            return (self.whole * MICROS + self.nanos_or_zeros // (NANOS // MICROS)) // int(step * MICROS)
        slots = np.clip(self.whole / float(step), -(2.0**62), 2.0**62)
        # In floats, 0.3 is a little less than three steps of 0.1.
        return np.floor(slots + np.maximum(1e-9, 4 * EPSILON * np.abs(slots))).astype(np.int64)


def slot_starts(slots: np.ndarray, step: Fraction, type: TimeType) -> Times:
    """Returns the time at which each slot starts."""
    if type == "float":
        return Times(slots * float(step))
    unit = MICROS if type == "timestamp" else 1
    whole, rest = np.divmod(np.minimum(slots, _GREATEST // int(step * unit)) * int(step * unit), unit)
    return Times(whole, rest * (NANOS // unit))


def sort_columns(*times: Times) -> list[np.ndarray]:
    """Returns columns of integers that compare as the times do, with those of all arguments end to end."""
    whole = sortable(np.concatenate([part.whole for part in times]))
    if all(part.nanos is None for part in times):
        return [whole]
    nanos = np.concatenate([part.nanos_or_zeros for part in times])
    return [whole, nanos // max(1, int(np.gcd.reduce(nanos)))]  # Milliseconds then take 10 bits, not 30.
