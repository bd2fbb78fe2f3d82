"""What a build may do to its output folder."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from featmill.errors import DataError, JobLeftRunning, SpecError
from featmill.manifest.contents import MANIFEST, Manifest, listed_files, manifest_bytes
from featmill.publishing.failed_build import FAILED
from featmill.publishing.folder_locks import build_lock, swap_lock
from featmill.publishing.swap import Swap, parents, published, settle
from featmill.spec.outputs import path_clash
from featmill.staging.job import Job
from featmill.staging.stager import StagedFile
from featmill.storage.files import FILES
from featmill.storage.paths import is_url
from featmill.storage.store import STAGING_NAME, STAGING_PREFIX, GoAhead


def earlier_files(output: str, overwrite: bool) -> set[str]:
    """The files of the data set that a build would replace. Raises `SpecError` if it may not. Writes nothing."""
    if not is_url(output) and (not output or (os.path.lexists(output) and not os.path.isdir(output))):
        raise SpecError(f"The output {output or '/'} can't be a data set's folder. Give one that is new or empty.")
    swap = Swap.begun(output)
    try:
        manifest = published(output)
    except DataError as error:
        raise SpecError(f"{error} Give a folder that is new or empty.") from None
    if manifest or (swap and swap.going):
        if not overwrite:
            advice = "Pass --overwrite to replace it, or give another folder."
            raise SpecError(f"{output} already holds a data set. {advice}")
        return set(listed_files(manifest)) if manifest else set()
    for name, _ in FILES.sizes(output):
        if not name.startswith(".") and not (swap and name in swap.coming):
            not_ours = f"{output} holds files that are not a featmill data set, such as {name}"
            raise SpecError(f"{not_ours}. Give a folder that is new or empty; --overwrite replaces only a data set.")
    return set()


@contextlib.contextmanager
def claimed(job: Job) -> Iterator[None]:
    """Surrounds a job: locks a local folder, clears up after builds that died, and in the end after this one."""
    output = job.output
    folders = [] if is_url(output) else [Path(output), *Path(output).parents]
    made = [folder for folder in folders if not os.path.exists(folder)]
    try:
        with build_lock(output):
            if not is_url(output):  # On a store, what looks like leftovers may be a build at work.
                with swap_lock(output) as require_lock:
                    settle(output, require_lock)
                    _clear(output, _others_staging(job))
                _require_no_rival(job, published(output))
            try:
                yield
            except JobLeftRunning:
                raise
            except BaseException:
                job.switch.stop()
                clear_staging(job)
                raise
            job.cache.clear()  # On a network disk, a file that is still mapped can't be removed.
            clear_staging(job)
    finally:
        job.cache.clear()
        for folder in made:
            with contextlib.suppress(OSError):
                os.rmdir(folder)


def publish(job: Job, files: dict[str, StagedFile], manifest: Manifest, check: Callable[[], None]) -> Manifest:
    """Swaps the files in if `check` passes, and removes the staging. Returns the manifest that is in place.

    Nothing that fails is an error once the job's manifest is there, by this attempt or by another.
    """
    try:
        check()
        manifest = swap_in(job, files, manifest)
    except DataError:
        found = None
        with contextlib.suppress(DataError):  # The first error says more.
            found = published(job.output)
        if not found or found.get("build_id") != job.id:
            raise
        manifest = found
    clear_staging(job)
    return manifest


def swap_in(job: Job, files: dict[str, StagedFile], manifest: Manifest) -> Manifest:
    """Replaces the earlier data set, if there is one. Returns the manifest that is in place.

    It is safe to repeat, even while another attempt is under way.
    """
    with job.switch.writing(), swap_lock(job.output) as require_lock:
        return _swap_in(job, files, manifest, require_lock)


def _swap_in(job: Job, files: dict[str, StagedFile], manifest: Manifest, require_lock: GoAhead) -> Manifest:
    output = job.output
    settle(output, require_lock)
    earlier = published(output)
    if earlier and earlier.get("build_id") == job.id:
        return earlier
    _require_no_rival(job, earlier)
    going = sorted(listed_files(earlier)) if earlier else []
    _require_room(output, {MANIFEST, *files}, {MANIFEST, *going} if earlier else set())
    # Any build that has begun by now would find ours in its way, so it can't miss its files.
    leftovers = _others_staging(job)

    def below(path: str) -> str:
        return path.removeprefix(f"{output}/")

    def go_ahead() -> None:
        require_lock()
        job.switch.require_running()

    coming = {name: (below(file.path), file.size) for name, file in _distinct(job, files)}
    swap = Swap(job.id, below(job.stager.write("dataset", [manifest_bytes(manifest)])), going, coming)
    try:
        swap.begin(output, job.stager.write("dataset", [swap.to_bytes()]), go_ahead)
        swap.finish(output, go_ahead)
    finally:
        # If this fails too, readers still find a whole data set, and the next build clears up.
        with contextlib.suppress(DataError):
            settle(output, require_lock)
    with _only_tidying():
        _clear(output, {*leftovers, FAILED})
    return manifest


def clear_staging(job: Job) -> None:
    """A swap of this job's that was cut off is undone first, because that moves files back to the staging."""
    with _only_tidying():
        if (swap := Swap.begun(job.output)) and swap.build == job.id:
            with swap_lock(job.output) as require_lock:
                settle(job.output, require_lock)
        FILES.delete_folder(job.staging)


@contextlib.contextmanager
def _only_tidying() -> Iterator[None]:
    """Surrounds work whose failure must neither fail a build that has published, nor hide why one has failed."""
    try:
        yield
    except DataError as error:
        logging.getLogger(__name__).warning("%s The next build at this folder removes the hidden files left.", error)


def _require_no_rival(job: Job, found: Manifest | None) -> None:
    if found and not (job.overwrite and found.get("build_id") == job.replaces):
        advice = "That one stands. Give another folder, or run this build again with --overwrite."
        raise DataError(f"Another build has published a data set in {job.output} since this one began. {advice}")


def _require_room(output: str, coming: set[str], going: set[str]) -> None:
    if clash := path_clash(coming):
        raise SpecError(f"`output.path_template` {clash}")
    staying = dict(FILES.sizes(output)).keys() - going
    in_the_way = (staying & (coming | parents(coming))) | (parents(staying) & coming)
    if not is_url(output):
        in_the_way |= {name for name in coming - parents(going) if os.path.isdir(f"{output}/{name}")}
    if in_the_way:
        raise DataError(f"{output}/{min(in_the_way)} is in the way, and is no part of an earlier data set. Move it.")


def _distinct(job: Job, files: dict[str, StagedFile]) -> Iterator[tuple[str, StagedFile]]:
    """A file can be moved only once, so one that has two names is copied."""
    seen = set()
    for name, file in files.items():
        yield name, job.stager.write_for_dataset([FILES.read(file.path)]) if file.path in seen else file
        seen.add(file.path)


def _others_staging(job: Job) -> set[str]:
    if is_url(job.output):
        names = {name.split("/")[0] for name, _ in FILES.sizes(job.output, STAGING_PREFIX)}
    else:
        names = set(os.listdir(job.output))
    return set(filter(STAGING_NAME.fullmatch, names)) - {os.path.basename(job.staging)}


def _clear(output: str, folders: set[str]) -> None:
    for folder in folders:
        FILES.delete_folder(f"{output}/{folder}")
