"""Cuts a large delimited file between records, without anyone reading it from the start.

Whether a cut lies inside quotes depends on all that comes before it. So each piece is scanned under both assumptions,
and `align_cuts` then chains the answers from the first piece, which is known to start outside.
"""

from typing import BinaryIO

from featmill.readers.base import Boundaries, Boundary, Piece
from featmill.readers.csv.records import Dialect, Scan
from featmill.readers.limits import MAX_RECORD_BYTES, record_too_large
from featmill.storage.base import Files
from featmill.storage.streams import CHUNK_BYTES


def find_boundaries(files: Files, piece: Piece, dialect: Dialect) -> Boundaries:
    """Returns the boundary of the lines that start in the piece, if they begin outside quotes and if inside."""
    stop = piece.stop or piece.file.size
    with files.open(piece.file.path) as file:
        position = piece.start
        if position == piece.layout.data_start:
            file.seek(position)
        else:
            file.seek(position - 1)
            position += len(_rest_of_line(file, piece)) - 1
        found = {False: Boundary(position if position < stop else None, False), True: Boundary(None, True)}
        while dialect.quote and position < stop and (text := file.read(min(CHUNK_BYTES, stop - position))):
            if not text.endswith(b"\n"):
                text += _rest_of_line(file, piece)
            states = {boundary.ends_in_quotes for boundary in found.values()}
            scans = {in_quotes: Scan(text, dialect, in_quotes) for in_quotes in states}
            found = {
                start: _continued(boundary, scans[boundary.ends_in_quotes], position)
                for start, boundary in found.items()
            }
            position += len(text)
    return found


def _rest_of_line(file: BinaryIO, piece: Piece) -> bytes:
    line = file.readline(MAX_RECORD_BYTES + 1)
    if len(line) > MAX_RECORD_BYTES:
        raise record_too_large(f"{piece.file.path}, before byte {file.tell():,}")
    return line


def _continued(boundary: Boundary, scan: Scan, position: int) -> Boundary:
    first = boundary.first_record
    if first is None and len(scan.quoting.edges) and len(scan.offsets) > 1:
        first = position + int(scan.offsets[1])
    return Boundary(first, scan.quoting.ends_inside)
