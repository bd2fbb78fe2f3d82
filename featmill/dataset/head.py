"""The first records of a split, as values that JSON can hold."""

import base64
from collections.abc import Iterator
from typing import Any

import numpy as np

from featmill.dataset.dataset import named
from featmill.dataset.folder import Folder
from featmill.dataset.manifest import Manifest, kinds_of
from featmill.dataset.records import decode_examples, shaped, shard_records
from featmill.values.kinds import Kind


def first_records(folder: Folder, manifest: Manifest, split: str, count: int) -> Iterator[dict[str, Any]]:
    """A feature that a record lacks is None."""
    shards, kinds = named(manifest["splits"], split, "split")["shards"], kinds_of(manifest, split)
    for batch in (batch for shard in shards for batch in shard_records(folder, shard)):
        records = batch[:count]
        columns = decode_examples(records)
        values = {name: shaped(name, kind, columns, len(records)).to_pylist() for name, kind in kinds.items()}
        for row in range(len(records)):
            yield {name: _readable(values[name][row], kind) for name, kind in kinds.items()}
        count -= len(records)
        if not count:
            return


def _readable(value: Any, kind: Kind) -> Any:
    if isinstance(value, list):
        return [_readable(item, kind) for item in value]
    if isinstance(value, float):
        return float(str(np.float32(value)))  # The shortest digits that give this float32.
    if isinstance(value, bytes):
        return value.decode() if kind.type == "string" else {"base64": base64.b64encode(value).decode()}
    return value
