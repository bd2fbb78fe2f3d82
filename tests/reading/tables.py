"""Reads files as a build would, but with no Beam job, and writes the same rows in every format."""

import csv
import io
import json
from dataclasses import dataclass, field
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq

from featmill import Spec
from featmill.drafting.samples import take_sample
from featmill.plan.absent_columns import check_after_reading
from featmill.plan.preflight import preflight
from featmill.plan.validation import validate
from featmill.readers.base import align_cuts
from featmill.readers.listing.units import WorkUnit
from featmill.storage.files import FILES
from tests.building import write


@dataclass
class Read:
    """The accepted rows' raw values by feature, each reject, each file's settings, and the number of pieces."""

    columns: dict = field(default_factory=dict)
    rejects: list = field(default_factory=list)
    settings: list = field(default_factory=list)
    pieces: int = 0
    footer: list = field(default_factory=list)
    warnings: list = field(default_factory=list)

    @property
    def rows(self):
        return list(zip(*self.columns.values(), strict=True))

    @property
    def reasons(self):
        return {reject["record"]: reject["reason"] for reject in self.rejects}


def feature(declared):
    """`"int"` stands for an optional int, and `("int", 2)` for an optional list of two."""
    if isinstance(declared, dict):
        return declared
    type, *shape = declared if isinstance(declared, tuple) else (declared,)
    return {"type": type, "shape": shape, "optional": True}


def pieces_of(reader, file, piece_bytes):
    whole, its_reader = reader.whole(file), reader.reader(file)
    pieces = its_reader.cut(whole, piece_bytes) if piece_bytes else [whole]
    return align_cuts((piece, its_reader.find_boundaries(piece)) for piece in pieces) if len(pieces) > 1 else pieces


def all_columns(path):
    """A small file's cells as `featmill init` samples them, with no spec to say what columns to look for."""
    ((_, batch),) = take_sample({"files": str(path)}, FILES, 1 << 20).batches
    return batch.cells


def read(files, features, piece_bytes=None, sections=None, **options):
    features = {name: feature(declared) for name, declared in features.items()}
    spec = Spec.load({"input": {"files": str(files), **options}, "features": features, **(sections or {})})
    plan, input_files = preflight(Spec.load(spec.to_dict()), FILES)
    reader, found = plan.reader("train", FILES), Read({one.name: [] for one in plan.features})
    tallies = []
    for file in input_files:
        before = 0
        pieces = pieces_of(reader, file, piece_bytes)
        found.settings.append(pieces[0].layout.settings)
        found.pieces += len(pieces)
        for piece in pieces:
            rows = 0
            batches = reader.batches(WorkUnit((file,), piece), 1 << 20)
            for batch, _ in (one for raw in batches for one in plan.rounds.apply_first(raw, "train", FILES)):
                validated = validate(plan, "train", batch, FILES)
                for one in plan.features:
                    found.columns[one.name] += validated.accepted.arrays[one.columns()[0].key].to_pylist()
                found.rejects += [row | {"record": row["record"] + before} for row in validated.rejects.to_pylist()]
                rows += len(batch)
                tallies += batch.tallies
            before += rows
    found.footer = [row for tally in tallies for row in tally.footer]
    found.warnings = check_after_reading(plan, tallies, FILES)
    return found


def read_text(folder, name, content, features, **options):
    return read(write(folder / name, content), features, **options)


def _cell(value):
    return json.dumps(value) if isinstance(value, list) else value


def csv_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([list(rows[0]), *(map(_cell, row.values()) for row in rows)])
    return text.getvalue()


def json_lines(rows):
    return "".join(json.dumps(row, default=str) + "\n" for row in rows)


def parquet_bytes(rows, **options):
    sink = io.BytesIO()
    pq.write_table(rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows), sink, **options)
    return sink.getvalue()


def avro_bytes(rows, types, **options):
    import fastavro

    sink = io.BytesIO()
    fields = [{"name": name, "type": type} for name, type in types.items()]
    fastavro.writer(sink, {"type": "record", "name": "row", "fields": fields}, rows, **options)
    return sink.getvalue()


def workbook(**sheets):
    import openpyxl

    book, sink = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(list(map(_cell, row)))
    book.save(sink)
    return sink.getvalue()


def _fill(feature, values):
    for value in values if isinstance(values, list) else [values]:
        if isinstance(value, str | bytes | datetime):
            feature.bytes_list.value.append(value if isinstance(value, bytes) else str(value).encode())
        elif value is not None:
            (feature.float_list if isinstance(value, float) else feature.int64_list).value.append(value + 0)
    if values == []:
        feature.bytes_list.SetInParent()


def example(row, **sequences):
    """Serialized by TensorFlow's own classes. None gives a Feature of no kind."""
    from tensorflow.core.example.example_pb2 import Example, SequenceExample

    record = SequenceExample() if sequences else Example()
    for name, values in row.items():
        _fill((record.context if sequences else record.features).feature[name], values)
    for name, steps in sequences.items():
        for values in steps:
            _fill(record.feature_lists.feature_list[name].feature.add(), values)
    return record.SerializeToString()


def tfrecord_bytes(folder, records, compression=""):
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(folder / ".written"), compression) as writer:
        for record in records:
            writer.write(record)
    return (folder / ".written").read_bytes()
