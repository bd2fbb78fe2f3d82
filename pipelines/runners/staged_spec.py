"""Keeps the spec out of a remote job's graph, where every step would carry a copy of it."""

import json
from dataclasses import dataclass, fields
from typing import Self

from featmill.plan.plan import Plan
from featmill.spec.model import Spec
from featmill.transforms.job import FILES, Job


@dataclass(frozen=True)
class RemoteJob(Job):
    """A job whose workers read its spec from a staged file."""

    spec_path: str = ""

    @classmethod
    def staged(cls, job: Job, *, dry_run: bool = False) -> Self:
        path = f"{job.staging}/spec/{'0' * 32}" if dry_run else job.stage("spec", [job.spec_json.encode()])
        _ = job.plan  # This process then remembers it, and needs no file.
        same = {field.name: getattr(job, field.name) for field in fields(job)}
        return cls(**same | {"spec_json": "", "spec_path": path})

    @property
    def plan(self) -> Plan:
        return self.remembered("plan", lambda: Plan.of(Spec.load(json.loads(FILES.read(self.spec_path)))))
