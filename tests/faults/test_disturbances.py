"""A full disk, a lost row, an input that changes, and two builds at one folder."""

import errno
import fcntl
import itertools
import os
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from featmill import DataError, Spec
from featmill.publishing.folder_locks import swap_lock
from featmill.publishing.output_folder import swap_in
from featmill.staging.job import Tuning
from featmill.staging.stager import Stager
from featmill.transforms.reading import validate_units as validate_records
from featmill.transforms.reading.order_rows import job_for_rows
from featmill.transforms.writing.publish import require_same_sources
from tests.building import AS_GIVEN, build, write
from tests.faults.harm import begin, contents, holds, leftovers, make_spec, publish_copy, staged_copy


def before_first(stage, action, monkeypatch):
    """Calls `action` when a build first writes in this stage."""
    original, waiting = Stager.write, [action]

    def disturbed(stager, name, chunks):
        if name == stage and waiting:
            waiting.pop()()
        return original(stager, name, chunks)

    monkeypatch.setattr(Stager, "write", disturbed)


def fill_the_disk(monkeypatch):
    monkeypatch.setattr("featmill.storage.files._create", lambda path: open("/dev/full", "wb"))  # noqa: SIM115


needs_dev_full = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="only Linux has a disk that is always full")


@needs_dev_full
@pytest.mark.parametrize("stage", ["rows", "shuffle", "dataset"])
def test_a_full_disk_harms_no_earlier_data_set(source, occupied, old, monkeypatch, stage):
    before_first(stage, lambda: fill_the_disk(monkeypatch), monkeypatch)
    with pytest.raises(DataError, match=r"^Can't write .*: No space left on device\. .*free some space"):
        build(make_spec(source), occupied, workers=2, overwrite=True)
    assert contents(occupied) == contents(old.path)
    assert not leftovers(occupied)


@needs_dev_full
def test_a_failed_first_build_leaves_no_folder(source, output, monkeypatch):
    fill_the_disk(monkeypatch)
    with pytest.raises(DataError, match="No space left"):
        build(make_spec(source), output / "deep/down")
    assert not output.exists()


def test_a_swap_that_fails_at_any_move_is_undone(occupied, old, new, monkeypatch):
    rename, before = os.rename, contents(occupied)

    def fail_once(source, target):
        if next(moves_left) == 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        rename(source, target)

    monkeypatch.setattr(os, "rename", fail_once)
    # The journal, each file out and each file in, and the new manifest twice.
    for moment in range(1 + len(before) + len(contents(new.path)) + 1):
        moves_left = itertools.count(moment, -1)
        with pytest.raises(DataError, match=r"No space left on device\. .*free some space"):
            publish_copy(new.path, occupied, True)
        assert contents(occupied) == before
        assert not (occupied / "test").exists()


def test_a_stop_inside_the_swap_undoes_it(occupied, old, new, monkeypatch):
    job, rename = begin(occupied, overwrite=True), os.rename

    def stop_at_a_new_shard(source, target):
        if Path(target).parent.name == "test":
            job.switch.cancel()
        rename(source, target)

    monkeypatch.setattr(os, "rename", stop_at_a_new_shard)
    with pytest.raises(DataError, match="was stopped"):
        swap_in(job, *staged_copy(job, new.path))
    assert holds(occupied, old)


def test_files_and_folders_are_flushed_before_the_manifest(occupied, new, monkeypatch):
    fsync, rename = os.fsync, os.rename
    flushed, changed_folders, at_manifest = set(), set(), []

    def note_flush(descriptor):
        flushed.add(inode := os.fstat(descriptor).st_ino)
        changed_folders.discard(inode)
        fsync(descriptor)

    def note_move(source, target):
        if target == str(occupied / "manifest.json"):
            at_manifest.append((set(flushed), set(changed_folders)))
        rename(source, target)
        changed_folders.add(Path(target).parent.stat().st_ino)

    monkeypatch.setattr(os, "fsync", note_flush)
    monkeypatch.setattr(os, "rename", note_move)
    publish_copy(new.path, occupied, True)
    ((flushed_by_then, unflushed_by_then),) = at_manifest
    assert {path.stat().st_ino for path in (occupied.parent, occupied, *occupied.rglob("*"))} <= flushed_by_then
    assert unflushed_by_then == changed_folders == set()


def test_a_row_that_is_lost_publishes_nothing(source, occupied, old, monkeypatch):
    validate = validate_records.validate

    def miss_a_filtered_row(*arguments):
        validated = validate(*arguments)
        return replace(validated, filtered=validated.filtered - 1)

    monkeypatch.setattr(validate_records, "validate", miss_a_filtered_row)
    counts = "300 were read, but 289 written, 9 filtered and 1 rejected"
    with pytest.raises(DataError, match=f"Not every row is accounted for: {counts}. Nothing is published."):
        build(make_spec(source) | {"filter": {"id": {"min": 10}}}, occupied, overwrite=True)
    assert contents(occupied) == contents(old.path)


def append(path):
    path.write_text(path.read_text() + "300,c0,1\n")


