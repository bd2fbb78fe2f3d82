"""Cuts a large delimited file between records, without anyone reading it from the start.

Whether a cut lies inside quotes depends on all that comes before it. So each piece is probed under both assumptions,
and the answers are then chained from the first piece, which is known to start outside.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

from featmill.files import Files
from featmill.readers.base import Piece
from featmill.readers.csv_records import Dialect, Scan
from featmill.readers.streams import CHUNK_BYTES

MAX_RECORD_BYTES = 64 << 20


@dataclass(frozen=True)
class Passage:
    """Where the first record of a piece's lines starts, if one does, and whether those lines end inside quotes."""

    first_record: int | None
    ends_inside: bool


def even_pieces(whole: Piece, piece_bytes: int) -> list[Piece]:
    length = whole.file.size - whole.start
    count = max(1, -(-length // piece_bytes))
    cuts = [whole.start + length * index // count for index in range(count + 1)]
    return [replace(whole, start=start, stop=stop) for start, stop in pairwise(cuts)]


def probe(files: Files, piece: Piece, dialect: Dialect) -> dict[bool, Passage]:
    """For the lines that start in the piece: their passage if they begin outside quotes, and if inside."""
    stop = piece.stop or piece.file.size
    with files.open(piece.file.path) as file:
        is_first = piece.start == piece.layout.data_start
        file.seek(piece.start if is_first else piece.start - 1)
        position = piece.start if is_first else piece.start - 1 + len(file.readline())
        passages = {False: Passage(position if position < stop else None, False), True: Passage(None, True)}
        while dialect.quote and position < stop and (text := file.read(min(CHUNK_BYTES, stop - position))):
            text += b"" if text.endswith(b"\n") else file.readline()
            scans = {inside: Scan(text, dialect, inside) for inside in {one.ends_inside for one in passages.values()}}
            passages = {
                start: _continued(passage, scans[passage.ends_inside], position) for start, passage in passages.items()
            }
            position += len(text)
    return passages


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
    cuts = sorted(starts)
    return [replace(first_piece, start=start, stop=stop) for start, stop in zip(cuts, [*cuts[1:], None], strict=True)]
