"""A full disk, an input that changes, and two builds at one folder."""

import errno
import os
import shutil
import threading
from pathlib import Path

import pytest
from apache_beam.io.filesystems import FileSystems

from featmill import DataError
from featmill.transforms.folder_locks import swap_lock
from featmill.transforms.job import Job
from featmill.transforms.output_folder import claimed, swap_in
from tests.building import build
from tests.faults.harm import begin, contents, holds, leftovers, make_spec, publish_copy, staged_copy


def before_first(stage, action, monkeypatch):
    """Calls `action` when a build first writes in this stage."""
    original, waiting = Job.stage, [action]

    def disturbed(job, name, chunks):
        if name == stage and waiting:
            waiting.pop()()
        return original(job, name, chunks)

    monkeypatch.setattr(Job, "stage", disturbed)


def fill_the_disk(monkeypatch):
    monkeypatch.setattr(FileSystems, "create", lambda path, **_: open("/dev/full", "wb"))  # noqa: SIM115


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


def test_a_disk_that_fills_inside_the_swap(occupied, new, monkeypatch):
    rename = os.rename

    def no_room_in_test(source, target):
        if Path(target).parent.name == "test":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", no_room_in_test)
        with pytest.raises(DataError, match=r"No space left on device\. .*free some space"):
            publish_copy(new.path, occupied, True)
    assert not (occupied / "manifest.json").exists()
    with claimed(begin(occupied, overwrite=True)):
        assert holds(occupied, new)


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
