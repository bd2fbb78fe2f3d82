"""Tables that are one JSON object: by column or by row label, as pandas' `to_json` writes them, or as lists."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from featmill.errors import counted
from featmill.readers.base import Wanted, loose_name
from featmill.readers.nested import list_depth
from featmill.readers.python_rows import Unreadable
from featmill.values.loose import depth_of

Orientation = Literal["columns", "index", "split", "lists"]
JsonObject = dict[str, Any]
_NUMBER = re.compile(r"-?\d[\d.eE+-]*")


def orientation_of(document: JsonObject, wanted: Wanted) -> Orientation | None:
    """How a file's only object holds a table. None if it is one row, as it is wherever the spec reads it as one."""
    types = set(map(type, document.values()))
    if _is_split(document):
        return "split" if _has_wanted(document["columns"], wanted) or not _has_wanted(document, wanted) else None
    if types == {list}:
        return "lists" if _are_columns(document, wanted) else None
    if types != {dict}:
        return None
    if not wanted:
        return _by_labels(document)
    paths = (name.split(".") for name in wanted)
    if any(len(path) > 1 and path[1] in document.get(path[0], ()) for path in paths):
        return None
    if _has_wanted(document, wanted):
        return "columns"
    return "index" if _has_wanted({key for row in document.values() for key in row}, wanted) else None


def rows_of(document: JsonObject, orientation: Orientation) -> Iterator[JsonObject | Unreadable]:
    """The table's rows, in the file's order. Their labels are left out."""
    if orientation == "index":
        yield from document.values()
    elif orientation == "columns":
        for label in dict.fromkeys(label for column in document.values() for label in column):
            yield {name: column.get(label) for name, column in document.items()}
    elif orientation == "lists":
        yield from (dict(zip(document, cells, strict=True)) for cells in zip(*document.values(), strict=True))
    else:
        names = document["columns"]
        misfit = Unreadable(f"not a list of {counted(len(names), 'value')}, one for each of the columns")
        for cells in document["data"]:
            fits = isinstance(cells, list) and len(cells) == len(names)
            yield dict(zip(names, cells, strict=True)) if fits else misfit


def _has_wanted(keys: Iterable[str], wanted: Wanted) -> bool:
    """Whether one of the keys is a wanted column, or the record that holds one."""
    names = {loose_name(part) for name in wanted for part in (name, name.partition(".")[0])}
    return not names.isdisjoint(map(loose_name, keys))


def _is_split(document: JsonObject) -> bool:
    names, rows = document.get("columns"), document.get("data")
    if not (isinstance(names, list) and isinstance(rows, list) and document.keys() <= {"columns", "index", "data"}):
        return False
    are_names = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return are_names and all(isinstance(row, list) for row in rows[:1])


def _are_columns(lists: JsonObject, wanted: Wanted) -> bool:
    """Whether lists are a table's columns: they are equally long, and one list deeper than the spec declares."""
    lengths = set(map(len, lists.values()))
    if len(lengths) > 1 or (wanted and not _has_wanted(lists, wanted)):
        return False
    depths = {name: list_depth(kinds) for name, kinds in wanted.items() if any(kinds)}
    if not depths:
        return min(lengths) > 1 and not any(isinstance(column[0], dict) for column in lists.values())
    return all(depth is not None and (not depth or depth < depth_of(lists.get(name))) for name, depth in depths.items())


def _by_labels(records: JsonObject) -> Orientation | None:
    """Which of two levels of keys are the rows' labels, where no spec says which are the columns."""
    first = next(iter(records.values()))
    if not first or any(record.keys() != first.keys() for record in records.values()):
        return None
    if all(map(str.isdigit, first)) != all(map(str.isdigit, records)):
        return "columns" if all(map(str.isdigit, first)) else "index"
    if min(len(first), len(records)) < 2:
        return None
    by_record = [record.values() for record in records.values()]
    by_key = [[record[key] for record in records.values()] for key in first]
    # A column's values are alike, and a table is longer than it is wide.
    return "columns" if (_mixed(by_record), len(records)) <= (_mixed(by_key), len(first)) else "index"


def _mixed(groups: Sequence[Iterable[Any]]) -> bool:
    """Whether any group has both numbers and other values. The parser keeps numbers as text."""
    return any(
        len({bool(_NUMBER.fullmatch(str(value))) for value in group if value is not None}) > 1 for group in groups
    )
