"""The form in which both loaders give a feature of each `Kind`."""

from typing import Any

import numpy as np

from featmill.loading.options import Reading
from featmill.shards.entries import BYTES_LIST, FLOAT_LIST, INT64_LIST, list_field
from featmill.values.kinds import Kind, Shape

_STORED_TYPES = {BYTES_LIST: object, FLOAT_LIST: np.float32, INT64_LIST: np.int64}


def stored_type(kind: Kind) -> Any:
    return _STORED_TYPES[list_field(kind)]


def is_decoded(kind: Kind, options: Reading) -> bool:
    return options.decode and kind.type in ("image", "tensor")


def lacks_only_channels(shape: Shape) -> bool:
    """Such images, as `resize` leaves them, are batched densely: no model takes a ragged batch of channels."""
    return len(shape) == 3 and shape[-1] is None and None not in shape[:-1]


def loaded_shape(kind: Kind, options: Reading) -> Shape:
    """The shape of one example's stored values. What may be absent is a list that may be empty, unless it is padded."""
    is_filled = options.lists == "padded" and not is_decoded(kind, options)
    if not kind.optional or (is_filled and None not in kind.shape):
        return kind.shape
    return (None, *kind.shape[1:])
