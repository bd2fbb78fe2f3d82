"""How many rows of a Parquet file to decode at a time. Its encodings can hide a great deal in a few bytes."""

from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from featmill.values.arrays import leaves

_BLOCK_BYTES = 8 << 20
# What a block may come to if each of its texts is the longest in its dictionary.
_WORST_BLOCK_BYTES = 128 << 20
_MOST_ROWS_IN_BLOCK = 32_768
_ROWS_TO_WEIGH = 16
_ROWS_TO_FIND_DICTIONARY = 256
_LEAST_VALUE_BYTES = 4


def rows_in_block(parquet: pq.ParquetFile, stream: BinaryIO, groups: list[int], columns: list[int]) -> int:
    """The rows of these row groups that decode to a block of bounded size, or 0 if there are none.

    `columns` number the leaves of the schema that are read, and `stream` is what `parquet` reads from.
    """
    filled = [group for group in groups if parquet.metadata.row_group(group).num_rows]
    if not filled:
        return 0
    paths = [parquet.schema.column(column).path for column in columns]
    first = next(parquet.iter_batches(_ROWS_TO_WEIGH, groups, paths, use_threads=False))
    stored = max(_stored_row_bytes(parquet.metadata.row_group(group), columns) for group in filled)
    rows = min(_MOST_ROWS_IN_BLOCK, _BLOCK_BYTES / max(stored, first.nbytes / len(first), 1))

    texts = [column for column in columns if parquet.schema.column(column).physical_type == "BYTE_ARRAY"]
    coded = pq.ParquetFile(
        stream,
        metadata=parquet.metadata,
        read_dictionary=[parquet.schema.column(column).path for column in texts],
        buffer_size=1 << 16,
        pre_buffer=False,
    )
    worst = max(_worst_row_bytes(coded, group, texts) for group in filled)
    return max(1, int(min(rows, _WORST_BLOCK_BYTES / max(worst, 1))))


def _stored_row_bytes(group: pq.RowGroupMetaData, columns: list[int]) -> float:
    """The mean size of a row. A long run of equal values is stored in a few bytes, so the values are counted too."""
    chunks = map(group.column, columns)
    sizes = (max(chunk.total_uncompressed_size, chunk.num_values * _LEAST_VALUE_BYTES) for chunk in chunks)
    return sum(sizes) / group.num_rows


def _worst_row_bytes(coded: pq.ParquetFile, group: int, columns: list[int]) -> float:
    """The size of a row whose texts are each the longest in their column's dictionary."""
    facts, size = coded.metadata.row_group(group), 0.0
    for chunk in map(facts.column, columns):
        if chunk.has_dictionary_page:
            size += _longest_entry(coded, group, chunk.path_in_schema) * chunk.num_values / facts.num_rows
    return size


def _longest_entry(coded: pq.ParquetFile, group: int, path: str) -> int:
    """The length of the longest text in a column's dictionary, all of which comes with the column's first value."""
    for batch in coded.iter_batches(_ROWS_TO_FIND_DICTIONARY, [group], [path], use_threads=False):
        values = leaves(batch.column(0))
        while isinstance(values, pa.StructArray):
            values = leaves(values.field(0))
        if not isinstance(values, pa.DictionaryArray):
            break
        if len(values.dictionary):
            return pc.max(pc.binary_length(values.dictionary)).as_py()
    return 0
