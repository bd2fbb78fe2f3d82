"""Past each limit comes a clear refusal, in a process whose memory and processor time are capped."""

import io
import json
import re
import struct
import subprocess
import sys
import zipfile

import pyarrow as pa
import pytest
from isal import igzip, isal_zlib

from featmill.shards.tfrecord import frame_header
from tests.building import ROOT, write
from tests.reading import capped
from tests.reading.tables import avro_bytes, parquet_bytes, workbook

MIB = 1 << 20


def expanding(head, repeated, mebibytes):
    """A small gzip file that holds a great deal."""
    return igzip.compress(head) + igzip.compress(repeated * (MIB // len(repeated))) * mebibytes


def avro_with_a_huge_block():
    import fastavro

    header = avro_bytes([], {"a": "string"}, codec="deflate")
    packer, sink = isal_zlib.compressobj(1, wbits=-15), io.BytesIO()
    data = (packer.compress(bytes(MIB)) + packer.flush(isal_zlib.Z_FULL_FLUSH)) * 8000
    for number in (1, len(data)):
        fastavro.schemaless_writer(sink, "long", number)
    return header + sink.getvalue() + data + header[-16:]


def workbook_that_claims_huge_strings():
    sink = io.BytesIO(workbook(data=[["a"], ["x"]]))
    with zipfile.ZipFile(sink, "a") as archive:
        archive.writestr("xl/sharedStrings2.xml", "<sst/>")
    content = bytearray(sink.getvalue())
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, 3 << 30)
    return bytes(content)


def oversized():
    feature = "features: {a: {type: int}}\n"
    aliases = "".join(f"x{n + 1}: &x{n + 1} [{', '.join([f'*x{n}'] * 9)}]\n" for n in range(12))
    brackets = "[\n " * 5000 + "]" * 5000  # On one line, the YAML scanner takes seconds over them.
    return {
        "line.csv.gz": (expanding(b"a,b\n1,", b"x", 8000), "line 2: the record is over 64 MiB"),
        "quote.csv.gz": (expanding(b'a,b\n1,"', b"some text\n" * 8, 8000), "over 64 MiB.*stray quote"),
        "wide.csv": (b"a" + b",x" * 2_000_000 + b"\n", "2,000,001 columns, and the most is 100,000"),
        "line.jsonl.gz": (expanding(b'{"a": "', b"x", 8000), "over 64 MiB"),
        "item.json.gz": (expanding(b'[{"a": "', b"x", 8000), "over 64 MiB"),
        "deep.jsonl": (b'{"a": ' + b"[" * MIB + b"]" * MIB + b"}\n", "nested more than 100 deep"),
        "wide.jsonl": (json.dumps(dict.fromkeys(range(100_001), 0)), "the most is 100,000"),
        "long.tfrecord": (frame_header(1 << 40), "over 64 MiB"),
        "block.avro": (avro_with_a_huge_block(), "block of over 512 MiB"),
        "strings.xlsx": (workbook_that_claims_huge_strings(), "over 512 MiB of text"),
        "long.yaml": (feature + "#" * 3_000_000, "too long for a spec"),
        "aliases.yaml": (f"{feature}x0: &x0 [1]\n{aliases}", "at most 500,000 values"),
        "range.yaml": ("features: {'I{1..999999999}': {type: int}}", "at most 100,000 names"),
        "nested.yaml": (f"{feature}seed: {brackets}", "nested|not valid YAML"),
        "deep.yaml": (f"features: {{a: {{type: int, compute: '{'(b + ' * 5000}b{')' * 5000}'}}}}", "compute"),
    }


def test_each_limit(tmp_path):
    cases = oversized()
    paths = [write(tmp_path / name, content) for name, (content, _) in cases.items()]
    child = subprocess.run([sys.executable, "-m", capped.__name__, *paths], capture_output=True, text=True, cwd=ROOT)
    assert child.returncode == 0, child.stdout + child.stderr
    for (name, (_, expected)), line in zip(cases.items(), child.stdout.splitlines(), strict=True):
        assert name in line and len(line) < 1000
        assert re.search(expected, line), line


@pytest.mark.parametrize("mebibytes", [64, pytest.param(2200, marks=pytest.mark.slow)])
def test_batches_are_bounded_in_bytes_however_much_text_a_column_has(tmp_path, mebibytes):
    rows = mebibytes * 64
    repeated = pa.table({"a": pa.DictionaryArray.from_arrays([0] * rows, ["x" * (16 << 10)])})
    contents = {
        "wanted.csv.gz": expanding(b"a\n", b"x" * ((16 << 10) - 1) + b"\n", mebibytes),
        "unwanted.csv.gz": expanding(b"a,b\n", b"1," + b"x" * ((16 << 10) - 3) + b"\n", mebibytes),
        "t.parquet": parquet_bytes(repeated, store_schema=False),
    }
    for name, content in contents.items():
        batches = capped.batches(write(tmp_path / name, content), 4 * MIB)
        counts, sizes = zip(*((len(batch), batch.cells.nbytes + batch.places.nbytes) for batch in batches), strict=True)
        assert sum(counts) == rows and max(sizes) < 20 * MIB, name
