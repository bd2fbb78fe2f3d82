"""Rival builds, doubled bundles and builds that die or stall, where a claim is the lock."""

import errno
import fcntl
import itertools
import json
import os
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import featmill
from featmill import DataError
from featmill.dataset.verify import find_faults
from featmill.manifest.contents import listed_files
from featmill.publishing import claims
from featmill.publishing.claims import Claim
from featmill.storage import object_store
from featmill.storage.files import FILES
from tests.building import write
from tests.faults.harm import make_spec
from tests.storage.buckets import slow_on_s3
from tests.storage.proxy import Fault, seeded
from tests.storage.swaps import NEW, Build, Output, each_once
from tests.storage.test_registered import SCHEME

LEASE = 2


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(claims, "LEASE_SECONDS", LEASE)
    monkeypatch.setattr(claims, "LAST_REQUEST_SECONDS", 0.1)
    monkeypatch.setattr(object_store, "PAUSES", (0.01,) * 12)


def at_once(*actions):
    """Returns what each action returned, or its `DataError`."""
    ready = threading.Barrier(len(actions))

    def outcome(action):
        ready.wait()
        try:
            return action()
        except DataError as error:
            return error

    with ThreadPoolExecutor(len(actions)) as threads:
        return list(threads.map(outcome, actions))


def changes_data(request):
    return request.kind in ("copy", "delete") and "claim-" not in request.key


@pytest.mark.slow  # SeaweedFS makes each loser wait for seconds.
def test_the_servers_let_one_of_several_conditional_writes_succeed(bucket):
    path, version = f"{bucket.root}/{uuid.uuid4().hex}", None
    for _ in range(2):
        versions = at_once(*[lambda version=version: FILES.write_if(path, uuid.uuid4().bytes, version)] * 4)
        (version,) = filter(None, versions)


@pytest.mark.parametrize("overwrite", [False, True])
def test_of_builds_that_publish_at_once_one_stands(bucket, proxy, overwrite):
    output = Output(bucket, overwrite)
    builds = [Build(output.path, ("both", f"only {number}"), overwrite) for number in range(3)]
    proxy.reset(seeded(overwrite, 0.1))
    outcomes = at_once(*(build.publish for build in builds))
    (winner,) = (build for build in builds if build.job.id in outcomes)
    assert sum(str(outcome).startswith("Another build has published") for outcome in outcomes) == 2
    assert output.in_place() == winner.files
    assert not output.hidden()


@pytest.mark.slow
def test_of_two_commands_that_race_one_stands(bucket, proxy, tmp_path):
    """Each has staged all its files before either may write its claim."""
    key, both_ready, claimants = uuid.uuid4().hex, threading.Barrier(2), itertools.count()
    source = write(tmp_path / "in.csv", "id,city,x\n" + "".join(f"{id},c{id % 7},{id / 8}\n" for id in range(300)))

    def hold_claims(request):
        if request.kind == "write" and "claim-" in request.key and next(claimants) < 2:
            both_ready.wait(300)

    def run(age):
        spec = make_spec(source, age) | {"output": {"serving": False, "report": False}}
        arguments = ["build", write(tmp_path / f"{age}.yaml", json.dumps(spec)), "-o", f"{bucket.root}/{key}"]
        return subprocess.run([sys.executable, "-m", "featmill", *arguments], capture_output=True, text=True)

    proxy.reset(hold_claims)
    old, new = at_once(lambda: run("old"), lambda: run("new"))
    winner, loser = sorted([old, new], key=lambda result: result.returncode)
    assert (winner.returncode, loser.returncode) == (0, 1), loser.stderr
    assert "Another build has published" in " ".join(loser.stderr.split())
    data = featmill.open(f"{bucket.root}/{key}")
    assert data.splits == {"train": 240, "val" if winner is old else "test": 60}
    assert not list(find_faults(data.stored))
    assert bucket.below(key).keys() == {"manifest.json", *listed_files(data.manifest)}


@pytest.mark.parametrize("overwrite", [False, True])
@slow_on_s3
def test_a_bundle_that_runs_twice_at_once_and_then_again(bucket, overwrite):
    output = Output(bucket, overwrite)
    build = Build(output.path, NEW, overwrite)
    assert [*at_once(build.publish, build.publish), build.publish()] == [build.job.id] * 3
    assert output.in_place() == build.files
    assert not output.hidden()


@slow_on_s3
def test_a_late_copy_of_a_bundle_leaves_the_next_data_set_alone(bucket):
    output = Output(bucket, True)
    (first := Build(output.path, NEW)).publish()
    (second := Build(output.path, NEW)).publish()
    with pytest.raises(DataError, match="Another build has published"):
        first.publish()
    assert output.in_place() == second.files


