"""The columns that folders named `key=value` give to the files in them, as Hive and Spark write them."""

from urllib.parse import unquote

_NULL = "__HIVE_DEFAULT_PARTITION__"


def folder_values(path: str) -> dict[str, str | None]:
    """The innermost folder wins where a key repeats."""
    named = (folder.partition("=") for folder in path.split("/")[:-1])
    return {unquote(key): None if value in ("", _NULL) else unquote(value) for key, is_pair, value in named if is_pair}
