"""What a build may do to its output folder."""

import contextlib
import os
import shutil

from apache_beam.io.filesystems import FileSystems

from featmill.dataset.manifest import MANIFEST, Manifest, listed_files, manifest_bytes, parse_manifest
from featmill.errors import DataError, SpecError
from featmill.spec.options import is_url
from featmill.transforms.files import explained
from featmill.transforms.job import FILES, STAGING_PREFIX, Job, StagedFile


def _names(output: str) -> set[str]:
    return {file.name for file in FILES.below(output) if not file.name.startswith(STAGING_PREFIX)}


def earlier_files(output: str, overwrite: bool) -> set[str]:
    """The files of the data set that this build will replace. Raises `SpecError` if it may not."""
    if not is_url(output) and os.path.isfile(output):
        raise SpecError(f"The output {output} is a file. Give a folder that is new or empty.")
    names = _names(output)
    if not names:
        return set()
    not_ours = f"{output} holds files that are not a featmill data set, such as {min(names)}"
    if MANIFEST not in names:
        raise SpecError(f"{not_ours}. Give a folder that is new or empty; --overwrite replaces only a data set.")
    try:
        manifest = parse_manifest(FILES.read(f"{output}/{MANIFEST}"), output)
    except DataError as error:
        raise SpecError(f"{error} Give a folder that is new or empty.") from None
    if not overwrite:
        raise SpecError(f"{output} already holds a data set. Pass --overwrite to replace it, or give another folder.")
    return names & listed_files(manifest).keys()


def swap_in(job: Job, files: dict[str, StagedFile], manifest: Manifest) -> None:
    """Replaces the earlier data set, if there is one. The manifest goes first and comes last."""
    output = job.output
    earlier = earlier_files(output, job.overwrite)
    for name in sorted(files.keys() & _names(output) - earlier):
        raise DataError(f"{output}/{name} is in the way, and is not part of the earlier data set. Move it.")
    staged_manifest = job.stage("dataset", [manifest_bytes(manifest)])
    with explained("publish to", output):
        if earlier:
            FileSystems.delete([f"{output}/{name}" for name in [MANIFEST, *earlier]])
        _tidy_folders(output, {os.path.dirname(name) for name in earlier}, {os.path.dirname(name) for name in files})
        FileSystems.rename([file.path for file in files.values()], [f"{output}/{name}" for name in files])
        FileSystems.rename([staged_manifest], [f"{output}/{MANIFEST}"])


def _tidy_folders(output: str, old: set[str], new: set[str]) -> None:
    if is_url(output):
        return
    for folder in sorted(old - new - {""}, reverse=True):
        with contextlib.suppress(OSError):  # The user has put something there.
            os.rmdir(f"{output}/{folder}")
    for folder in new:
        os.makedirs(f"{output}/{folder}", exist_ok=True)


def clear_staging(job: Job) -> None:
    if not is_url(job.staging):
        shutil.rmtree(job.staging, ignore_errors=True)
    elif FILES.below(job.staging):
        with explained("remove", job.staging):
            FileSystems.delete([f"{job.staging}/"])
