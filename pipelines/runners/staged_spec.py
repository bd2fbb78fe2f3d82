"""Keeps the spec out of a remote job's graph, where every step would carry a copy of it."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, Self

from featmill.errors import DataError, FeatmillError, SpecError
from featmill.publishing.swap import published
from featmill.staging.job import Job
from featmill.storage.files import FILES
from featmill.storage.paths import is_url

SHARE_IT = "Put it on an object store (s3:// or gs://), or on a disk that every worker mounts at that path."


@dataclass(frozen=True)
class RemoteJob(Job):
    """A job that is pickled without `spec_json`. A worker reads that from a staged file when it is first asked for.

    The spec holds the text of its plugins, so the file must have the hash that came with the job.
    """

    spec_path: str = ""
    spec_sha256: str = ""

    @classmethod
    def like(cls, job: Job, spec_path: str) -> Self:
        own = {field.name: getattr(job, field.name) for field in fields(Job)}
        return cls(**own, spec_path=spec_path, spec_sha256=hashlib.sha256(job.spec_json.encode()).hexdigest())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "spec_json"}

    def __getattr__(self, name: str) -> str:
        if name != "spec_json":
            raise AttributeError(name)
        return self.cache.get(name, self._read_spec)

    def _read_spec(self) -> str:
        if not is_url(self.spec_path) and not os.path.exists(self.spec_path):
            raise SpecError(f"The workers can't see the output folder {self.output}. {SHARE_IT}")
        content = FILES.read(self.spec_path)
        if hashlib.sha256(content).hexdigest() != self.spec_sha256:
            raise DataError(f"The staged spec {self.spec_path} was changed during the build. Build again.")
        return content.decode()


@contextmanager
def remotely(job: Job) -> Iterator[RemoteJob]:
    """Surrounds a remote run. One that loses a worker just after publishing may fail, yet has done its work."""
    try:
        yield RemoteJob.like(job, job.stager.write("spec", [job.spec_json.encode()]))
    except FeatmillError:
        if not has_published(job):
            raise


def has_published(job: Job) -> bool:
    return (published(job.output) or {}).get("build_id") == job.id
