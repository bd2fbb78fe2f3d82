"""A hash of what a spec makes of a value, which stays the same from one day's build to the next."""

import hashlib
import json
from typing import Any

from featmill.spec.model import Spec

# These choose rows, or say what to do with them. A section that is missing here costs only a closer look.
_OF_ROWS = {"params", "filter", "dedup", "split", "sample", "rejects", "gate", "warnings", "output", "fitted", "seed"}
_OF_FILES = {"files", "partitions", "version"}


def definitions_digest(spec: Spec) -> str:
    """Returns a hash that two specs share only if their features are defined alike."""
    sections = {name: section for name, section in spec.to_dict().items() if name not in _OF_ROWS}
    joins = sections["input"].get("join", [])
    sections["input"] = _without_files(sections["input"]) | {"join": list(map(_without_files, joins))}
    sections["windows"] = {name: _without_files(window) for name, window in sections["windows"].items()}
    return hashlib.sha256(json.dumps(sections).encode()).hexdigest()


def _without_files(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in _OF_FILES}
