"""S3 and GCS behind a proxy that refuses requests, cuts connections and loses replies."""

import itertools
import os
import uuid

import pytest

import featmill
from featmill import DataError
from featmill.dataset.verify import find_faults
from featmill.publishing import claims
from featmill.publishing.output_folder import claimed
from featmill.storage import gcs, object_store, s3
from featmill.storage.files import FILES
from tests.building import build, shard_hashes, write
from tests.faults.harm import make_spec, publish_copy
from tests.storage.buckets import slow_on_s3
from tests.storage.proxy import Fault, seeded
from tests.storage.swaps import NEW, Build, Output, each_once, from_request

ROWS = "id,city,x\n" + "".join(f"{id},c{id % 7},{id / 8}\n" for id in range(300))
CLEAR = r"^Can't (read|list|write|move|remove) (s3|gs)://data/"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(object_store, "PAUSES", (0,) * 12)


@pytest.fixture
def one_retry(monkeypatch, no_pauses):
    monkeypatch.setattr(object_store, "PAUSES", (0,))


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    return build(make_spec(write(folder / "rows.csv", ROWS)), folder / "out")


@pytest.mark.parametrize("fault", Fault)
@slow_on_s3
def test_publishing_when_every_request_fails_once(bucket, proxy, fault):
    output = Output(bucket, True)
    proxy.reset(each_once(fault))
    (new := Build(output.path, NEW)).publish()
    assert output.in_place() == output.opened() == new.files
    assert not output.hidden()


@pytest.mark.parametrize("overwrite", [slow(False), True])
@slow_on_s3
def test_a_data_set_is_whole_before_every_request_of_a_swap(bucket, proxy, monkeypatch, overwrite):
    """Which is what a kill at that moment would leave."""
    monkeypatch.setattr("featmill.storage.store.AT_ONCE", 1)
    output, found = Output(bucket, overwrite), []
    new = Build(output.path, NEW, overwrite)
    proxy.reset(lambda request: found.append(output.opened()) if request.kind in ("copy", "delete") else None)
    new.publish()
    assert [files for files, _ in itertools.groupby(found)] == [output.earlier, new.files]


@pytest.mark.parametrize(
    ("fault", "overwrite", "is_total", "step"),
    [
        (Fault.LOST_REPLY, True, True, 23),
        slow(Fault.LOST_REPLY, True, True, 1),
        slow(Fault.LOST_REPLY, False, True, 1),
        slow(Fault.LOST_REPLY, True, False, 1),
        slow(Fault.UNAVAILABLE, True, False, 1),
    ],
)
@slow_on_s3
def test_publishing_when_a_request_fails_for_good(bucket, proxy, monkeypatch, fault, overwrite, is_total, step):
    """With `is_total`, so do all after it: the store is out of reach, or the build is dead."""
    monkeypatch.setattr(object_store, "PAUSES", ())
    monkeypatch.setattr(claims, "LEASE_SECONDS", 4)
    monkeypatch.setattr(claims, "LAST_REQUEST_SECONDS", 1)
    outcomes = set()
    for moment in itertools.count(0, step):
        output = Output(bucket, overwrite)
        new, error = Build(output.path, NEW, overwrite), None
        proxy.reset(from_request(moment, fault, is_total))
        try:
            new.publish()
        except DataError as raised:
            error = raised
        requests = proxy.requests
        proxy.reset()
        if len(requests) <= moment:
            break
        at = requests[moment]
        outcomes.add(error is None)
        if error is None:
            assert output.in_place() == output.opened() == new.files, at
        else:
            assert pytest.RaisesExc(DataError, match=CLEAR).matches(error), (at, error)
            # Only a build that can't ask whether its last copy went through may fail and yet have published.
            assert output.opened() == output.earlier or (is_total and output.opened() == new.files), at
        # The runner's retry of the bundle, or on odd moments the next build, puts all in order.
        output.expire_claims()
        (last := Build(output.path, ("both", "last")) if moment % 2 else new).publish()
        assert output.in_place() == last.files, at
        assert not output.hidden(), at
    assert outcomes == {False, True} if step == 1 else False in outcomes


