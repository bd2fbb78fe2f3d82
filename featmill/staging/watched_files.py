"""Notes the files that cells name, such as images under `read:`, so that a change to one fails the build."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from typing import BinaryIO

from featmill.staging.job import Job
from featmill.storage.base import FileInfo, Files
from featmill.storage.changes import require_unchanged
from featmill.storage.files import FILES, Storage

_STAGE = "watched"


class _Watching(Storage):
    def __init__(self, output: str) -> None:
        super().__init__(output)
        self.opened: dict[str, FileInfo] = {}

    def open(self, path: str) -> BinaryIO:
        if path not in self.opened and (info := self.info(path)):
            self.opened.setdefault(path, info)
        return super().open(path)


@contextmanager
def watching(job: Job) -> Iterator[Files]:
    """Gives a file system that notes each file as it is first opened, for `require_watched_unchanged`."""
    files = _Watching(job.output)
    try:
        yield files
    except Exception:
        require_unchanged(files.opened.values())
        raise
    if files.opened:
        # The lists don't go through Beam, so each gets its place only once it is whole.
        staged = job.stager.write("unfinished", [json.dumps(list(map(astuple, files.opened.values()))).encode()])
        FILES.rename([(staged, f"{job.staging}/{_STAGE}-{os.path.basename(staged)}")])


def require_watched_unchanged(job: Job) -> None:
    for name, _ in FILES.sizes(job.staging, f"{_STAGE}-"):
        require_unchanged(FileInfo(*facts) for facts in json.loads(FILES.read(f"{job.staging}/{name}")))
