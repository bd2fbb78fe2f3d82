"""TFRecord frames for records that differ from one template only in a few slots."""

import google_crc32c
import numpy as np

from featmill.shards.tfrecord import frame_header, masked

# Past this many, one call for each record is quicker than one look-up for each slot.
MOST_SLOTS = 512


def _crc_tables(length: int, slots: np.ndarray) -> np.ndarray:
    """For each slot, what each value of its byte does to the CRC of a record of this length."""
    as_last = np.array([google_crc32c.value(bytes([byte])) ^ google_crc32c.value(b"\0") for byte in range(256)])
    table = as_last = as_last.astype(np.uint32)
    tables, slot_at = np.empty((len(slots), 256), np.uint32), {int(place): slot for slot, place in enumerate(slots)}
    for place in reversed(range(length)):
        if place in slot_at:
            tables[slot_at[place]] = table
        table = as_last[table & 255] ^ table >> 8  # The same effect, with one more byte after it.
    return tables


class TemplateFrames:
    """A CRC is linear, so a column of them takes one table look-up for each slot: no call for each record, no GIL."""

    def __init__(self, template: np.ndarray, slots: np.ndarray) -> None:
        """`template` is zero at `slots`."""
        header = frame_header(len(template))
        self._frame = np.frombuffer(header + template.tobytes() + bytes(4), np.uint8)
        self._slots = slots + len(header)
        self._crc = google_crc32c.value(template.tobytes())
        self._tables = _crc_tables(len(template), slots)

    def framed(self, filling: np.ndarray) -> np.ndarray:
        """Takes a row of bytes for each record, one for each slot. Gives the bytes of their TFRecord file."""
        crcs = np.full(len(filling), self._crc, np.uint32)
        for table, column in zip(self._tables, filling.T, strict=True):
            crcs ^= table.take(column)
        frames = np.tile(self._frame, (len(filling), 1))
        frames[:, self._slots] = filling
        frames[:, -4:] = masked(crcs.astype(np.uint64)).astype("<u4").view(np.uint8).reshape(-1, 4)
        return frames.reshape(-1)
