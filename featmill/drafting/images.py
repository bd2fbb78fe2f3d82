"""Drafts a feature for a column of images."""

from collections import Counter
from typing import Any

import pyarrow as pa

from featmill.drafting.samples import spread
from featmill.errors import counted
from featmill.values.contents import BadValueError
from featmill.values.images import MediaOptions

_MOST_DECODED = 500
_LONGEST_SIDE = 224
_JPEG = b"\xff\xd8\xff"


def _shapes(looked_at: list[bytes], options: MediaOptions) -> Counter[tuple[int, ...]]:
    """How many images have each shape; nothing if most of these are no images."""
    from featmill.values.images import checked_image

    shapes: Counter[tuple[int, ...]] = Counter()
    for content in looked_at:
        try:
            shapes[checked_image(content, "uint8", options)[1]] += 1
        except BadValueError:
            continue
    return shapes if shapes.total() > len(looked_at) / 2 else Counter()


def _some(contents: pa.Array) -> list[bytes]:
    return list(contents.take(spread(range(len(contents)), _MOST_DECODED)).to_pylist())


def _common_size(shapes: Counter[tuple[int, ...]]) -> dict[str, int] | None:
    """What to resize to, if the images differ in size."""
    side = min(_LONGEST_SIDE, max(max(shape[:2]) for shape in shapes))
    return {"height": side, "width": side} if len({shape[:2] for shape in shapes}) > 1 else None


def mask_feature(contents: pa.Array) -> tuple[dict[str, Any], str] | None:
    """A feature that keeps the class of each pixel, and its note; None if most of these are no images."""
    if not (shapes := _shapes(_some(contents), MediaOptions(palette_ids=True))):
        return None
    feature: dict[str, Any] = {"type": "image", "palette": "ids"}
    if size := _common_size(shapes):
        return feature | {"steps": [{"resize": size | {"method": "nearest"}}]}, "a mask, resized with no new values"
    return feature | {"shape": list(shapes.most_common(1)[0][0])}, "a mask"


def image_feature(contents: pa.Array) -> tuple[dict[str, Any], str] | None:
    """A feature that gives the images one shape, and its note; None if most of these are no images."""
    looked_at = _some(contents)
    if not (shapes := _shapes(looked_at, MediaOptions())):
        return None
    if len(shapes) == 1:
        return {"type": "image", "shape": list(next(iter(shapes)))}, "stored as they are"
    steps: list[Any] = []
    if len({shape[2] for shape in shapes}) > 1:
        steps.append({"channels": 3})
    if size := _common_size(shapes):
        steps.append({"resize": size})
    has_alpha = {shape[2] for shape in shapes} in ({2}, {4})
    if sum(content.startswith(_JPEG) for content in looked_at) > len(looked_at) / 2 and not has_alpha:
        steps.append({"store": "jpeg"})
    return {"type": "image", "steps": steps}, f"{counted(len(shapes), 'shape')}, made the same"
