"""The parts of a second that a timestamp's value leaves out, for the places that compare times in full."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values import time_counts, times, typed
from featmill.values.arrays import bytes_and_offsets, flags, numbers, plain, whole
from featmill.values.convert import Conventions, convert, filled_text
from featmill.values.kinds import Kind

NANOSECONDS = 10**9
# Up to this many seconds from 1970, which is from 1688 to 2252, an int64 holds nanoseconds and has room to spare.
_NEAR_SECONDS = 8_900_000_000


def nanoseconds(cells: pa.Array | pa.ChunkedArray, conventions: Conventions) -> np.ndarray:
    """Returns the part of each time that reading it as whole seconds rounds away, and 0 where there is no time."""
    cells = typed.usual_form(whole(cells))
    if pa.types.is_timestamp(cells.type):
        return times.typed_nanoseconds(cells)
    if cells.type == pa.int64():
        return numbers(time_counts.count_nanoseconds(cells, conventions.time_format))
    if cells.type == pa.string() and _has_only_whole_seconds(cells, conventions):
        return np.zeros(len(cells), np.int64)
    text = plain(convert(cells, Kind("string"), conventions).values)
    distinct = filled_text(text, conventions).dictionary_encode()
    if not typed.is_text(cells.type):
        conventions = replace(conventions, decimal=".")
    return numbers(pa.array(times.parse_nanoseconds(distinct.dictionary, conventions)).take(distinct.indices))


def _has_only_whole_seconds(cells: pa.Array, conventions: Conventions) -> bool:
    """Returns True if the text has no sign of a fraction: no decimal mark, no exponent and no finer unit."""
    form = conventions.time_format or ""
    if "%f" in form or time_counts.TICKS_IN_SECOND.get(form, 1) > 1:
        return False
    text = bytes_and_offsets(cells)[0].tobytes()
    return not any(sign in text for sign in (b".", b",", b"e-", b"E-"))


def time_ordinals(seconds: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Returns integers that compare as the times do: nanoseconds, and microseconds before 1688 and after 2252."""
    near = np.clip(seconds, -_NEAR_SECONDS, _NEAR_SECONDS)
    far = np.clip(seconds - near, -300 * NANOSECONDS, 300 * NANOSECONDS)  # Only a derived time lies past 9999.
    return near * NANOSECONDS + far * 10**6 + np.where(np.abs(near) == _NEAR_SECONDS, fractions // 1000, fractions)


def times_of_ordinals(ordinals: pa.Array) -> pa.Array:
    """Returns Arrow's timestamps for `time_ordinals`, null where those are."""
    values, limit = numbers(ordinals), _NEAR_SECONDS * NANOSECONDS
    near = np.clip(values, -limit, limit)
    (seconds, nanos), (far_seconds, micros) = np.divmod(near, NANOSECONDS), np.divmod(values - near, 10**6)
    return as_timestamps(
        pa.array(seconds + far_seconds, mask=flags(ordinals.is_null())), pa.array(nanos + micros * 1000)
    )


def as_timestamps(seconds: pa.Array, fractions: pa.Array) -> pa.Array:
    """Returns Arrow's timestamps: of nanoseconds if all the times fit in those, and else of microseconds."""
    ticks, unit = (NANOSECONDS, "ns") if (pc.max(pc.abs(seconds)).as_py() or 0) < _NEAR_SECONDS else (10**6, "us")
    return pc.add(pc.multiply(seconds, ticks), pc.divide(fractions, NANOSECONDS // ticks)).cast(pa.timestamp(unit))
