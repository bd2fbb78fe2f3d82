"""Turns a column as a reader gave it into values of the type and shape that the spec declares.

A typed value gives what its text would, so that the same rows give the same records in every format.
"""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.values import loose, text_cells, times
from featmill.values.arrays import (
    flags,
    is_list,
    list_lengths,
    make_lists,
    map_distinct,
    null_where,
    numbers,
    plain,
    rows_with,
    whole,
    with_gaps_of,
)
from featmill.values.kinds import ARROW_TYPES, INT64_RANGE, Kind, Shape, TypeName

EXACT_IN_FLOAT = 2**53
_NOT_AVAILABLE = ("", "na", "n/a", "#n/a", "nan", "null")
_REASONS = {
    "int": "not an integer of at most 64 bits",
    "float": "not a finite number",
    "bool": "not true or false",
    "timestamp": "not a time in a known spelling (`input.time_format` can give one)",
}
_OTHER_MARK = "not a number with {!r} as its decimal mark (see `input.decimal`)"
_EITHER_ORDER = "a date with the day or the month first (set `input.time_format` to day_first or month_first)"

Bad = dict[str, np.ndarray]


@dataclass(frozen=True)
class Conventions:
    """How one file spells its values.

    Attributes:
        grouped: the decimal mark is known for certain, so the other mark can only group thousands.
        own: the columns that have conventions of their own: a time format, or those of a joined file.
    """

    missing: tuple[str, ...] = ()
    empty_is_missing: bool = False
    trim: bool = False
    decimal: str = "."
    grouped: bool = False
    time_format: str | None = None
    own: tuple[tuple[str, "Conventions"], ...] = ()

    def of(self, column: str) -> "Conventions":
        """The conventions to convert one column by."""
        return next((own for name, own in self.own if name == column), self)


@dataclass(frozen=True)
class Converted:
    """Typed values, null where a cell is missing or bad, and for each reason the rows that are bad."""

    values: pa.Array
    bad: Bad


def convert(cells: pa.Array | pa.ChunkedArray, kind: Kind, conventions: Conventions) -> Converted:
    """Never guesses: a cell becomes exactly the value that it spells, or is missing, or is bad."""
    if kind.type == "string" and not kind.shape and pa.types.is_string(cells.type):
        cells = cells.dictionary_encode()  # Hashed once; all later work touches distinct values only.
    cells = _usual_form(whole(cells))
    if cells.type == loose.JSON_TEXT or (kind.shape and _is_text(cells.type)):
        return _from_json(cells, kind, conventions)
    converted = _nested(cells, kind, 0, conventions)
    if kind.type == "string" and not kind.shape and not pa.types.is_dictionary(converted.values.type):
        return replace(converted, values=converted.values.dictionary_encode())
    return converted


def is_present(cells: pa.Array | pa.ChunkedArray, conventions: Conventions) -> np.ndarray:
    """Which cells of a column of any type hold a value. Text is judged as in a string column."""
    cells = _usual_form(whole(cells))
    if _is_text(cells.type):
        return flags(_clean(plain(cells), conventions).is_valid())
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        converted = convert(cells, Kind("float"), conventions)
        return np.logical_or.reduce([flags(converted.values.is_valid()), *converted.bad.values()])
    return flags(cells.is_valid())


def filled_text(cells: pa.Array, conventions: Conventions) -> pa.Array:
    """Text without its outer spaces, and null where it would be missing in a number, bool or time column."""
    cells = pc.utf8_trim_whitespace(_clean(cells, conventions))
    return null_where(cells, pc.is_in(pc.ascii_lower(cells), pa.array(_NOT_AVAILABLE)))


def _is_text(type: pa.DataType) -> bool:
    return pa.types.is_string(type.value_type if pa.types.is_dictionary(type) else type)


def _usual_form(cells: pa.Array) -> pa.Array:
    """Arrow has several types for text, for bytes and for lists. The code below knows one of each."""
    type = cells.type
    if isinstance(cells, pa.ExtensionArray) and type != loose.JSON_TEXT:
        if isinstance(cells, pa.UuidArray):
            return pa.array([value and str(value) for value in cells.to_pylist()], pa.string())
        return _usual_form(cells.storage)
    if pa.types.is_dictionary(type):
        if _is_text(type) and type.index_type == pa.int32() and not cells.dictionary.null_count:
            return cells
        return _usual_form(plain(cells))
    if pa.types.is_large_string(type) or pa.types.is_string_view(type):
        return cells.cast(pa.string())
    if pa.types.is_large_binary(type) or pa.types.is_binary_view(type) or pa.types.is_fixed_size_binary(type):
        return cells.cast(pa.binary())
    if pa.types.is_list_view(type) or pa.types.is_large_list_view(type):
        return make_lists(cells.flatten(), list_lengths(cells), cells)
    if pa.types.is_duration(type):
        ticks = times.TICKS_IN_SECOND.get(f"epoch_{type.unit}", 1)
        return with_gaps_of(cells, numbers(cells.cast(pa.int64())) / ticks)
    return cells.cast(pa.float32()) if pa.types.is_float16(type) else cells


