"""Cuts a large delimited file between records, without anyone reading it from the start.

Whether a cut lies inside quotes depends on all that comes before it. So each piece is probed under both assumptions,
and the answers are then chained from the first piece, which is known to start outside.
"""

from dataclasses import dataclass
from typing import BinaryIO

from featmill.readers.base import Piece, pieces_from
from featmill.readers.csv.records import Dialect, Scan
from featmill.readers.limits import MAX_RECORD_BYTES, record_too_large
from featmill.storage.base import Files
from featmill.storage.streams import CHUNK_BYTES


@dataclass(frozen=True)
class Passage:
    """Where the first record of a piece's lines starts, if one does, and whether those lines end inside quotes."""

    first_record: int | None
    ends_inside: bool


def probe(files: Files, piece: Piece, dialect: Dialect) -> dict[bool, Passage]:
    """For the lines that start in the piece: their passage if they begin outside quotes, and if inside."""
    stop = piece.stop or piece.file.size
    with files.open(piece.file.path) as file:
        is_first = piece.start == piece.layout.data_start
        file.seek(piece.start if is_first else piece.start - 1)
        position = piece.start if is_first else piece.start - 1 + len(_rest_of_line(file, piece))
        passages = {False: Passage(position if position < stop else None, False), True: Passage(None, True)}
        while dialect.quote and position < stop and (text := file.read(min(CHUNK_BYTES, stop - position))):
            text += b"" if text.endswith(b"\n") else _rest_of_line(file, piece)
            scans = {inside: Scan(text, dialect, inside) for inside in {one.ends_inside for one in passages.values()}}
            passages = {
                start: _continued(passage, scans[passage.ends_inside], position) for start, passage in passages.items()
            }
            position += len(text)
    return passages


def _rest_of_line(file: BinaryIO, piece: Piece) -> bytes:
    line = file.readline(MAX_RECORD_BYTES + 1)
    if len(line) > MAX_RECORD_BYTES:
        raise record_too_large(f"{piece.file.path}, before byte {file.tell():,}")
    return line


def _continued(passage: Passage, scan: Scan, position: int) -> Passage:
    first = passage.first_record
    if first is None and len(scan.quoting.edges) and len(scan.offsets) > 1:
        first = position + int(scan.offsets[1])
    return Passage(first, scan.quoting.ends_inside)


def mend(probed: list[tuple[Piece, dict[bool, Passage]]]) -> list[Piece]:
    first_piece = probed[0][0]
    starts, inside = {first_piece.start}, False
    for _, passages in probed:
        if (start := passages[inside].first_record) is not None:
            starts.add(start)
        inside = passages[inside].ends_inside
    return pieces_from(first_piece, starts)
