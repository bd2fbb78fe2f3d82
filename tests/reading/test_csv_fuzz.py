"""The record cutter against Python's `csv`. FEATMILL_FUZZ_CASES makes the run longer."""

import csv
import io
import os
import random
from itertools import pairwise

from featmill.errors import DataError
from featmill.readers import text_file
from featmill.readers.base import InputFile
from featmill.readers.csv.records import Dialect, Scan
from featmill.readers.input_reader import InputReader
from featmill.readers.listing.units import WorkUnit
from featmill.spec.inputs import ReaderOptions
from featmill.values.kinds import Kind
from tests.reading.tables import pieces_of

CASES = int(os.environ.get("FEATMILL_FUZZ_CASES", "80"))
SOUP = ['"', '"', '""', ",", ",", "\n", "\r\n", "\r", "a", "é", " ", "5"]


class InMemory:
    def __init__(self, content):
        self.content = content

    def open(self, path):
        return io.BytesIO(self.content)


def by_python(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def by_featmill(text, names, piece_bytes):
    """Each row's cells, or None for a broken row."""
    content = text.encode()
    options = ReaderOptions(delimiter=",", trim=False, multiline=True)
    reader = InputReader(InMemory(content), options, dict.fromkeys(names, (Kind("string"),)))
    file, rows = InputFile("t.csv", "t.csv", len(content), 0, "train", 0), []
    for piece in pieces_of(reader, file, piece_bytes):
        for batch in reader.batches(WorkUnit((file,), piece), 1 << 20):
            for cells, broken in zip(batch.cells.to_pylist(), batch.places["broken"].to_pylist(), strict=True):
                rows.append(None if broken else [cell or "" for cell in cells.values()])
    return rows


def has_content(row):
    return any(cell.strip(" ") for cell in row)


def test_any_text_is_cut_where_python_cuts_it():
    for seed in range(30 * CASES):
        chance = random.Random(seed)
        text = "".join(chance.choices(SOUP, k=chance.randrange(40))) + "\n"
        scan, expected = Scan(text.encode(), Dialect(",", trim=False)), by_python(text)
        records = [by_python(scan.text[start:stop].decode()) for start, stop in pairwise(scan.offsets)]
        assert records == [[row] for row in expected[: len(expected) - scan.quoting.ends_inside]], seed
        assert scan.cell_counts.tolist() == [max(1, len(row)) for (row,) in records], seed


def test_what_python_writes_is_read_back_wherever_the_cuts_fall(monkeypatch):
    chunks = text_file.TextFile.chunks
    for seed in range(CASES):
        chance = random.Random(seed)
        size = chance.choice([5, 17, 1000])
        monkeypatch.setattr(
            text_file.TextFile,
            "chunks",
            lambda self, start, stop=None, *_, size=0, _size=size: chunks(self, start, stop, _size),
        )
        names = list("xyz"[: chance.randint(1, 3)])
        rows = [["".join(chance.choices(SOUP, k=chance.randrange(6))) for _ in names] for _ in range(12)]
        rows, text = list(filter(has_content, rows)), io.StringIO()
        csv.writer(text, quoting=chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])).writerows([names, *rows])
        assert by_featmill(text.getvalue(), names, chance.choice([None, 20, 50])) == rows, seed


def test_damaged_text_gives_pythons_cells_or_rejects_or_a_refusal():
    compared = 0
    for seed in range(CASES):
        chance = random.Random(seed)
        lines = [
            "a" + "".join(chance.choices(SOUP, k=chance.randrange(3))) + ",b" + chance.choice(SOUP) + "c"
            for _ in range(6)
        ]
        text = "x,y\n" + "\n".join(lines) + "\n"
        try:
            rows = by_featmill(text, ["x", "y"], chance.choice([None, 15]))
        except DataError as error:
            assert "quote" in str(error), seed
            continue
        expected = list(filter(has_content, by_python(text)[1:]))
        assert len(rows) == len(expected), seed
        assert all(row is None or row == other for row, other in zip(rows, expected, strict=True)), seed
        compared += sum(row is not None for row in rows)
    assert compared > CASES
