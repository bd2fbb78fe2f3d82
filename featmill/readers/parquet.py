"""Parquet. A file is cut between row groups, and only the wanted columns are read."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from featmill.errors import DataError
from featmill.readers.base import Block, InputFile, Layout, Piece, Reader, pieces_from, table_of
from featmill.readers.nested import arrow_fields, arrow_leaves, column_at
from featmill.readers.streams import refuse_other_format
from featmill.startup import let_arrow_find_pandas
from featmill.values.convert import Conventions

_BLOCK_BYTES = 8 << 20
_MOST_ROWS_IN_BLOCK = 32_768
_ROWS_TO_WEIGH = 16


class ParquetReader(Reader):
    suffixes = (".parquet", ".parq", ".pq")

    def inspect(self, file: InputFile) -> Layout:
        conventions, settings = Conventions(tuple(self.options.missing)), {"format": "parquet"}
        if not file.size:
            return Layout((), conventions, settings)
        with self._opened(file) as parquet:
            fields = arrow_fields(parquet.schema_arrow)
        return Layout(fields.columns, conventions, settings, details=fields.find(self.wanted, file.path))

    def cut(self, whole: Piece, piece_bytes: int) -> list[Piece]:
        starts, size = [0], 0
        with self._opened(whole.file) as parquet:
            for group in range(parquet.num_row_groups):
                if size >= piece_bytes:
                    starts, size = [*starts, group], 0
                size += parquet.metadata.row_group(group).total_byte_size
        return pieces_from(whole, starts)

    def read(self, piece: Piece) -> Iterator[Block]:
        if not piece.layout.columns:
            return
        paths = {name: piece.layout.details[name] for name in self.wanted}
        with self._opened(piece.file) as parquet:
            let_arrow_find_pandas(pa.struct(parquet.schema_arrow))
            wanted = set(paths.values())
            in_maps = {path[:-1] for path in wanted}
            leaves = [
                index
                for index, (leaf, in_map) in enumerate(arrow_leaves(pa.struct(parquet.schema_arrow)))
                if any(leaf[: end + 1] in wanted for end in range(len(leaf))) or (in_map and leaf in in_maps)
            ]
            columns = [parquet.schema.column(index).path for index in leaves]
            groups = list(range(parquet.num_row_groups)[piece.start : piece.stop])
            rows = _rows_in_block(parquet, groups, leaves, columns)
            for batch in parquet.iter_batches(rows, groups, columns, use_threads=False) if rows else ():
                batch.validate(full=True)
                yield Block(table_of({name: column_at(batch, path) for name, path in paths.items()}, len(batch)))

    @contextmanager
    def _opened(self, file: InputFile) -> Iterator[pq.ParquetFile]:
        with self.files.open(file.path) as stream:
            if not (head := stream.read(64)).startswith(b"PAR"):
                refuse_other_format(head, file.path, "a Parquet file")
                raise DataError(f"{file.path} is not a Parquet file. Rename it, or set `input.format`.")
            try:
                # In nanoseconds, the old 96-bit times would wrap round outside the years 1677 to 2262.
                yield pq.ParquetFile(
                    stream,
                    buffer_size=1 << 20,
                    pre_buffer=False,
                    coerce_int96_timestamp_unit="ms",
                    page_checksum_verification=True,
                )
            except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
                detail = " ".join(str(error).split())[:200].rstrip(".")
                raise DataError(
                    f"{file.path} is cut short or damaged ({ascii(detail)[1:-1]}). Fetch it again."
                ) from None


def _rows_in_block(parquet: pq.ParquetFile, groups: list[int], leaves: list[int], columns: list[str]) -> int:
    """Stored sizes understate values that repeat, so a few rows are weighed as well. 0 if there are no rows."""
    filled = [group for group in map(parquet.metadata.row_group, groups) if group.num_rows]
    if not filled:
        return 0
    stored = max(sum(group.column(at).total_uncompressed_size for at in leaves) / group.num_rows for group in filled)
    first = next(parquet.iter_batches(_ROWS_TO_WEIGH, groups, columns, use_threads=False))
    row_bytes = max(stored, first.nbytes / len(first), 1)
    return max(1, min(_MOST_ROWS_IN_BLOCK, int(_BLOCK_BYTES / row_bytes)))
