"""TFRecords that featmill didn't write: their files, and the feature spec to parse them by."""

import glob
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf

from featmill.errors import DataError, SpecError, show
from featmill.loading.options import TensorReading
from featmill.loading.selection import LOOK_UP_THREADS, Mixing
from featmill.loading.tensor_records import RecordFiles, file_records, tensorflow_opens
from featmill.shards.tfrecord import frame_header
from featmill.storage.files import FILES
from featmill.storage.paths import absolute, is_url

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
        raise DataError(f"TensorFlow has no file system for {pattern!r}. Copy the files, or mount their store.")
    if is_url(pattern):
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
    with tf.io.gfile.GFile(path, "rb") as file:
        start = file.read(12)
    if not start or start == frame_header(int.from_bytes(start[:8], "little")):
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

    def read(path: Any, compression: Any, number: Any) -> Any:
        records = file_records(path, compression)
        return records.shard(workers, (index + number) % workers) if by_record else records

    return RecordFiles((paths, compressions, tf.range(len(paths), dtype=tf.int64)), read, Mixing.of(options))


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
