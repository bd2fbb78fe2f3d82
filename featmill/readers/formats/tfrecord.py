"""TFRecord files of `tf.train.Example` or `SequenceExample`. An Example is a SequenceExample with only a context."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import BadData, show
from featmill.readers.base import Block, InputFile, Layout, Piece, Reader, table_of
from featmill.readers.limits import MAX_RECORD_BYTES
from featmill.readers.nested import Fields
from featmill.shards.tfrecord import HEADER_BYTES, parse_records, starts_with_frame
from featmill.storage.streams import CHUNK_BYTES, read_chunks, refuse_other_format, split_suffixes
from featmill.values.arrays import is_list, list_lengths, make_lists, null_where, offsets_of, rows_with
from featmill.values.convert import Conventions
from featmill.values.floats import as_python
from featmill.values.kinds import Kind
from featmill.values.loose import loose_column

_SEQUENCES = "##SEQUENCE##"
_HEAD_BYTES = 256 << 10
_NOT_AN_EXAMPLE = "not an Example or a SequenceExample"


class _Details(NamedTuple):
    features: dict[str, str]  # The file's name for each wanted column.
    lists: dict[str, bool]  # For each feature, whether any of the first records has several values in it.


class TfRecordReader(Reader[_Details]):
    suffixes = (".tfrecord", ".tfrecords", ".tfrec")

    def inspect(self, file: InputFile) -> Layout[_Details]:
        records = next(self._records(file, _HEAD_BYTES), [])
        decoded = _decoded_in_runs(records)
        if records and all(columns is None for _, columns in decoded):
            raise BadData(f"{file.path} holds records, but the first is {_NOT_AN_EXAMPLE}. Only those can be read.")
        lists: dict[str, bool] = {}
        for name, values in (found for _, columns in decoded for found in (columns or {}).items()):
            innermost = _innermost(values)
            lists[name] = lists.get(name, False) or (is_list(innermost) and list_lengths(innermost).max(initial=0) > 1)
        paths = Fields((name,) for name in sorted(lists)).find(self.wanted, file.path, required=False)
        features = {name: paths.get(name, (name,))[0] for name in self.wanted}
        unseen = tuple(name for name in self.wanted if name not in paths)
        details = _Details(features, lists)
        conventions = Conventions(tuple(self.options.missing))
        return Layout(tuple(sorted(lists)), conventions, {"format": "tfrecord"}, details, unseen=unseen)

    def read(self, piece: Piece[_Details]) -> Iterator[Block]:
        for records in self._records(piece.file, CHUNK_BYTES):
            blocks = [self._block(piece.layout, *run) for run in _decoded_in_runs(records)]
            if len(blocks) == 1:
                yield blocks[0]
                continue
            cells = {
                name: loose_column([value for block in blocks for value in as_python(block.cells[name])])
                for name in self.wanted
            }
            yield Block(table_of(cells, len(records)), broken=pa.concat_arrays([block.broken for block in blocks]))

    def _block(self, layout: Layout[_Details], rows: int, columns: dict[str, pa.Array] | None) -> Block:
        features, lists = layout.details
        broken = pa.repeat(pa.scalar(_NOT_AN_EXAMPLE if columns is None else None, pa.string()), rows)
        cells = {}
        for name, kinds in self.wanted.items():
            values = (columns or {}).get(features[name], pa.nulls(rows))
            cells[name], misfits = _shaped(values, kinds, lists.get(features[name], True))
            if misfits.any():
                reason = f"{show(name)} has a number of values that doesn't fit {kinds[0] or 'one value'} (see `shape`)"
                broken = pc.coalesce(broken, null_where(pa.repeat(reason, rows), ~misfits))
        return Block(table_of(cells, rows), broken=broken)

    def _records(self, file: InputFile, size: int) -> Iterator[list[bytes]]:
        """Yields the records of about `size` bytes of the file at a time."""
        if not file.size:
            return
        compression = split_suffixes(file.path)[1]
        with self.files.open(file.path) as stream:
            head = stream.read(HEADER_BYTES)
        if head.startswith(b"\x1f\x8b\x08") and not starts_with_frame(head):
            compression = ".gz"  # TensorFlow's writer compresses whatever the name.
        chunks = read_chunks(self.files, file.path, size=size, compression=compression)
        first = next(chunks, b"")
        if len(first) >= HEADER_BYTES and not starts_with_frame(first):
            refuse_other_format(first, file.path, "a TFRecord file")
            raise BadData(f"{file.path} is not a TFRecord file, plain or gzipped. Rename it, or set `input.format`.")
        for records in parse_records(chain([first], chunks), file.path, MAX_RECORD_BYTES):
            yield records.to_numpy(zero_copy_only=False).tolist()


def _decoded_in_runs(records: list[bytes]) -> list[tuple[int, dict[str, pa.Array] | None]]:
    """The length and the features of each run of records that agree in their types. None for a broken one."""
    from tfx_bsl.coders.sequence_example_coder import SequenceExamplesToRecordBatchDecoder

    try:
        batch = SequenceExamplesToRecordBatchDecoder(_SEQUENCES).DecodeBatch(records)
    except (RuntimeError, UnicodeDecodeError):
        half = len(records) // 2
        return _decoded_in_runs(records[:half]) + _decoded_in_runs(records[half:]) if half else [(1, None)]
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    if (sequences := columns.pop(_SEQUENCES, None)) is not None:
        columns |= {field.name: values for field, values in zip(sequences.type, sequences.flatten(), strict=True)}
    return [(len(records), columns)]


def _innermost(values: pa.Array) -> pa.Array:
    """A feature's lists, or those of a sequence's steps."""
    return values.flatten() if is_list(values) and is_list(values.flatten()) else values


def _shaped(values: pa.Array, kinds: Sequence[Kind | None], has_lists: bool) -> tuple[pa.Array, np.ndarray]:
    """Flat lists as the spec's shape has them, and the rows that have too few or too many values for that."""
    flat, no_misfits = _innermost(values), np.zeros(len(values), bool)
    if not is_list(flat):
        return values, no_misfits
    kind = max(kinds, key=lambda kind: len(kind.shape) if kind else -1)
    if kind is None or (kind.type == "tensor" and not pa.types.is_large_binary(flat.type.value_type)):
        sizes: tuple[int | None, ...] = (None,) if has_lists or kind else ()
    else:
        sizes = kind.shape[flat is not values :]
    if len(sizes) == 1 or None in sizes[1:]:
        return values, no_misfits
    lengths = list_lengths(flat)
    if sizes:
        inner = [size or 1 for size in sizes[1:]]
        misfits = lengths % math.prod(inner) != 0
        flat = null_where(flat, misfits)
        shaped = flat.flatten()
        for size in reversed(inner):
            shaped = make_lists(shaped, np.full(len(shaped) // size, size))
        shaped = make_lists(shaped, list_lengths(flat) // math.prod(inner), flat)
    else:
        misfits = lengths > 1
        shaped = flat.flatten().take(pa.array(offsets_of(lengths)[:-1], mask=lengths != 1))
    if not is_list(values.flatten()):
        return shaped, misfits
    steps = list_lengths(values)
    return make_lists(shaped, steps, values), rows_with(make_lists(pa.nulls(len(flat)), steps), misfits)
