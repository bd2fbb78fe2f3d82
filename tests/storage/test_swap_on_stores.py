"""Publishing on S3 and GCS: rival builds, and builds that die."""

import itertools
import json
import threading
from types import SimpleNamespace

import pytest

import featmill
from featmill import DataError
from featmill.publishing import folder_locks
from featmill.publishing.output_folder import claimed, swap_in
from featmill.storage.files import Storage
from featmill.storage.object_store import ObjectStore
from tests.faults.harm import begin


def staged(job, *names):
    """The least that passes for a data set. Each file holds its build's id."""
    files = {name: job.stager.write_for_dataset([job.id.encode()]) for name in names}
    rows = dict.fromkeys(("read", "accepted", "rejected", "filtered"), 0)
    manifest = {"format_version": 1, "build_id": job.id, "rows": rows, "splits": {}, "features": {}}
    return files, manifest | {
        "files": {name: {"bytes": file.size, "sha256": file.sha256} for name, file in files.items()}
    }


def owners(bucket, key):
    stored = bucket.below(key)
    build_id = json.loads(stored.pop("manifest.json"))["build_id"]
    return build_id, {name: content.decode() for name, content in stored.items()}


def test_two_builds_that_publish_at_once(bucket, monkeypatch):
    monkeypatch.setattr(folder_locks, "_PAUSE_SECONDS", 1)
    jobs, errors = [begin(f"{bucket.root}/race", False) for _ in range(2)], {}
    both_staged = threading.Barrier(2)

    def run(job):
        try:
            with claimed(job):
                files, manifest = staged(job, "a", job.id)
                both_staged.wait()
                swap_in(job, files, manifest)
        except DataError as error:
            errors[job] = str(error)

    threads = [threading.Thread(target=run, args=[job]) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    ((loser, message),) = errors.items()
    (winner,) = (job.id for job in jobs if job is not loser)
    assert message.startswith("Another build has published")
    assert owners(bucket, "race") == (winner, {"a": winner, winner: winner})


def test_a_data_set_is_whole_after_every_request_of_a_swap(bucket, monkeypatch):
    """Which is what a kill at that moment would leave."""
    output, found, one_at_a_time = f"{bucket.root}/swapped", [], threading.Lock()
    old, request = begin(output, False), ObjectStore._request
    swap_in(old, *staged(old, "a", "old"))

    def then_look(store, path, send, *go_ahead, **named):
        if not go_ahead:  # Only copies and deletes have one.
            return request(store, path, send, **named)
        with one_at_a_time:
            answer = request(store, path, send, *go_ahead)
            stored = featmill.open(output).stored
            found.append({name: stored.read(name).decode() for name in stored.manifest["files"]})
            return answer

    monkeypatch.setattr(ObjectStore, "_request", then_look)
    with claimed(new := begin(output, True)):
        swap_in(new, *staged(new, "a", "b"))
    expected = [{"a": old.id, "old": old.id}, {"a": new.id, "b": new.id}]
    assert [files for files, _ in itertools.groupby(found)] == expected
    assert len(found) > 8  # The journal, three files out, two in, and the new manifest twice.
    assert owners(bucket, "swapped") == (new.id, expected[1])


def test_the_next_run_takes_over_from_one_that_died_in_the_swap(bucket, monkeypatch):
    output, rename = f"{bucket.root}/cut", Storage.rename
    first = begin(output, False)
    swap_in(first, *staged(first, "a", "old"))
    bucket.put("cut/notes", b"mine")

    def die_after_a(files, moves, *options, **named):
        if bucket.below("cut").get("a") == dead.id.encode():
            raise KeyError
        rename(files, moves, *options, **named)

    dead = begin(output, True)
    with monkeypatch.context() as patch:
        patch.setattr(Storage, "rename", die_after_a)
        with pytest.raises(KeyError):
            swap_in(dead, *staged(dead, "a", "b"))
    bucket.put("cut/.featmill-claim-of-the-dead", b".")
    assert featmill.open(output).stored.read("a") == first.id.encode()

    # The dead claim seems to have been watched for longer than a lease.
    living = folder_locks._Claim._living_rivals
    long_ago = {(".featmill-claim-of-the-dead", 1): -1e9}
    monkeypatch.setattr(folder_locks._Claim, "_living_rivals", lambda claim, _: living(claim, long_ago))
    with claimed(job := begin(output, True)):
        swap_in(job, *staged(job, "c"))
    assert owners(bucket, "cut") == (job.id, {"c": job.id, "notes": "mine"})


def test_a_claim_is_waited_for_while_it_is_renewed_and_for_one_lease_more(bucket, monkeypatch):
    rival, now = "claimed/.featmill-claim-rival", [0.0]

    def sleep(seconds):
        now[0] += seconds
        if now[0] < 200:
            bucket.put(rival, bucket.get(rival) + b".")

    monkeypatch.setattr(folder_locks, "time", SimpleNamespace(monotonic=lambda: now[0], sleep=sleep))
    bucket.put(rival, b".")
    with folder_locks.swap_lock(f"{bucket.root}/claimed") as require_lock:
        assert 195 + folder_locks.LEASE_SECONDS <= now[0] < 215 + folder_locks.LEASE_SECONDS
        assert rival not in bucket.keys("claimed/")
        require_lock()
        now[0] += folder_locks.LEASE_SECONDS
        with pytest.raises(DataError, match="lost touch"):
            require_lock()
    assert not bucket.below("claimed")
