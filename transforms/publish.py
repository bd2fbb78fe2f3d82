"""Makes the staged files a data set, if every row is accounted for."""

from typing import Any

import apache_beam as beam

from featmill.dataset.manifest import FORMAT_VERSION, Manifest, listed_files, merged
from featmill.errors import DataError
from featmill.files import FileInfo
from featmill.transforms.additions import Addition
from featmill.transforms.gather import Gather
from featmill.transforms.input_changes import require_unchanged
from featmill.transforms.job import Job, StagedFile
from featmill.transforms.output_folder import clear_staging, swap_in

_FIRST_SECTIONS = ("format_version", "build_id", "rows", "splits", "warnings")
_SORTED_SECTIONS = ("fitted", "vocabularies")


class Publish(beam.PTransform):
    """Gives the manifest, once it is in place."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def expand(self, additions: beam.PCollection[Addition]) -> beam.PCollection[Manifest]:
        return additions | Gather() | "Swap in" >> beam.Map(_publish, self.job)


def _publish(additions: list[Addition], job: Job) -> Manifest:
    files = {name: file for addition in additions for name, file in addition.files.items()}
    manifest = make_manifest(job, additions, files)
    _require_every_row(manifest)
    if job.plan.spec.input.files:
        read = [*manifest["inputs"], *(one for one in manifest.get("joined", ()) if "modified" in one)]
        require_unchanged(FileInfo(one["path"], "", one["bytes"], one["modified"]) for one in read)
    manifest = swap_in(job, files, manifest)
    clear_staging(job)
    return manifest


def make_manifest(job: Job, additions: list[Addition], files: dict[str, StagedFile]) -> Manifest:
    """Its order doesn't depend on that in which the additions arrived."""
    sections: dict[str, Any] = merged(addition.manifest for addition in additions)
    sections |= {name: dict(sorted(sections.get(name, {}).items())) for name in _SORTED_SECTIONS}
    sections |= {
        "format_version": FORMAT_VERSION,
        "build_id": job.id,
        "warnings": sorted(warning for addition in additions for warning in addition.warnings),
        "files": {},
    }
    others = sorted(files.keys() - listed_files(sections).keys())
    sections["files"] = {name: {"bytes": files[name].size, "sha256": files[name].sha256} for name in others}
    return {name: sections[name] for name in (*_FIRST_SECTIONS, *sorted(sections))}


def _require_every_row(manifest: Manifest) -> None:
    rows, written = manifest["rows"], sum(split["rows"] for split in manifest["splits"].values())
    if rows["read"] != written + rows["rejected"] + rows["filtered"] or written != rows["accepted"]:
        raise DataError(f"Not every row is accounted for: {rows}, and {written:,} in the splits. Nothing is published.")
