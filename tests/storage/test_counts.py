"""Bytes and connections, counted between featmill and the server."""

import functools
import gzip
import io
import json
import re
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from featmill import Spec
from featmill.plan.preflight import preflight
from featmill.readers.base import align_cuts
from featmill.readers.listing.units import WorkUnit
from featmill.storage import object_store
from featmill.storage.files import FILES
from featmill.storage.object_store import CONNECTIONS
from tests.building import AS_GIVEN, build, write
from tests.reading.tables import (
    avro_bytes,
    csv_text,
    example,
    json_lines,
    parquet_bytes,
    tfrecord_bytes,
    workbook,
)
from tests.storage.buckets import slow_on_s3

pytestmark = pytest.mark.services
MOST = 1.3
ROWS = 1500
TEXTS = {"id": {"type": "int"}, "text": {"type": "string"}}
ARRAY = {"array": {"type": "float", "shape": [1000]}}


@functools.cache
def rows():
    """12 MB."""
    random = np.random.default_rng(0)
    return [{"id": id, "text": random.bytes(4000).hex()} for id in range(ROWS)]


def written(write):
    write(sink := io.BytesIO())
    return sink.getvalue()


def zipped(sink):
    with zipfile.ZipFile(sink, "w") as archive:
        archive.writestr("a.csv", content_of("a.csv"))


def tfrecord():
    with tempfile.TemporaryDirectory() as folder:
        return tfrecord_bytes(Path(folder), map(example, rows()))


FORMATS = {
    "a.csv": lambda: csv_text(rows()).encode(),
    "a.csv.gz": lambda: gzip.compress(content_of("a.csv"), 0),
    "a.zip": lambda: written(zipped),
    "a.jsonl": lambda: json_lines(rows()).encode(),
    "a.json": lambda: json.dumps(rows()).encode(),
    "a.txt": lambda: "".join(f"{row['text']}\n" for row in rows()).encode(),
    "a.parquet": lambda: parquet_bytes(rows(), row_group_size=100),
    "one group.parquet": lambda: parquet_bytes(rows()),
    "a.avro": lambda: avro_bytes(rows(), {"id": "long", "text": "string"}),
    "a.tfrecord": tfrecord,
    "a.npy": lambda: written(lambda sink: np.save(sink, np.ones((ROWS, 1000)))),
    "a.npz": lambda: written(lambda sink: np.savez(sink, array=np.ones((ROWS, 1000)))),
    "a.xlsx": lambda: workbook(sheet=[["id", "text"], *([row["id"], row["text"][:500]] for row in rows())]),
}


def features_of(name):
    return ARRAY if ".np" in name else {"text": TEXTS["text"]} if name.endswith(".txt") else TEXTS


@functools.cache
def content_of(name):
    return FORMATS[name]()


def bytes_read(proxy, prefix=""):
    return sum(one.bytes_down for one in proxy.requests if one.kind == "read" and one.key.startswith(prefix))


def checked(path, features):
    """Returns the reader and the file, after the look at its first rows with which every build starts."""
    plan, (file,) = preflight(Spec.load({"input": {"files": path}, "features": features}), FILES)
    return plan.reader("train", FILES), file


def rows_in(reader, piece):
    return sum(map(len, reader.batches(WorkUnit((piece.file,), piece), 1 << 20)))


def read_on_separate_workers(proxy, path, features, piece_bytes):
    """Returns the rows of each piece. The proxy counts from the cut on, and no step finds anything in memory."""

    def on_a_new_worker(step, *arguments):
        object_store._session.cache_clear()
        return step(*arguments)

    reader, file = checked(path, features)
    pieces = reader.reader(file).cut(reader.whole(file), piece_bytes)
    proxy.reset()
    pieces = align_cuts((piece, on_a_new_worker(reader.reader(file).find_boundaries, piece)) for piece in pieces)
    return [on_a_new_worker(rows_in, reader, piece) for piece in pieces]


@pytest.mark.parametrize("name", FORMATS)
@slow_on_s3
def test_a_whole_input_is_read_once(bucket, proxy, name):
    bucket.put(f"counted/{name}", content := content_of(name))
    reader, file = checked(f"{bucket.root}/counted/{name}", features_of(name))
    assert sum(map(len, reader.batches(WorkUnit((file,)), 1 << 20))) == ROWS
    assert len(content) * 0.99 <= bytes_read(proxy) <= len(content) * MOST


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.txt", "a.parquet", "a.avro", "a.npy"])
@slow_on_s3
def test_an_input_in_pieces(bucket, proxy, name):
    """To cut a CSV file takes a pass, since a quote anywhere decides where records start."""
    bucket.put(f"counted/{name}", content := content_of(name))
    rows = read_on_separate_workers(proxy, f"{bucket.root}/counted/{name}", features_of(name), 3 << 20)
    assert (sum(rows), len(rows)) == (ROWS, 4)
    assert len(content) * 0.99 <= bytes_read(proxy) <= len(content) * (2 if name == "a.csv" else 1) * MOST


