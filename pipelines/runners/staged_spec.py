"""Keeps the spec out of a remote job's graph, where every step would carry a copy of it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Self

from featmill.errors import FeatmillError, SpecError
from featmill.plan.plan import Plan
from featmill.spec.model import Spec
from featmill.spec.options import is_url
from featmill.transforms.job import FILES, Job
from featmill.transforms.swap import published

SHARE_IT = "Put it on an object store (s3:// or gs://), or on a disk that every worker mounts at that path."


@dataclass(frozen=True)
class RemoteJob(Job):
    """A job whose workers read its spec from a staged file."""

    spec_path: str = ""

    @classmethod
    def like(cls, job: Job, spec_path: str) -> Self:
        _ = job.plan  # This process then remembers it, and needs no file.
        same = {field.name: getattr(job, field.name) for field in fields(job)}
        return replace(cls(**same), spec_json="", spec_path=spec_path)

    @property
    def plan(self) -> Plan:
        return self.remembered("plan", self._read_plan)

    def _read_plan(self) -> Plan:
        if not is_url(self.spec_path) and not os.path.exists(self.spec_path):
            raise SpecError(f"The workers can't see the output folder {self.output}. {SHARE_IT}")
        return Plan.of(Spec.load(json.loads(FILES.read(self.spec_path))))


@contextmanager
def remotely(job: Job) -> Iterator[RemoteJob]:
    """Surrounds a remote run. One that loses a worker just after publishing may fail, yet has done its work."""
    try:
        yield RemoteJob.like(job, job.stage("spec", [job.spec_json.encode()]))
    except FeatmillError:
        if not has_published(job):
            raise


def has_published(job: Job) -> bool:
    return (published(job.output) or {}).get("build_id") == job.id
