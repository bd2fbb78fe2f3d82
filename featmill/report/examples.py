"""A few rejected rows for each reason."""

import io
import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, BinaryIO

from featmill.manifest.contents import Manifest

_EXAMPLES = 3
# A reason that first occurs later is shown with the one example that the manifest has.
_LINES_SEARCHED = 2000
_FILES_SEARCHED = 100


def reject_examples(
    manifest: Manifest, open_file: Callable[[str], BinaryIO]
) -> dict[tuple[str | None, str], list[dict[str, Any]]]:
    """By feature and reason, the first rejects of the input."""

    def lines() -> Iterator[str]:
        for name in [name for name in manifest["files"] if name.startswith("rejects/")][:_FILES_SEARCHED]:
            with io.TextIOWrapper(open_file(name), encoding="utf-8") as file:
                yield from file

    examples: dict[tuple[str | None, str], list[dict[str, Any]]] = {}
    for reject in map(json.loads, islice(lines(), _LINES_SEARCHED)):
        alike = examples.setdefault((reject["feature"], reject["reason"]), [])
        if len(alike) < _EXAMPLES:
            alike.append(reject)
    return examples
