"""How an input file was read, as the manifest records it under `settings`."""

from typing_extensions import TypedDict


class AlignedFile(TypedDict):
    path: str
    bytes: int


class FileSettings(TypedDict, total=False):
    """Each file has `format`, and those of the other keys that apply to it. Rows given from Python have no format."""

    format: str
    encoding: str
    delimiter: str
    skip_rows: int  # The lines above the header.
    sheet: str
    orientation: str  # Of a table that is one JSON object.
    codec: str
    version: int  # Of a Delta table.
    aligned: dict[str, AlignedFile]  # By column.
    decimal: str
    decimal_assumed: bool
    currency: dict[str, str]  # By column.
    time_format: str | dict[str, str]  # For all columns, or by column.
