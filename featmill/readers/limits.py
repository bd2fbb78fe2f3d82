"""What a reader takes at most. Each limit is well above real use, and keeps a worker's memory bounded."""

from featmill.errors import BadData

MAX_RECORD_BYTES = 64 << 20
MAX_COLUMNS = 100_000
MAX_JSON_DEPTH = 100
# What must be in memory whole once it is decompressed: an Avro block, a workbook's strings, a joined table.
MAX_EXPANDED_BYTES = 512 << 20


def mebibytes(size: int) -> str:
    return f"{size >> 20:,} MiB"


def record_too_large(place: str, advice: str = "") -> BadData:
    return BadData(f"{place}: the record is over {mebibytes(MAX_RECORD_BYTES)}, the most that one may have. {advice}")


def require_few_columns(count: int, path: str) -> None:
    if count > MAX_COLUMNS:
        raise BadData(f"{path} has {count:,} columns, and the most is {MAX_COLUMNS:,}. Store vectors as lists.")
