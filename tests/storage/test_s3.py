"""Input, staging and output on a real S3 server."""

import itertools
import json
import os
import threading
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from botocore.client import BaseClient

import featmill
from featmill import DataError, Spec, SpecError
from featmill.pipelines.build_dataset import RunJob
from featmill.pipelines.run import run_job
from featmill.pipelines.runners import base
from featmill.pipelines.runners.config import choose_runner
from featmill.publishing import folder_locks
from featmill.publishing.output_folder import claimed, swap_in
from featmill.staging.job import Tuning
from featmill.storage import folder, object_stores
from featmill.storage.beam_files import FILES, BeamFiles
from featmill.storage.changes import require_unchanged
from featmill.transforms.reading.order_rows import job_for_rows
from tests.building import build, command, shard_hashes, write
from tests.faults.harm import begin, make_spec
from tests.in_pipelines.test_given_rows import ROWS, SPEC
from tests.runners.flink import require_jar
from tests.storage.patterns import FOUND, TREE
from tests.storage.seaweed import ACCESS_KEY, BUCKET, SECRET_KEY, client_for, free_ports, s3_server

pytestmark = pytest.mark.services
ROOT = f"s3://{BUCKET}"


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
        with s3_server(tmp_path_factory.mktemp("s3")) as url:
            patch.setenv("AWS_ENDPOINT_URL", url)
            yield url


class Bucket:
    """The bucket as boto3 sees it."""

    def __init__(self, endpoint):
        self.client = client_for(endpoint)

    def put(self, key, content):
        self.client.put_object(Bucket=BUCKET, Key=key, Body=content)

    def get(self, key):
        return self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()

    def below(self, prefix):
        found = self.client.list_objects_v2(Bucket=BUCKET, Prefix=f"{prefix}/").get("Contents", [])
        names = (one["Key"].removeprefix(f"{prefix}/") for one in found if not one["Key"].endswith("/"))
        return {name: self.get(f"{prefix}/{name}") for name in names}


@pytest.fixture(autouse=True)
def bucket(endpoint, monkeypatch):
    monkeypatch.setattr(FileSystems, "_pipeline_options", None)
    monkeypatch.setattr(object_stores, "_REACHED", {})
    monkeypatch.setattr(folder, "_S3_SETTINGS", {})
    return Bucket(endpoint)


def test_from_input_to_verify(bucket, tmp_path):
    for part in range(2):
        rows = "id,city,x\n" + "".join(f"{id},c{id % 7},{id / 8}\n" for id in range(part * 200, part * 200 + 200))
        write(tmp_path / f"in/{part}.csv", rows)
        bucket.put(f"raw data/{part}.csv", rows.encode())
    local = build(make_spec(f"{tmp_path}/in/*.csv"), tmp_path / "out")
    key = "sets/my out [1]"
    bucket.put(f"{key}/.featmill-0123456789abcdef/rows/a", b"of a build that was killed")

    data = build(make_spec(f"{ROOT}/raw data/*.csv"), f"{ROOT}/{key}/", workers=2, unit_bytes=2000)

    stored = bucket.below(key)
    files = (path for path in Path(local.path).rglob("*") if path.is_file())
    assert stored.keys() == {str(path.relative_to(local.path)) for path in files}
    assert all(stored[name] == Path(local.path, name).read_bytes() for name in shard_hashes(local))
    assert list(featmill.open(data.path).vocabulary("city").tokens) == list(local.vocabulary("city").tokens)
    for batches in (data.numpy(batch_size=500), data.load(batch_size=500).as_numpy_iterator()):
        assert next(iter(batches))["id"].tolist() == next(iter(local.numpy(batch_size=500)))["id"].tolist()
    assert len(json.loads(command("head", data.path, "-n", 1).stdout)) == 3
    assert command("head", data.path).stdout == command("head", local.path).stdout
    assert "400 records in 4 shards" in " ".join(command("verify", data.path).stdout.split())
    with pytest.raises(SpecError, match="already holds a data set"):
        build(make_spec(f"{ROOT}/raw data/*.csv"), data.path)

    cut, missing = list(shard_hashes(local))[:2]
    bucket.put(f"{key}/{cut}", stored[cut][:50])
    bucket.client.delete_object(Bucket=BUCKET, Key=f"{key}/{missing}")
    bucket.put(f"{key}/test/stray", b"x")
    report = " ".join(command("verify", data.path).stderr.split())
    assert all(fault in report for fault in (f"{cut} is cut short", f"{missing} is missing", "test/stray is extra"))


def test_patterns_find_what_they_find_on_a_disk(bucket):
    for name in TREE:
        bucket.put(f"tree/{name}", name.encode())
    assert {pattern: [file.name for file in FILES.match(f"{ROOT}/tree/{pattern}")] for pattern in FOUND} == FOUND


