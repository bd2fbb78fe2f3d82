"""What a stage adds to the data set."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from featmill.spec.warnings import Topic
from featmill.staging.stager import StagedFile


@dataclass(frozen=True)
class Addition:
    """Files by their paths in the data set, and sections that are merged into the manifest at every depth.

    The `warnings` are of the kind `topic`, and about `feature` if there is one.
    """

    files: Mapping[str, StagedFile] = field(default_factory=dict)
    manifest: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    topic: Topic = "other"
    feature: str | None = None
