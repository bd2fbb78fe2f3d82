"""Delimited text: every option, compression, bad rows and bad files."""

import bz2
import gzip
import io
import zipfile

import pyarrow as pa
import pytest

from featmill.errors import DataError, SpecError
from featmill.storage.streams import CHUNK_BYTES
from tests.building import write
from tests.reading.tables import read, read_text

AB = {"a": "int", "b": "string"}
ROWS = [(1, "x"), (2, "y")]
CLEAN = b"a,b\n1,x\n2,y\n"


def zipped(**members):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return sink.getvalue()


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": lambda data: zipped(**{"in/t.csv": data, "__MACOSX/in/._t.csv": b"junk"}),
}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("1,x\n2,y", {"columns": ["a", "b"]}),
        ("1;x;;\n2;y;;\n", {"columns": ["a", "b", "c{1..2}"]}),
        ("A,B\n1,x\n2,y\n", {"columns": ["a", "b"]}),
        ("a:b\n1:x\n2:y\n", {"delimiter": ":"}),
        ("a\tb\n1\tx\n2\ty\n", {"delimiter": "tab"}),
        ('  a \t b\n 1    "x"  \n\n2 y\r\n', {"delimiter": "whitespace"}),
        ("a,b\n'1','x'\n2, 'y' \n", {"quote": "'"}),
        ('// it"s\na,b\n// "open\n1,x\n2,y\n//', {"comment": "//"}),
        ('a,b\n"9,z\na,b\n1,x\n2,y\n', {"skip_rows": 2}),
        ("a,b\n1,x\n2,y\n".encode("utf-16"), {"encoding": "utf-16"}),
        ("\ufeffa,b\n1,x\n2,y\n".encode("utf-16-le"), {"encoding": "utf-16le"}),
        ("a,b\n1,x\n2,y\n\x1a", {}),
        ("a,b\n1,x\n2,y\n", {"format": "csv"}),
    ],
)
@pytest.mark.parametrize("piece_bytes", [None, 3])
def test_each_option_gives_the_clean_rows(tmp_path, content, options, piece_bytes):
    found = read_text(
        tmp_path, "t.data" if "format" in options else "t.csv", content, AB, piece_bytes=piece_bytes, **options
    )
    assert (found.rows, found.rejects) == (ROWS, [])


def test_quotes_as_plain_text_and_cells_not_trimmed(tmp_path):
    assert read_text(tmp_path, "t.tsv", 'a\tb\n1\t"x\n2\ty"\n', AB, quote=None).rows == [(1, '"x'), (2, 'y"')]
    assert read_text(tmp_path, "t.csv", 'a,b\n 1, x \n2," "\n', AB, trim=False).rows == [(1, " x "), (2, " ")]


def test_what_is_missing(tmp_path):
    found = read_text(tmp_path, "t.csv", 'a,b\nNA,NA\n"",x\n?,?\n-9.0,""\nnull,-9\n', AB, missing=["?", -9])
    assert found.rows == [(None, "NA"), (None, "x"), (None, None), (None, None), (None, None)]


def test_bytes_stay_bytes_and_other_encodings_are_read(tmp_path):
    assert read_text(tmp_path, "t.csv", b"a,b\n1,\xff\x00\x80\n", {"b": "bytes"}).rows == [(b"\xff\x00\x80",)]
    assert read_text(tmp_path, "t.csv", "a,b\n1,é€\n".encode("cp1252"), AB, encoding="cp1252").rows == [(1, "é€")]


@pytest.mark.parametrize(
    "content",
    [b"a,b\n1,x\n2,caf\xe9\n", b"a,b\n1,x\n2,caf\xe9,3\n3,\xe9\n", b"a,b,caf\xe9\n1,x,3\n", "a,b\n".encode("utf-16")],
)
def test_the_encoding_is_never_guessed(tmp_path, content):
    with pytest.raises(DataError, match=r"t\.csv.* is not utf-8 text.*input\.encoding"):
        read_text(tmp_path, "t.csv", content, AB)


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_whole_cut_and_misnamed(tmp_path, suffix):
    name, compress = f"t.CSV.{suffix}", COMPRESSORS[suffix]
    assert read_text(tmp_path, name, compress(CLEAN), AB, piece_bytes=3).rows == ROWS
    packed = compress(b"a,b\n" + b"".join(b"%d,x\n" % number for number in range(5000)))
    flipped = packed[:200] + bytes([packed[200] ^ 255]) + packed[201:]
    for content in (packed[: len(packed) // 2], packed[:-3], CLEAN, *[flipped] * (suffix != "zst")):
        with pytest.raises(DataError, match=rf"t\.CSV\.{suffix}"):
            read_text(tmp_path, name, content, AB)
    with pytest.raises(DataError, match=rf"plain\.csv is not delimited text.*\.{suffix}"):
        read_text(tmp_path, "plain.csv", packed, AB)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "zst"])
def test_compressed_parts_put_end_to_end(tmp_path, suffix):
    parts = map(COMPRESSORS[suffix], (CLEAN[:7], CLEAN[7:]))
    assert read_text(tmp_path, f"t.csv.{suffix}", b"".join(parts), AB).rows == ROWS