def _spelled(shape: Shape) -> str:
    return f"[{', '.join('null' if size is None else str(size) for size in shape)}]"


def _wrong_nesting(kind: Kind) -> str:
    if kind.shape:
        return f"not a list of the shape {_spelled(kind.shape)}"
    return "a list or a record, not a single value (give a `shape`, or name a field as a.b)"


def _from_json(cells: pa.Array, kind: Kind, conventions: Conventions) -> Converted:
    """Cells of JSON text, as a table holds a list."""
    if cells.type == loose.JSON_TEXT:
        texts = cells.storage
        if kind.shape:  # A string among lists is read as it would be in a column of strings.
            given = [json.loads(text) if text and text[0] == '"' else text for text in texts.to_pylist()]
            texts = filled_text(pa.array(given, pa.string()), conventions)
    else:
        texts = filled_text(plain(cells), conventions)
        conventions = replace(conventions, empty_is_missing=False, trim=False, decimal=".", grouped=False)
    parse, values, misfits = loose.json_parser(), [], np.zeros(len(cells), bool)
    for row, text in enumerate(texts.to_pylist()):
        try:
            value = None if text is None else parse(text)
            misfits[row] = not loose.fits(value, len(kind.shape))
            if not misfits[row] and "\\u" in (text or ""):
                loose.nested_text([value], len(kind.shape))  # Half of a surrogate pair is no text.
        except (ValueError, RecursionError):
            value, misfits[row] = None, True
        values.append(None if misfits[row] else value)
    converted = _nested(loose.nested_text(values, len(kind.shape)), kind, 0, conventions)
    if kind.type == "string" and not kind.shape:
        converted = replace(converted, values=converted.values.dictionary_encode())
    return replace(converted, bad=converted.bad | _marking(_wrong_nesting(kind), misfits))


def _marking(reason: str, mask: np.ndarray) -> Bad:
    return {reason: mask} if mask.any() else {}


def _nested(cells: pa.Array, kind: Kind, level: int, conventions: Conventions) -> Converted:
    """`cells` are the items found inside `level` lists."""
    shape = kind.shape[level:]
    holds_lists = is_list(cells) and not pa.types.is_map(cells.type)
    if cells.null_count == len(cells) or (not holds_lists if shape else pa.types.is_nested(cells.type)):
        nothing = pa.nulls(len(cells), Kind(kind.type, shape).arrow_type)
        return Converted(nothing, _marking(_wrong_nesting(kind), flags(cells.is_valid())))
    if not shape:
        return _single(cells, kind.type, conventions)
    lengths, inner = list_lengths(cells), _usual_form(cells.flatten())
    items = _nested(inner, kind, level + 1, conventions)
    bad: Bad = {}
    if shape[0] is not None:
        is_list_there = flags(cells.is_valid())
        for length in np.unique(lengths[is_list_there & (lengths != shape[0])]):
            found = (*kind.shape[:level], int(length), *shape[1:])
            bad[f"has the shape {_spelled(found)}, not {_spelled(kind.shape)}"] = is_list_there & (lengths == length)
    inside = items.bad | (_marking("has null in place of a list", flags(inner.is_null())) if shape[1:] else {})
    for reason, mask in inside.items():
        bad[reason] = rows_with(make_lists(pa.nulls(len(inner)), lengths), mask)
    values = make_lists(plain(items.values), lengths, cells)
    return Converted(null_where(values, np.logical_or.reduce(list(bad.values()))) if bad else values, bad)