def test_the_claim_of_a_build_that_died_a_lease_ago_is_not_waited_for(bucket, proxy):
    output = Output(bucket, False)
    bucket.put(f"{output.key}/.featmill-claim-dead", b"dead")
    time.sleep(LEASE + 2)
    proxy.reset(each_once(Fault.LOST_REPLY, "conditional"))
    (build := Build(output.path, NEW)).publish()
    assert sum(request.kind == "write" and "claim-" in request.key for request in proxy.requests) == 1
    assert output.in_place() == build.files
    assert not output.hidden()


def test_a_claim_that_is_renewed_is_waited_for_beyond_its_lease(bucket, proxy):
    output = Output(bucket, False)
    proxy.reset(each_once(Fault.LOST_REPLY, "conditional"))
    with ThreadPoolExecutor(1) as thread:
        with Claim(output.path) as claim:
            rival = thread.submit(Build(output.path, NEW).publish)
            time.sleep(LEASE + 2)
            claim.require_held()
            assert output.in_place() is None
        assert rival.result()


def test_a_claim_that_is_renewed_just_before_it_is_revoked_stands(bucket, proxy):
    output = Output(bucket, False)
    bucket.put(key := f"{output.key}/.featmill-claim-slow", b"slow")

    def renew_first(request):
        if request.kind == "conditional" and request.key == key:
            bucket.put(key, b"slow.")
        # The rival's next try for the folder ends the test.
        has_tried = any(earlier.status == 412 for earlier in proxy.requests)
        return Fault.UNAVAILABLE if has_tried and request.kind == "write" else None

    proxy.reset(renew_first)
    with pytest.raises(DataError, match="503"), Claim(output.path):
        pass
    assert bucket.get(key) == b"slow."


@slow_on_s3
def test_a_holder_goes_on_after_an_outage_that_nobody_has_used(bucket, proxy):
    output = Output(bucket, False)
    with Claim(output.path) as claim:
        proxy.reset(lambda request: Fault.UNAVAILABLE)
        time.sleep(LEASE + 0.5)
        proxy.reset()
        claim.require_held()


def test_on_a_disk_without_locks_one_build_stands(disk, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", refuse)
    output = Output(disk, True)
    builds = [Build(output.path, ("both", f"only {number}")) for number in range(3)]
    outcomes = at_once(*(build.publish for build in builds))
    (winner,) = (build for build in builds if build.job.id in outcomes)
    assert sum(str(outcome).startswith("Another build has published") for outcome in outcomes) == 2
    assert output.in_place() == winner.files


def test_on_a_file_system_of_beams_a_claim_expires_even_if_its_time_is_wrong(disk, monkeypatch):
    output, started = Output(disk, False, SCHEME), time.monotonic()
    disk.put(dead := f"{output.key}/.featmill-claim-dead", b"dead")
    os.utime(f"{disk.root}/{dead}", (4e9, 4e9))
    monkeypatch.setattr(claims, "LEASE_SECONDS", 0.2)
    with Claim(output.path):
        assert time.monotonic() - started > 0.6
    assert not output.hidden()


def test_without_conditional_writes_a_holder_that_has_lapsed_gives_up(disk, monkeypatch):
    with Claim(Output(disk, False, SCHEME).path) as claim:
        claim.require_held()
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3 * LEASE)
        with pytest.raises(DataError, match="lost touch"):
            claim.require_held()


# Requests 0 to 15 make the swap, and the others clear up after it. Number 3 removes the manifest.
@pytest.mark.parametrize(
    ("moment", "is_twin"),
    [
        pytest.param(moment, is_twin, marks=() if (moment, is_twin) == (3, True) else pytest.mark.slow)
        for moment in range(20)
        for is_twin in (True, False)
    ],
)
def test_an_attempt_that_is_cut_off_and_comes_back_harms_no_later_data_set(bucket, proxy, moment, is_twin):
    """Its request hangs, and its renewals fail, until another has published. Then the request is refused."""
    output, numbers, cut_off = Output(bucket, True), itertools.count(), []
    stalled = Build(output.path, NEW)
    is_stalled, is_overtaken = threading.Event(), threading.Event()

    def rule(request):
        if changes_data(request) and next(numbers) == moment:
            cut_off.extend(output.hidden("claim-"))
            is_stalled.set()
            is_overtaken.wait(60)
            return Fault.UNAVAILABLE
        is_renewal = request.kind == "conditional" and b"Revoked" not in request.body_start
        return Fault.UNAVAILABLE if is_renewal and request.key in cut_off and not is_overtaken.is_set() else None

    def overtake():
        assert is_stalled.wait(60)
        try:
            (build := stalled if is_twin else Build(output.path, ("both", "old", "in/new"))).publish()
            return build
        finally:
            is_overtaken.set()

    proxy.reset(rule)
    outcome, later = at_once(stalled.publish, overtake)
    assert outcome == stalled.job.id if is_twin else "lost touch" in str(outcome) or outcome == stalled.job.id
    assert output.in_place() == later.files
    assert not output.hidden()