def test_a_zip_is_read_by_the_name_of_its_one_file(tmp_path):
    assert read_text(tmp_path, "t.zip", zipped(**{"t.jsonl": '{"a": 1, "b": "x"}'}), AB).rows == ROWS[:1]
    with pytest.raises(DataError, match=r"must hold one file.*'a\.csv', 'b\.csv'"):
        read_text(tmp_path, "t.zip", zipped(**{"a.csv": CLEAN, "b.csv": CLEAN}), AB)


def test_files_may_be_empty_or_order_their_columns_differently(tmp_path):
    for name, content in {"0.csv": "", "1.csv": "a,b\n", "2.csv": "a,b\n1,x", "3.csv": "c;B;A\n0;y;2\n"}.items():
        write(tmp_path / name, content)
    assert read(tmp_path, AB | {"_file": "string"}).rows == [(1, "x", "2.csv"), (2, "y", "3.csv")]
    write(tmp_path / "4.csv", "a,c\n1,2\n")
    assert read(tmp_path, AB).rows == [(1, "x"), (2, "y"), (1, None)]


@pytest.mark.parametrize("piece_bytes", [None, 5])
def test_bad_rows_are_rejects_with_their_places_and_their_neighbours_are_kept(tmp_path, piece_bytes):
    content = 'a,b\n1,x\n\n3,x,extra\n4\n,\n5,"q"z\nsix,x\na,b\n2,y\n'
    found = read_text(tmp_path, "t.csv", content, AB, piece_bytes=piece_bytes)
    assert found.rows == ROWS
    assert [(one["record"], one["raw"], one["reason"][:20]) for one in found.rejects] == [
        (2, "3,x,extra", "3 cells in a table o"),
        (3, "4", "1 cell in a table of"),
        (4, '5,"q"z', "text follows a closi"),
        (5, "six,x", "not an integer of at"),
        (6, "a,b", "repeats the header, "),
    ]


def test_a_quote_inside_a_cell_is_text(tmp_path):
    found = read_text(tmp_path, "t.csv", 'a,b\n1,5" disk\n2,y\n3,8" disk\n', AB, piece_bytes=4)
    assert found.rows == [(1, '5" disk'), (2, "y"), (3, '8" disk')]


@pytest.mark.parametrize("last", ['4,z"', '4,"z', '4,"z"', "4,z"])
@pytest.mark.parametrize("piece_bytes", [None, 4])
def test_stray_quotes_never_merge_rows_in_silence(tmp_path, last, piece_bytes):
    with pytest.raises(DataError, match=r"t\.csv, line 3: .*quote: null"):
        read_text(tmp_path, "t.csv", f'a,b\n1,x\n2,"y\n3,w\n{last}\n5,v\n', AB, piece_bytes=piece_bytes)


def test_multiline_accepts_a_cell_that_looks_like_rows(tmp_path):
    assert read_text(tmp_path, "t.csv", 'a,b\n1,"x\n2,y"\n', AB, multiline=True).rows == [(1, "x\n2,y")]


@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_a_quoted_crlf_at_a_blocks_edge_stays_whole(tmp_path, shift):
    filler = "f" * (CHUNK_BYTES - len('1,\r\n2,"p\r') + shift)
    found = read_text(tmp_path, "t.csv", f'a,b\r\n1,{filler}\r\n2,"p\r\nq"\r\n3,z\r\n', AB)
    assert found.rows[1:] == [(2, "p\r\nq"), (3, "z")]


def test_a_cell_of_many_lines_is_one_record_wherever_the_cuts_fall(tmp_path):
    path = write(tmp_path / "t.csv", 'a,b\n1,"first\n""\n\nlast, really"\n2,y\n3,"\n"\n')
    for piece_bytes in range(1, 20):
        found = read(path, AB, piece_bytes)
        assert found.rows == [(1, 'first\n"\n\nlast, really'), (2, "y"), (3, "\n")]
        assert found.pieces > 1 or piece_bytes > 5


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        ("a,bee\n1,x\n", SpecError, r"features\.b: .*t\.csv has no column 'b'"),
        ("a,b,b\n1,x,y\n", DataError, "columns 2 and 3 are both named 'b'"),
        ('{"a": 1, "b": "x"}\n', DataError, "not delimited text but JSON"),
        ("<!DOCTYPE html>\n<html>", DataError, "a web page"),
    ],
)
def test_files_that_are_not_the_table(tmp_path, content, error, message):
    with pytest.raises(error, match=message):
        read_text(tmp_path, "t.csv", content, AB)


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": "::"},
        {"quote": ",", "delimiter": ","},
        {"encoding": "hex"},
        {"columns": ["a", "a"]},
        {"time_format": "dd/mm"},
    ],
)
def test_impossible_options_are_refused(tmp_path, options):
    with pytest.raises(SpecError, match="input"):
        read_text(tmp_path, "t.csv", CLEAN, AB, **options)
