"""A look inside a few images and tensors."""

import pyarrow as pa

from featmill.statistics.sampling import Drawn, SplitRows
from featmill.values.kinds import Kind

THUMBNAILS = 6


def previews(column: pa.Array, blobs: pa.Array, kind: Kind, split: SplitRows) -> tuple[dict[str, Drawn], Drawn | None]:
    return {}, None
