"""Cuts a raw batch whose rows will grow: a path into its file, and a small JPEG into its pixels."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from featmill.columns.rows import Column
from featmill.plan.feature import PlannedFeature
from featmill.readers.base import RawBatch
from featmill.readers.batch_cuts import cut_batch
from featmill.storage.base import Files
from featmill.values.arrays import leaf_rows
from featmill.values.contents import BadValueError, content_size, in_threads, read_content
from featmill.values.images import decoded_bytes
from featmill.values.kinds import Kind
from featmill.values.media import items_of


def bounded_by_media(
    columns: Sequence[Column], features: Sequence[PlannedFeature], batch: RawBatch, files: Files, limit: int
) -> Iterator[RawBatch]:
    """The batch in parts that each hold about `limit` bytes once their files are read and their images stored."""
    sizes = np.zeros(len(batch))
    for column in columns:
        if column.folder is not None:
            sizes += _row_sizes(batch, column, files, None)
    for feature in features:
        if feature.kind.type == "image" and (stored := feature.kinds({})[-1]).type == "image" and feature.steps:
            sizes += sum(_row_sizes(batch, one, files, stored) for one in feature.columns() if one.kind.type == "image")
    return (part for _, part in cut_batch(batch, sizes, limit))


def _row_sizes(batch: RawBatch, column: Column, files: Files, stored: Kind | None) -> np.ndarray:
    """For each row, the bytes of the column's files; or, given how its images are stored, of their pixels."""
    places, items = items_of(batch.cells[column.name], column.kind, column.folder, batch.conventions)
    height, width, channels = stored.item_shape if stored and stored.item_shape else (None, None, None)

    def size(index: int) -> int:
        item = items[index].as_py() if column.folder or not items.type.num_fields else None
        if item is None:
            return 0
        if column.folder is None:
            return decoded_bytes(item)
        if stored is None:
            return content_size(files, column.folder, item)
        return decoded_bytes(read_content(files, column.folder, item))

    if height and width:
        sizes = [math.prod([height, width, channels or 4])] * len(items)
    else:
        sizes = [0 if isinstance(one, BadValueError) else one for one in in_threads(size, range(len(items)))]
    return np.bincount(leaf_rows(places.values), np.array(sizes, float), len(batch))