def _single(cells: pa.Array, type: TypeName, conventions: Conventions) -> Converted:
    if pa.types.is_floating(cells.type):
        cells = null_where(cells, pc.is_nan(cells))
    if type == "timestamp" and (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
        conventions = replace(conventions, time_format=conventions.time_format or "epoch")
    if (values := _typed(cells, type, conventions)) is not None:
        return _judged(cells, values, type, conventions)
    if type not in (*_REASONS, "string"):
        text = plain(cells) if pa.types.is_binary(cells.type) else _as_text(plain(cells))
        return Converted(_clean(text, conventions).cast(ARROW_TYPES[type]), {})
    text = _as_text(cells)
    bad = _marking("not UTF-8 text (read it with `type: bytes`)", _lost(cells, text))
    if type == "string":
        return Converted(map_distinct(text, lambda values: _clean(values, conventions)), bad)
    if not _is_text(cells.type):
        conventions = replace(conventions, decimal=".", grouped=False)
    parsed = _parse(plain(text), type, conventions)
    return replace(parsed, bad=bad | parsed.bad)


def _lost(before: pa.Array, after: pa.Array) -> np.ndarray:
    if after.null_count == before.null_count:
        return np.zeros(len(before), bool)
    return flags(pc.and_(after.is_null(), before.is_valid()))


def _as_text(cells: pa.Array) -> pa.Array:
    """Null for bytes that are not UTF-8."""
    if _is_text(cells.type):
        return cells
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array(map(_decoded, cells.to_pylist()), pa.string())


def _decoded(value: Any) -> str | None:
    try:
        return None if value is None else value.decode()
    except UnicodeDecodeError:
        return None


def _typed(cells: pa.Array, type: TypeName, conventions: Conventions) -> pa.Array | None:
    """The values, if there is a way to them that doesn't lead through text."""
    is_integer, is_float = pa.types.is_integer(cells.type), pa.types.is_floating(cells.type)
    if type == "bool" and pa.types.is_boolean(cells.type):
        return cells
    if type == "float" and (is_integer or is_float):
        return cells.cast(pa.float64(), safe=False)
    if type == "int" and is_integer:
        too_large = numbers(cells) > INT64_RANGE[1]
        return null_where(cells, too_large).cast(pa.int64())
    if type == "int" and is_float:
        found = numbers(cells)  # Past 2**53 a float no longer tells which integer was meant.
        return null_where(cells, (found != np.floor(found)) | (np.abs(found) >= EXACT_IN_FLOAT)).cast(
            pa.int64(), safe=False
        )
    if type == "timestamp" and (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)):
        return times.typed_seconds(cells)
    is_count = conventions.time_format in times.COUNTS and not conventions.missing
    if type == "timestamp" and cells.type == pa.int64() and is_count:
        return times.count_seconds(cells, conventions.time_format)
    return None


def _clean(cells: pa.Array, conventions: Conventions) -> pa.Array:
    """The cells trimmed, with nulls for those that mean "missing"."""
    if conventions.trim and pa.types.is_string(cells.type):
        cells = pc.utf8_trim(cells, " \t\u00a0")
    markers = conventions.missing + (("",) if conventions.empty_is_missing else ())
    return null_where(cells, pc.is_in(cells, pa.array(markers, cells.type))) if markers else cells


def _parse(cells: pa.Array, type: TypeName, conventions: Conventions) -> Converted:
    if type in ("int", "float") and conventions.decimal == ".":
        values = text_cells.cast_if_clean(cells, ARROW_TYPES[type])
        if values is not None:
            return _judged(cells, values, type, conventions)
    cells = filled_text(cells, conventions)
    if type == "bool":
        return _judged(cells, text_cells.parse_booleans(cells), type, conventions)
    if type == "timestamp":
        values = times.parse_times(cells, conventions.time_format, conventions.decimal)
        return _judged(cells, values, type, conventions)
    in_plain = text_cells.plain_numbers(cells, conventions.decimal, conventions.grouped)
    parse = text_cells.parse_integers if type == "int" else text_cells.parse_floats
    return _judged(cells, parse(in_plain), type, conventions)


def _judged(cells: pa.Array, values: pa.Array, type: TypeName, conventions: Conventions) -> Converted:
    """Gives a reason to each cell that has no value, and takes out the numbers that mean "missing"."""
    if type == "float":
        values = null_where(values, pc.is_inf(values))
    unread, bad = _lost(cells, values), {}
    if unread.any() and pa.types.is_string(cells.type) and type != "bool":
        failed = null_where(cells, ~unread)
        if type == "timestamp":
            bad = _marking(_EITHER_ORDER, times.order_signs(failed)[None] & (conventions.time_format is None))
        else:
            marked = text_cells.has_other_mark(failed, conventions.decimal)
            bad = _marking(_OTHER_MARK.format(conventions.decimal), marked)
    for mask in bad.values():
        unread = unread & ~mask
    if conventions.missing and type in ("int", "float"):  # -999 also marks -999.0.
        texts = pa.array(conventions.missing)
        texts = pc.replace_substring(texts, conventions.decimal, ".")
        markers = (text_cells.parse_integers if type == "int" else text_cells.parse_floats)(texts).drop_null()
        if cells.type == pa.float32() and type == "float":
            markers = markers.cast(pa.float32()).cast(pa.float64())
        values = null_where(values, pc.is_in(values, markers))
    return Converted(values, bad | _marking(_REASONS[type], unread))
