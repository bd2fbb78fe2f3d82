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


def image_feature(contents: pa.Array) -> tuple[dict[str, Any], str] | None:
    """None if most of these are no images. Images that differ are brought to one shape, so that they can be batched."""
    from featmill.values.images import checked_image

    looked_at = contents.take(spread(range(len(contents)), _MOST_DECODED)).to_pylist()
    shapes: Counter[tuple[int, ...]] = Counter()
    for content in looked_at:
        try:
            shapes[checked_image(content, "uint8", MediaOptions())[1]] += 1
        except BadValueError:
            continue
    if shapes.total() <= len(looked_at) / 2:
        return None
    if len(shapes) == 1:
        return {"type": "image", "shape": list(next(iter(shapes)))}, "stored as they are"
    steps: list[Any] = []
    if len({shape[2] for shape in shapes}) > 1:
        steps.append({"channels": 3})
    if len({shape[:2] for shape in shapes}) > 1:
        side = min(_LONGEST_SIDE, max(max(shape[:2]) for shape in shapes))
        steps.append({"resize": {"height": side, "width": side}})
    has_alpha = {shape[2] for shape in shapes} in ({2}, {4})
    if sum(content.startswith(_JPEG) for content in looked_at) > len(looked_at) / 2 and not has_alpha:
        steps.append({"store": "jpeg"})
    return {"type": "image", "steps": steps}, f"{counted(len(shapes), 'shape')}, made the same"