@pytest.mark.parametrize("wanted", [range(16), [0, 1, 2], [3, 9]])
def test_only_the_wanted_columns_of_a_parquet_file_are_read(bucket, proxy, wanted):
    table = pa.table({f"c{column}": np.random.default_rng(column).random(100_000) for column in range(16)})
    bucket.put("counted/wide.parquet", content := parquet_bytes(table, row_group_size=25_000))
    features = {f"c{column}": {"type": "float"} for column in wanted}
    assert read_on_separate_workers(proxy, f"{bucket.root}/counted/wide.parquet", features, 4 << 20) == [50_000] * 2
    groups = map(pq.read_metadata(io.BytesIO(content)).row_group, range(4))
    needed = sum(group.column(column).total_compressed_size for group in groups for column in wanted)
    assert needed <= bytes_read(proxy) <= needed * MOST


@pytest.mark.slow
@pytest.mark.parametrize("group_rows", [100_000, 1_000_000])
def test_a_build_of_a_large_parquet_file(bucket, proxy, tmp_path, group_rows):
    """About 140 MB, which is more than the first look at it or a process keeps."""
    table = pa.table({f"c{column}": np.random.default_rng(column).random(1_000_000) for column in range(16)})
    bucket.put("counted/large.parquet", content := parquet_bytes(table, row_group_size=group_rows))
    features = {name: {"type": "float"} for name in table.column_names}
    spec = {"input": {"files": f"{bucket.root}/counted/large.parquet"}, "features": features}
    assert sum(build(spec, tmp_path).splits.values()) == len(table)
    print(f"{bytes_read(proxy):,} bytes read of {len(content):,}")
    assert len(content) * 0.99 <= bytes_read(proxy) <= len(content) * MOST


@pytest.mark.parametrize("is_named_in_table", [False, True])
@slow_on_s3
def test_photos_are_read_once(bucket, proxy, tmp_path, is_named_in_table):
    folder, names = f"{bucket.root}/counted/photos", [f"{number}.png" for number in range(12)]
    pixels = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    content = written(lambda sink: Image.fromarray(pixels).save(sink, "png"))
    for name in names:
        bucket.put(f"counted/photos/{name}", content)
    spec = {"input": {"files": folder}, "features": {"content": {"type": "image"}}}
    if is_named_in_table:
        table = write(tmp_path / "a.csv", "\n".join(["name", *names]))
        spec = {"input": {"files": table}, "features": {"name": {"type": "image", "read": folder}}}
    assert build(spec | AS_GIVEN, tmp_path / "out").splits == {"train": len(names)}
    assert 1 <= bytes_read(proxy) / (len(names) * len(content)) <= MOST


def test_a_range_of_a_staged_file_is_one_request_for_those_bytes(bucket, proxy):
    bucket.put("counted/a.csv", content := content_of("a.csv"))
    assert FILES.read(f"{bucket.root}/counted/a.csv", 5_000_000, 100) == content[5_000_000:][:100]
    assert [request.bytes_down for request in proxy.requests] == [100]


def test_a_build_of_many_files(bucket, proxy):
    for number in range(60):
        bucket.put(f"counted/many/{number}.csv", csv_text(rows()[number * 5 :][:5]).encode())
    spec = {"input": {"files": f"{bucket.root}/counted/many"}, "features": TEXTS, "output": {"shards": 4}}
    data = build(spec, f"{bucket.root}/counted/out", workers=2, unit_bytes=1 << 20, bucket_bytes=200_000)

    assert sum(data.splits.values()) == 300
    assert 1 <= bytes_read(proxy, "counted/many/") / sum(map(len, bucket.below("counted/many").values())) <= MOST
    written, read = Counter(), Counter()
    for request in proxy.requests:
        if stage := re.search(r"/\.featmill-\w{16}/(\w+)/", request.key):
            written[stage[1]] += request.bytes_up
            read[stage[1]] += request.bytes_down * (request.kind == "read")
    assert min(written["rows"], written["runs"]) > 2_000_000
    assert {stage: read[stage] for stage in read if read[stage] > written[stage] * MOST} == {}
    assert proxy.connections <= CONNECTIONS < len(proxy.requests) / 20