def test_empty_files_large_files_and_ranges(bucket):
    content = os.urandom(6 << 20)
    for name, written in {"empty": b"", "large": content}.items():
        with FILES.create(f"{ROOT}/files/{name}") as file:
            file.write(written)
        assert bucket.get(f"files/{name}") == FILES.read(f"{ROOT}/files/{name}") == written
    assert FILES.read(f"{ROOT}/files/large", 5 << 20, 10) == content[5 << 20 :][:10]
    with pytest.raises(DataError, match="Can't read s3://data/files/none: Not found"):
        FILES.read(f"{ROOT}/files/none")


def test_an_input_that_changes(bucket):
    bucket.put("changing/a.csv", b"a\n1\n")
    listed = FILES.match(f"{ROOT}/changing/*.csv")
    require_unchanged(listed)
    bucket.put("changing/a.csv", b"a\n1\n2\n")
    with pytest.raises(DataError, match="it had 4 bytes, and now has 6"):
        require_unchanged(listed)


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
    jobs, errors = [begin(f"{ROOT}/race", False) for _ in range(2)], {}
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
    output, found, one_at_a_time = f"{ROOT}/swapped", [], threading.Lock()
    old, request = begin(output, False), BaseClient._make_api_call
    swap_in(old, *staged(old, "a", "old"))

    def then_look(client, operation, parameters):
        if operation not in ("CopyObject", "DeleteObject", "DeleteObjects"):
            return request(client, operation, parameters)
        with one_at_a_time:
            answer = request(client, operation, parameters)
            stored = featmill.open(output).stored
            found.append({name: stored.read(name).decode() for name in stored.manifest["files"]})
            return answer

    monkeypatch.setattr(BaseClient, "_make_api_call", then_look)
    with claimed(new := begin(output, True)):
        swap_in(new, *staged(new, "a", "b"))
    expected = [{"a": old.id, "old": old.id}, {"a": new.id, "b": new.id}]
    assert [files for files, _ in itertools.groupby(found)] == expected
    assert len(found) > 8  # The journal, three files out, two in, and the new manifest twice.
    assert owners(bucket, "swapped") == (new.id, expected[1])


def test_the_next_run_takes_over_from_one_that_died_in_the_swap(bucket, monkeypatch):
    output, rename = f"{ROOT}/cut", BeamFiles.rename
    first = begin(output, False)
    swap_in(first, *staged(first, "a", "old"))
    bucket.put("cut/notes", b"mine")

    def die_after_a(files, moves):
        if bucket.below("cut").get("a") == dead.id.encode():
            raise KeyError
        rename(files, moves)

    dead = begin(output, True)
    with monkeypatch.context() as patch:
        patch.setattr(BeamFiles, "rename", die_after_a)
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


def test_beams_flags_reach_the_reader_too(endpoint, bucket, monkeypatch):
    bucket.put("flags/a", b"found")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    flags = {"s3_endpoint_url": endpoint, "s3_access_key_id": ACCESS_KEY, "s3_secret_access_key": SECRET_KEY}
    FileSystems.set_options(PipelineOptions([], **flags))
    assert FILES.info(f"{ROOT}/flags/a").size == 5
    assert folder.Folder(f"{ROOT}/flags").read("a") == b"found"


def test_mistakes_fail_at_once(monkeypatch):
    with pytest.raises(SpecError, match="There is no bucket s3://nothing"):
        begin("s3://nothing/out", False)
    with pytest.raises(SpecError, match="no wildcard in the bucket"):
        FILES.match("s3://da*/a.csv")
    with pytest.raises(DataError, match="There is no data set in s3://data/nothing"):
        featmill.open(f"{ROOT}/nothing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    FileSystems.set_options(PipelineOptions([]))  # As at the start of every build.
    with pytest.raises(DataError, match=r"Can't reach s3://data: .*SignatureDoesNotMatch"):
        FILES.match(f"{ROOT}/*.csv")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    FileSystems.set_options(PipelineOptions([]))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    with pytest.raises(DataError, match=r"Can't reach s3://data: Could not connect.*AWS_ENDPOINT_URL"):
        FILES.match(f"{ROOT}/*.csv")


@pytest.mark.slow
def test_a_pipelines_own_rows_from_flink_to_s3(tmp_path, monkeypatch):
    def from_rows(job, first):
        return beam.Create(ROWS) | RunJob(job)

    require_jar()
    monkeypatch.setattr(base, "RunJob", from_rows)
    built = []
    for name, output in {"direct": tmp_path, "flink": f"{ROOT}/from flink"}.items():
        job = job_for_rows(Spec.load(SPEC), output, False, Tuning(8000, by_reference=False))
        built.append(run_job(job, choose_runner(name, 2)))
    assert shard_hashes(built[1]) == shard_hashes(built[0])
    assert command("verify", built[1].path).exit_code == 0
