"""The columns that folders named `key=value` give to the files in them, as Hive and Spark write them."""

from collections.abc import Iterable
from urllib.parse import unquote

import pyarrow as pa

from featmill.readers.base import InputFile, loose_name

_NULL = "__HIVE_DEFAULT_PARTITION__"


def folder_columns(file: InputFile, wanted: Iterable[str]) -> dict[str, str | None]:
    """The values from a file's folders and Delta partition, also under the wanted names that differ only in case."""
    values = folder_values(file.path)
    if file.delta:
        values.update(file.delta.partition)
    if not values:
        return {}
    by_loose_name = {loose_name(key): value for key, value in values.items()}
    return {name: by_loose_name[loose_name(name)] for name in wanted if loose_name(name) in by_loose_name} | values


def with_folder_value(cells: pa.Table, name: str, value: str | None) -> pa.Table:
    """Returns the cells with a folder's column. Where the file has that column too, the folder fills only its nulls."""
    text = pa.scalar(value, pa.string())
    position = cells.schema.get_field_index(name)
    if position < 0:
        return cells.append_column(name, pa.repeat(text, len(cells)))
    own = cells[position]
    if not pa.types.is_primitive(own.type) and own.type != pa.string():  # A list can't share a column with text.
        return cells
    return cells.set_column(position, name, own.cast(pa.string()).fill_null(text))


def folder_values(path: str) -> dict[str, str | None]:
    """The innermost folder wins where a key repeats."""
    named = (folder.partition("=") for folder in path.split("/")[:-1])
    return {unquote(key): None if value in ("", _NULL) else unquote(value) for key, is_pair, value in named if is_pair}
