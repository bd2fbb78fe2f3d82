"""Which typed values stood for "missing" in the input files, so that the graph can tell them in a tensor."""

import math
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from featmill.values import times
from featmill.values.convert import Conventions, convert
from featmill.values.kinds import Kind, TypeName

Marker = str | int | float


def for_typed_cells(conventions: Conventions, kind: Kind) -> Conventions:
    """Returns the conventions for values that are given as what they are, and not as the text of a table's cell.

    A table holds a list as JSON, whose items are neither trimmed, nor missing when empty, nor spelled locally.
    """
    if not kind.shape:
        return conventions
    return replace(conventions, empty_is_missing=False, trim=False, decimal=".", grouped=False)


def is_trimmed(kind: Kind, conventions: Sequence[Conventions]) -> bool:
    """Returns whether every input file had this column's text trimmed."""
    trimmed = [for_typed_cells(of_file, kind).trim for of_file in conventions]
    return kind.type == "string" and bool(trimmed) and all(trimmed)


def common_markers(kind: Kind, conventions: Sequence[Conventions]) -> tuple[Marker, ...]:
    """Returns the values that meant "missing" in every input file."""
    by_file = [_markers(kind.type, for_typed_cells(of_file, kind)) for of_file in conventions]
    return tuple(sorted(set.intersection(*by_file))) if by_file else ()


def _markers(type: TypeName, conventions: Conventions) -> set[Marker]:
    if type in ("string", "bytes"):
        return {*conventions.missing, *([""] if conventions.empty_is_missing else [])}
    if not conventions.missing:
        return set()
    if type in ("int", "float"):
        return _numbers(type, conventions)
    if type not in ("bool", "timestamp"):
        return set()
    numbers = _numbers("int", conventions)  # Such as -200, which stands in place of a time or a truth value.
    if type == "bool":
        return numbers
    dates = times.parse_dates(pa.array(conventions.missing, pa.string()), conventions)  # Such as 9999-12-31.
    return numbers | set(dates.drop_null().to_pylist())


def _numbers(type: TypeName, conventions: Conventions) -> set[Marker]:
    """Returns the numbers that a marker may spell, and that the build takes for missing."""
    texts = pa.array([marker.replace(",", ".") for marker in conventions.missing], pa.string())
    spelled = convert(texts, Kind(type), Conventions()).values.drop_null()
    return set(spelled.filter(convert(spelled, Kind(type), conventions).values.is_null()).to_pylist())


def marks_infinity(conventions: Sequence[Conventions]) -> bool:
    """Returns whether an infinity meant "missing" in every input file. A manifest can't list it with the markers."""
    with_markers = (of_file for of_file in conventions if of_file.missing)
    marking = [of_file for of_file in with_markers if not convert(pa.array([math.inf]), Kind("float"), of_file).bad]
    return 0 < len(marking) == len(conventions)