def edit_in_place(path):
    facts = path.stat()
    path.write_text(path.read_text().replace("c1", "c9"))
    os.utime(path, ns=(facts.st_atime_ns, facts.st_mtime_ns + 1_000_000))


def cut(path):
    os.truncate(path, 1500)


@pytest.mark.parametrize(
    ("stage", "change", "message"),
    [
        ("rows", cut, "and now has 1,500"),
        ("rows", Path.unlink, "it is gone"),
        ("rows", edit_in_place, "it was written to"),
        ("buckets", append, "and now has"),
    ],
)
def test_an_input_that_changes(source, occupied, old, tmp_path, monkeypatch, stage, change, message):
    path = Path(shutil.copy(source, tmp_path))
    before_first(stage, lambda: change(path), monkeypatch)
    with pytest.raises(DataError, match=f"rows.csv changed during the build: .*{message}"):
        build(make_spec(str(path)), occupied, overwrite=True, unit_bytes=1000)
    assert contents(occupied) == contents(old.path)


def test_a_vocabularys_file_that_changes(source, output, tmp_path, monkeypatch):
    spec, tokens = make_spec(source), tmp_path / "tokens.txt"
    spec["features"]["city"]["steps"] = [{"vocabulary": {"file": write(tokens, "c0\nc1\n")}}]
    before_first("buckets", lambda: write(tokens, "c1\nc0\n"), monkeypatch)
    with pytest.raises(DataError, match=r"tokens\.txt changed during the build: it was written to"):
        build(spec, output)
    assert not output.exists()


def test_a_module_file_that_changes(output, tmp_path):
    module = tmp_path / "module.py"
    spec = {"features": {"x": {"type": "float"}}, "preprocessing_fn": write(module, "def same(x): return x") + ":same"}
    job = job_for_rows(Spec.load(spec), output, False, Tuning(by_reference=True))
    require_same_sources(job, {})
    write(module, "def same(x): return {}")
    with pytest.raises(DataError, match=r"module\.py changed during the build"):
        require_same_sources(job, {})


def test_a_file_under_read_that_changes(output, tmp_path, monkeypatch):
    write(note := tmp_path / "notes/a.txt", "first")
    spec = {
        "input": {"files": write(tmp_path / "rows.csv", "note\na.txt\n")},
        "features": {"note": {"type": "bytes", "read": str(note.parent)}},
    }
    before_first("buckets", lambda: write(note, "second"), monkeypatch)
    with pytest.raises(DataError, match=r"a\.txt changed during the build: it had 5 bytes, and now has 6"):
        build(spec | AS_GIVEN, output)
    assert not output.exists()


def test_a_fitted_data_set_that_is_replaced(source, occupied, new, tmp_path, monkeypatch):
    before_first("buckets", lambda: publish_copy(new.path, occupied, True), monkeypatch)
    with pytest.raises(DataError, match="was replaced"):
        build(make_spec(source, "old") | {"fitted": {"dataset": str(occupied)}}, tmp_path / "next")
    assert not (tmp_path / "next").exists()


def test_a_disk_without_locks_keeps_swaps_apart_by_claims(output, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with swap_lock(str(output)):
        assert sum(name.startswith(".featmill-claim-") for name in leftovers(output)) == 1
    assert not leftovers(output)


def test_a_second_build_is_refused_and_the_first_ends_well(source, output, old, new, monkeypatch):
    refusals = []

    def second_build():
        with pytest.raises(DataError) as refusal:
            build(make_spec(source, "old"), output, overwrite=True)
        refusals.append(str(refusal.value))

    before_first("runs", second_build, monkeypatch)
    build(make_spec(source), output)
    assert refusals == [f"Another build is writing to {output}. Wait for it, or give another folder."]
    assert holds(output, new)
    assert not leftovers(output)


@pytest.mark.parametrize("overwrite", [False, True])
def test_of_two_builds_that_hold_no_lock_the_first_to_publish_stands(output, old, new, overwrite):
    """As in users' own pipelines."""
    if overwrite:
        publish_copy(new.path, output, False)
    jobs = {data: begin(output, overwrite) for data in (old, new)}
    staged = {data: staged_copy(job, data.path) for data, job in jobs.items()}
    errors = {}

    def publish(data):
        try:
            swap_in(jobs[data], *staged[data])
        except DataError as error:
            errors[data] = str(error)

    threads = [threading.Thread(target=publish, args=[data]) for data in jobs]
    with swap_lock(str(output)):
        for thread in threads:
            thread.start()
    for thread in threads:
        thread.join()
    ((loser, message),) = errors.items()
    assert message.startswith("Another build has published a data set")
    assert holds(output, new if loser is old else old)


def test_staged_files_that_are_lost_publish_nothing(occupied, old, new):
    job = begin(occupied, overwrite=True)
    files, manifest = staged_copy(job, new.path)
    os.truncate(files["spec.yaml"].path, 3)
    with pytest.raises(DataError, match=r"The staged spec\.yaml is gone or changed"):
        swap_in(job, files, manifest)
    assert holds(occupied, old)
