"""A look inside a few images and tensors. Opening them all would cost as much as the rest of the build."""

import io
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from featmill.statistics.sampling import Drawn, SplitRows
from featmill.values.arrays import leaf_rows, leaves
from featmill.values.hashing import item_tickets
from featmill.values.images import to_pillow
from featmill.values.kinds import Kind
from featmill.values.tensor_bytes import parse_tensor

if TYPE_CHECKING:
    from PIL.Image import Image

THUMBNAILS = 6
# Of each split. More rows are drawn for thumbnails than are shown, since the number drawn varies.
_ROWS_FOR_THUMBNAILS = 12
_ROWS_OPENED = 500
_ELEMENTS_OF_EACH = 100
_THUMBNAIL_PIXELS = 80
_GREATEST_MASK_ID = 63


def previews(column: pa.Array, kind: Kind, split: SplitRows) -> tuple[dict[str, Drawn], Drawn | None]:
    """The `width` and `height` of images, or some `elements` of tensors; and thumbnails of images, as PNG."""
    if kind.type == "tensor":
        return {"elements": _elements(*_firsts(column, split, _ROWS_OPENED))}, None
    if kind.type != "image":
        return {}, None
    images, tickets = _firsts(column, split, _ROWS_OPENED)
    sizes = np.array([to_pillow(image, kind).size for image in images], np.int64).reshape(-1, 2)
    measured = {"width": Drawn(pa.array(sizes[:, 0]), tickets), "height": Drawn(pa.array(sizes[:, 1]), tickets)}
    images, tickets = _firsts(column, split, _ROWS_FOR_THUMBNAILS)
    shown = np.argsort(tickets)[:THUMBNAILS]
    thumbnails = pa.array([_thumbnail(to_pillow(images[at], kind)) for at in shown], pa.binary())
    return measured, Drawn(thumbnails, tickets[shown])


def _firsts(column: pa.Array, split: SplitRows, expected: int) -> tuple[list[bytes], np.ndarray]:
    """The first blob of each drawn row that has one, and that row's ticket."""
    drawn = split.drawn(expected)
    values = column.take(split.rows[drawn])
    blobs = leaves(values)
    present = np.flatnonzero(blobs.is_valid())
    rows, firsts = np.unique(leaf_rows(values)[present], return_index=True)
    return blobs.take(present[firsts]).to_pylist(), split.tickets[drawn[rows]]


def _elements(tensors: list[bytes], tickets: np.ndarray) -> Drawn:
    """Small tensors give all their finite elements; large ones, some at random places."""
    found = [np.zeros(0)]
    for index, tensor in enumerate(tensors):
        flat = parse_tensor(tensor).ravel()
        if len(flat) > _ELEMENTS_OF_EACH:
            draws = item_tickets(tickets[index : index + 1], np.array([_ELEMENTS_OF_EACH]), "elements")
            flat = flat[draws % np.uint64(len(flat))]
        found.append(flat[np.isfinite(flat)].astype(np.float64) + 0.0)  # Adding 0 turns -0.0 into 0.0.
    lengths = np.array([len(one) for one in found[1:]], np.int64)
    return Drawn(pa.array(np.concatenate(found)), item_tickets(tickets, lengths, "statistics"))


def _thumbnail(image: "Image") -> bytes:
    from PIL import Image

    size = _THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS
    if image.mode == "L" or image.mode.startswith("I"):
        image.thumbnail(size, Image.Resampling.NEAREST)
        pixels = np.asarray(image)
        # A mask's small ids would all look black, and so would most images of 16 bits.
        if pixels.max() <= _GREATEST_MASK_ID or image.mode != "L":
            image = Image.fromarray((pixels * (255 / max(int(pixels.max()), 1))).astype(np.uint8))
    else:
        image.draft("RGB", size)
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        image.thumbnail(size)
    file = io.BytesIO()
    image.save(file, "PNG", icc_profile=None)
    return file.getvalue()
