"""Whether workers on other machines can do this build: do they see its paths, and run this featmill?"""

import os
from dataclasses import dataclass
from typing import Any

import apache_beam as beam

from featmill.dataset.manifest import MANIFEST
from featmill.errors import SpecError
from featmill.globs import Glob
from featmill.pipelines.runners.package import code_digest
from featmill.pipelines.runners.staged_spec import RemoteJob
from featmill.spec.model import Spec
from featmill.spec.options import is_url
from featmill.transforms.job import FILES

_MOST_FOLDERS_CHECKED = 100
_CURE_ON_CLUSTER = "Put it on an object store (s3:// or gs://), or on a disk that every worker mounts at that path."


def local_inputs(spec: Spec) -> list[str]:
    """The local files and folders that the spec reads. A glob stands for the folder that holds its matches."""
    named: list[tuple[str, bool]] = []
    Spec.model_validate(spec.to_dict(), context={"paths": named})
    paths = (_fixed_part(Glob(path)) if is_glob else path for path, is_glob in named if not is_url(path))
    return list(dict.fromkeys(paths))


def _fixed_part(glob: Glob) -> str:
    return glob.start if glob.is_plain else glob.folder


def refuse_local_paths(spec: Spec, output: str, workers: str, store: str) -> None:
    for path in local_inputs(spec)[:1]:
        cure = f"Copy it to {store}, and name it there in the spec or with --input."
        raise SpecError(f"{path} is on this machine, where {workers} can't see it. {cure}")
    if not is_url(output):
        raise SpecError(f"The output {output} is on this machine, where {workers} can't see it. Use -o {store}.")


@dataclass(frozen=True)
class _Expected:
    digest: str
    inputs: list[str]
    output: str
    marker: str | None
    build_id: str


class CheckWorkers(beam.PTransform):
    """Gives the one element that starts the work, if the worker that takes it sees what this machine sees."""

    def __init__(self, job: RemoteJob) -> None:
        super().__init__()
        by_folder = {os.path.dirname(path): path for path in local_inputs(job.plan.spec)}
        inputs = list(filter(os.path.exists, list(by_folder.values())[:_MOST_FOLDERS_CHECKED]))
        # A worker that has the folder but not a file just staged in it has a disk of its own there.
        marker = None if is_url(job.output) else job.spec_path
        self._expected = _Expected(code_digest(), inputs, job.output, marker, job.id)

    def expand(self, start: Any) -> beam.PCollection[bytes]:
        return start | beam.Impulse() | "Check" >> beam.Map(_check, self._expected)


def _check(element: bytes, expected: _Expected) -> bytes:
    if code_digest() != expected.digest:
        cure = "Install there the wheel that `featmill runner package DIR` makes here."
        raise SpecError(f"The workers have another version of featmill than this machine has. {cure}")
    for path in expected.inputs:
        if not os.path.exists(path):
            raise SpecError(f"The workers can't see {path}. {_CURE_ON_CLUSTER}")
    if expected.marker and not os.path.exists(expected.marker) and not _is_published(expected):
        raise SpecError(f"The workers can't see the output folder {expected.output}. {_CURE_ON_CLUSTER}")
    return element


def _is_published(expected: _Expected) -> bool:
    """A runner may start a job again after its last step has cleared the staged files."""
    manifest = f"{expected.output}/{MANIFEST}"
    return os.path.exists(manifest) and expected.build_id.encode() in FILES.read(manifest)
