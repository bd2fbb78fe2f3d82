"""The local runner's threads, backed by processes."""

import contextlib
from collections import Counter
from pathlib import Path

import psutil
import pytest
from apache_beam.io.filesystem import FileSystem

from featmill import DataError, Spec
from featmill.pipelines.build_dataset import prepare_job
from featmill.pipelines.run import run_job
from featmill.pipelines.runners.config import choose_runner
from featmill.runtime import progress
from featmill.staging.job import Tuning
from tests.building import build, rejects, shard_hashes, write
from tests.core.test_promises import ROWS, make_rows, spec_for

SIZES = {"unit_bytes": 20_000, "bucket_bytes": 20_000}


def workers():
    found = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            found += [child] * ("loky.backend.popen_loky_posix" in child.cmdline())
    return found


def watched(spec, output, listener, *flags, process_bytes=0):
    """Builds on two workers, and tells the listener of their progress."""
    job = prepare_job(Spec.load(spec), output, False, Tuning(**SIZES, process_bytes=process_bytes))
    with progress.listening(job.id, listener):
        return run_job(job, choose_runner("direct", 2, flags))


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)


@pytest.fixture(autouse=True)
def only_beams_file_systems(monkeypatch):
    """Another test module defines one, and a build in such a process starts no others."""
    own = [kind for kind in FileSystem.get_all_subclasses() if not kind.__module__.startswith("tests.")]
    monkeypatch.setattr(FileSystem, "get_all_subclasses", lambda: own)


@pytest.fixture
def spec(tmp_path):
    return spec_for(tmp_path, make_rows(), serving=False, report=False)


def test_processes_give_what_one_thread_does_and_then_end(spec, tmp_path):
    counts, seen = Counter(), set()

    def listen(stage, rows):
        counts[stage] += rows
        seen.update(workers())

    data, plain = watched(spec, tmp_path / "out", listen), build(spec, tmp_path / "plain", **SIZES)
    assert (len(seen), workers()) == (2, [])
    assert shard_hashes(data) == shard_hashes(plain)
    assert (data.manifest["fitted"], rejects(data)) == (plain.manifest["fitted"], rejects(plain))
    assert Path(data.path, "stats/summary.json").read_text() == Path(plain.path, "stats/summary.json").read_text()
    assert (counts["read"], counts["written"]) == (ROWS, data.manifest["rows"]["accepted"])


@pytest.mark.parametrize(("flags", "process_bytes"), [(["--direct_running_mode=in_memory"], 0), ([], 2 << 30)])
def test_a_small_build_has_none_and_nor_has_one_that_asks_for_threads(spec, tmp_path, flags, process_bytes):
    seen = []
    watched(spec, tmp_path / "out", lambda *_: seen.append(len(workers())), *flags, process_bytes=process_bytes)
    assert set(seen) == {0}


def test_a_bad_file_is_named_as_it_is_by_a_thread(spec, tmp_path):
    write(tmp_path / "2.csv", 'id,amount,word,keep\n1,2,"open,1\n')
    with pytest.raises(DataError, match=r"2\.csv, line 2: a quote opens .*null`\.$"):
        watched(spec, tmp_path / "out", lambda *_: None)
    assert not workers()
    assert not (tmp_path / "out").exists()


def test_a_killed_process_fails_the_build_and_leaves_nothing(spec, tmp_path):
    def kill(stage, _):
        for worker in workers() if stage == progress.FITTED else []:
            worker.kill()

    with pytest.raises(DataError, match=r"A worker's process was ended by signal 9\. Most often it lacks memory"):
        watched(spec, tmp_path / "out", kill)
    assert not workers()
    assert not (tmp_path / "out").exists()