@slow_on_s3
def test_a_swap_whose_copy_is_refused_is_undone(bucket, proxy, one_retry):
    output = Output(bucket, True)
    new = Build(output.path, NEW)
    proxy.reset(lambda request: Fault.TOO_MANY if request.kind == "copy" and request.key.endswith("/new") else None)
    with pytest.raises(DataError, match=r"Can't move .* to .*/in/new: the store answered 429"), claimed(new.job):
        new.publish()
    assert output.in_place() == output.earlier
    assert not output.hidden()


@slow_on_s3
def test_a_build_that_has_published_succeeds_though_it_cannot_clear_up(bucket, proxy, one_retry, caplog):
    output = Output(bucket, True)
    new = Build(output.path, NEW)
    proxy.reset(lambda request: Fault.UNAVAILABLE if request.kind == "delete" and "next.json" in request.key else None)
    with claimed(new.job):
        new.publish()
    assert output.in_place() == new.files
    assert "503" in caplog.text and "The next build at this folder removes" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("fault", [Fault.UNAVAILABLE, Fault.CUT_REQUEST, Fault.LOST_REPLY])
def test_an_upload_and_a_copy_in_parts_with_a_fault_at_each_request(bucket, proxy, monkeypatch, fault):
    monkeypatch.setattr(s3._IN_PARTS, "multipart_threshold", 5 << 20)
    monkeypatch.setattr(s3._IN_PARTS, "multipart_chunksize", 5 << 20)
    monkeypatch.setattr(gcs, "_UPLOAD_CHUNK_BYTES", 5 << 20)
    content = os.urandom(9 << 20)
    for moment in itertools.count():
        key = uuid.uuid4().hex
        proxy.reset(lambda request, moment=moment: fault if request.number == moment else None)
        with FILES.create(f"{bucket.root}/{key}/staged") as file:
            file.write(content)
        FILES.rename([(f"{bucket.root}/{key}/staged", f"{bucket.root}/{key}/moved")])
        assert bucket.below(key) == {"moved": content}
        bucket.remove(f"{key}/moved")
        if len(proxy.requests) <= moment:
            break
    assert sum(request.kind == "upload" for request in proxy.requests) >= 3


def read_back(path):
    data = featmill.open(path)
    return [id for batch in data.numpy("test", 1000) for id in batch["id"].tolist()], list(find_faults(data.stored))


@pytest.mark.parametrize("step", [67, slow(1)])
@slow_on_s3
def test_reading_back_is_whole_or_an_error(bucket, proxy, local, monkeypatch, step):
    publish_copy(local.path, path := f"{bucket.root}/{uuid.uuid4().hex}", False)
    expected = read_back(local.path)
    assert len(expected[0]) == 60
    proxy.reset(each_once(Fault.CUT_REPLY))
    assert read_back(path) == expected
    proxy.reset()
    read_back(path)  # With what the process has kept, this takes fewer requests than the first time did.
    count = len(proxy.requests)
    monkeypatch.setattr(object_store, "PAUSES", ())
    for moment, fault in zip(range(0, count, step), itertools.cycle(Fault)):
        proxy.reset(lambda request, moment=moment, fault=fault: fault if request.number == moment else None)
        try:
            ids, faults = read_back(path)
        except DataError as error:
            faults = [str(error)]
        else:
            assert ids == expected[0]
        assert [text.startswith(("Can't read", "Can't list")) for text in faults] == [True], proxy.requests[moment]


@pytest.mark.parametrize("seed", [0, slow(1), slow(2)])
def test_whole_builds(bucket, proxy, local, seed):
    key = uuid.uuid4().hex
    bucket.put(f"{key}/in/rows.csv", ROWS.encode())
    source, output = f"{bucket.root}/{key}/in/*.csv", f"{bucket.root}/{key}/out"
    proxy.reset(seeded(seed, 0.15))
    data = build(make_spec(source), output, workers=2, unit_bytes=2000)
    assert {request.fault for request in proxy.requests} == {None, *Fault}
    assert shard_hashes(data) == shard_hashes(local)
    assert not list(find_faults(data.stored))

    before = bucket.below(key)
    proxy.reset(lambda request: Fault.LOST_REPLY if request.kind == "write" and "/dataset/" in request.key else None)
    with pytest.raises(DataError, match=CLEAR):
        build(make_spec(source, "old"), output, overwrite=True)
    assert bucket.below(key) == before
