"""TFRecords that featmill didn't write: their files, and the feature spec to parse them by."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from featmill.errors import DataError, SpecError, show
from featmill.loading.options import TensorReading
from featmill.loading.selection import LOOK_UP_THREADS, Mixing
from featmill.loading.tensor_records import RecordFiles, file_records, tensorflow_opens
from featmill.shards.tfrecord import HEADER_BYTES, parse_records, starts_with_frame
from featmill.storage.files import FILES
from featmill.storage.paths import absolute, is_url
from featmill.storage.store import explained
from featmill.storage.streams import CHUNK_BYTES

Patterns = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def matching_files(patterns: Patterns) -> list[str]:
    """Each file once: in the order of the patterns, and within one by name."""
    if isinstance(patterns, str | os.PathLike):
        text = os.fspath(patterns)
        patterns = [text] if os.path.isfile(text) else [part.strip() for part in text.split(",") if part.strip()]
    if not patterns:
        raise SpecError("The list of patterns is empty.")
    return list(dict.fromkeys(path for pattern in patterns for path in _matches(os.fspath(pattern))))


def _matches(pattern: str) -> list[str]:
    if not tensorflow_opens(pattern):
        paths = [file.path for file in FILES.match(pattern)]
    elif is_url(pattern):
        paths = tf.io.gfile.glob(pattern)
    elif os.path.isfile(pattern):
        paths = [os.path.abspath(pattern)]
    else:
        paths = list(filter(os.path.isfile, glob.glob(absolute(pattern, ".", is_glob=True), recursive=True)))
    if not paths:
        advice = f" It is a folder: write {os.path.join(pattern, '*')!r}." if os.path.isdir(pattern) else ""
        raise DataError(f"No file matches {pattern!r}.{advice}")
    return sorted(paths)


def _compression(path: str) -> str:
    """Names can't tell: many a `.tfrecord` is compressed. A plain file starts with a length and its checksum."""
    with tf.io.gfile.GFile(path, "rb") if tensorflow_opens(path) else FILES.open(path) as file:
        start = file.read(HEADER_BYTES)
    if not start or starts_with_frame(start):
        return ""
    if start.startswith(b"\x1f\x8b"):
        return "GZIP"
    if start.startswith(b"\x78"):
        return "ZLIB"
    raise DataError(f"{path} is not a TFRecord file, plain or compressed. Narrow the pattern to leave it out.")


def foreign_files(patterns: Patterns, options: TensorReading) -> RecordFiles:
    """Workers take whole files if there are enough, and else every so-manyth record of each file."""
    paths, (index, workers) = matching_files(patterns), options.worker
    by_record = len(paths) < workers
    paths = paths if by_record else paths[index::workers]
    if options.compression is None:
        with ThreadPoolExecutor(LOOK_UP_THREADS) as pool:
            compressions = list(pool.map(_compression, paths))
    else:
        compressions = [options.compression] * len(paths)
    records_of = file_records if all(map(tensorflow_opens, paths)) else _records_through_python

    def read(path: Any, compression: Any, number: Any) -> Any:
        records = records_of(path, compression)
        return records.shard(workers, (index + number) % workers) if by_record else records

    return RecordFiles((paths, compressions, tf.range(len(paths), dtype=tf.int64)), read, Mixing.of(options))


def _records_through_python(path: tf.Tensor, compression: tf.Tensor) -> tf.data.Dataset:
    """`file_records` for a store that TensorFlow has no file system for."""

    def runs(path: bytes, compression: bytes) -> Iterator[np.ndarray]:
        with FILES.open(name := path.decode()) as file, explained("read", name):
            stream = pa.CompressedInputStream(file, "gzip") if compression else file  # It takes ZLIB as well.
            for records in parse_records(iter(partial(stream.read, CHUNK_BYTES), b""), name):
                yield records.to_numpy(zero_copy_only=False)

    signature = tf.TensorSpec([None], tf.string)
    return tf.data.Dataset.from_generator(runs, args=(path, compression), output_signature=signature).unbatch()


def feature_spec(schema: Any) -> dict[str, Any]:
    """From a feature spec, a TensorFlow Metadata `Schema`, or the path of one as text."""
    if isinstance(schema, Mapping):
        return dict(schema)
    from tensorflow_metadata.proto.v0 import schema_pb2
    from tfx_bsl.tfxio import tensor_representation_util as representations

    if isinstance(schema, str | os.PathLike):
        schema = _read_schema(os.fspath(schema))
    if not isinstance(schema, schema_pb2.Schema):
        raise SpecError(f"`schema` must be a feature spec, a Schema or the path of one, not {show(schema)}.")
    types = {feature.name: feature.type for feature in schema.feature}
    spec = {}
    for name, form in representations.InferTensorRepresentationsFromMixedSchema(schema).items():
        column = representations.GetSourceValueColumnFromTensorRepresentation(form).steps()[0]
        parsing = representations.CreateTfExampleParserConfig(form, types[column])
        is_list = isinstance(parsing, tf.io.VarLenFeature)
        spec[name] = tf.io.RaggedFeature(parsing.dtype, column, row_splits_dtype=tf.int64) if is_list else parsing
    return spec


def _read_schema(path: str) -> Any:
    from google.protobuf import text_format

    from featmill.shards.schema import parse_schema

    try:
        return parse_schema(FILES.read(path.removeprefix("file://")).decode())
    except (DataError, text_format.ParseError, UnicodeDecodeError) as error:
        raise SpecError(f"{path!r} can't be read as a schema in text form: {error}") from None
