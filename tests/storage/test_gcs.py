"""Beam's file system for gs://, over a dict in place of its client. Nothing here opens a connection."""

import io
import itertools
from pathlib import Path
from types import SimpleNamespace

import pytest
from apache_beam.io.gcp import gcsio

from featmill import DataError
from featmill.manifest.contents import listed_files
from featmill.manifest.stored import DatasetFiles
from featmill.pipelines import BuildDataset
from featmill.publishing import folder_locks
from featmill.publishing.swap import settle
from featmill.storage.beam_files import FILES, BeamFiles
from tests.building import build, shard_hashes, write
from tests.faults.harm import make_spec, publish_copy
from tests.in_pipelines.running import QUICK, plain_pipeline
from tests.storage.patterns import FOUND, TREE

pytestmark = pytest.mark.filterwarnings("ignore:Possible nested set")


class Objects(dict):
    """The calls of `GcsIO` that Beam's file system makes."""

    def open(self, path, mode, mime_type):
        objects = self

        class Upload(io.BytesIO):
            def close(self):
                objects[path] = self.getvalue()
                super().close()

        return io.BytesIO(self[path]) if mode == "rb" else Upload()

    def exists(self, path):
        return path in self

    def _status(self, path):
        return {"size": len(self[path]), "updated": 1.5}

    def list_files(self, prefix, with_metadata):
        return [(path, (len(content), 1.5)) for path, content in list(self.items()) if path.startswith(prefix)]

    def copy_batch(self, pairs):
        self.update({target: self[source] for source, target in pairs})
        return [(source, target, None) for source, target in pairs]

    def delete_batch(self, paths):
        return [(path, None) for path in paths if self.pop(path) is not None]

    def delete(self, prefix, recursive):
        self.delete_batch([path for path, _ in self.list_files(prefix, True)])


@pytest.fixture(autouse=True)
def objects(monkeypatch):
    stored = Objects()
    monkeypatch.setattr(gcsio, "GcsIO", lambda **_: stored)
    return stored


def test_patterns_find_what_they_find_on_a_disk(objects):
    objects.update({f"gs://b/{name}": b"" for name in [*TREE, "d/", "d/e/"]})
    assert {pattern: [file.name for file in FILES.match(f"gs://b/{pattern}")] for pattern in FOUND} == FOUND


def test_a_build_and_an_overwrite_in_a_folder_with_brackets(objects, tmp_path):
    rows = "id,city,x\n" + "".join(f"{id},c{id % 7},{id / 8}\n" for id in range(50))
    objects["gs://b/in.csv"] = rows.encode()
    objects["gs://b/out1/spec.yaml"] = b"what the folder's name matches as a pattern"
    for age in ("old", "new"):
        spec = make_spec("gs://b/in.csv", age)
        pipeline = plain_pipeline()
        _ = pipeline | BuildDataset(spec | {"output": spec["output"] | QUICK}, "gs://b/out[1]", overwrite=True)
        pipeline.run()

    local = build(make_spec(write(tmp_path / "in.csv", rows)), tmp_path / "out")
    files = {str(path.relative_to(local.path)): path for path in Path(local.path).rglob("*") if path.is_file()}
    assert objects.keys() == {"gs://b/in.csv", "gs://b/out1/spec.yaml", *(f"gs://b/out[1]/{name}" for name in files)}
    shards = [name for name in files if name.endswith(".gz")]
    assert [objects[f"gs://b/out[1]/{name}"] for name in shards] == [files[name].read_bytes() for name in shards]


def test_a_refused_copy_or_delete_names_the_path_and_the_answer(objects, monkeypatch):
    objects["gs://b/a"] = b"kept"
    monkeypatch.setattr(Objects, "copy_batch", lambda _, pairs: [(*pair, 403) for pair in pairs])
    monkeypatch.setattr(Objects, "delete_batch", lambda _, paths: [(path, 429) for path in paths])
    with pytest.raises(DataError, match="Can't write gs://b/c: the store answered 403 Forbidden"):
        FILES.rename([("gs://b/a", "gs://b/c")])
    with pytest.raises(DataError, match="Can't remove gs://b/a: the store answered 429 Too Many Requests"):
        FILES.delete(["gs://b/a"])


def test_no_wildcard_matches_inside_the_output(objects):
    objects.update(dict.fromkeys(["gs://b/d/a.csv", "gs://b/d/out/b.csv", "gs://b/d/outer/c.csv"], b""))
    for pattern in ("gs://b/d", "gs://b/d/**/*.csv"):
        assert [file.name for file in BeamFiles("gs://b/d/out").match(pattern)] == ["a.csv", "outer/c.csv"]


def test_a_kill_after_any_request_leaves_a_whole_data_set(objects, tmp_path, monkeypatch):
    source = write(tmp_path / "in.csv", "id,city,x\n" + "".join(f"{id},c{id % 7},{id / 8}\n" for id in range(50)))
    old, new = (build(make_spec(source, age), tmp_path / age) for age in ("old", "new"))
    output, moments, found = "gs://b/out", [], []
    publish_copy(old.path, output, False)

    def one_by_one(request):
        def call(store, batch):
            answers = []
            for entry in batch:
                answers += request(store, [entry])
                moments.append({path: content for path, content in dict(store).items() if "claim" not in path})
            return answers

        return call

    with monkeypatch.context() as patch:
        for name in ("copy_batch", "delete_batch"):
            patch.setattr(Objects, name, one_by_one(getattr(Objects, name)))
        publish_copy(new.path, output, True)
    for moment in moments:
        objects.clear()
        objects.update(moment)
        stored = DatasetFiles.through(FILES, output)
        data = next(data for data in (old, new) if shard_hashes(data) == shard_hashes(stored))
        expected = {name: Path(data.path, name).read_bytes() for name in listed_files(data.manifest)}
        assert {name: stored.read(name) for name in expected} == expected
        settle(output, lambda: None)
        assert {
            name: objects[f"{output}/{name}"] for name, _ in FILES.sizes(output) if name != "manifest.json"
        } == expected
        found.append(data)
    assert [data for data, _ in itertools.groupby(found)] == [old, new]


def test_a_claim_is_waited_for_while_it_is_renewed_and_for_one_lease_more(objects, monkeypatch):
    rival, now = "gs://b/out/.featmill-claim-rival", [0.0]

    def sleep(seconds):
        now[0] += seconds
        if now[0] < 200:
            objects[rival] += b"."

    monkeypatch.setattr(folder_locks, "time", SimpleNamespace(monotonic=lambda: now[0], sleep=sleep))
    objects[rival] = b"."
    with folder_locks.swap_lock("gs://b/out") as require_lock:
        assert 195 + folder_locks.LEASE_SECONDS <= now[0] < 215 + folder_locks.LEASE_SECONDS
        assert rival not in objects
        require_lock()
        now[0] += folder_locks.LEASE_SECONDS
        with pytest.raises(DataError, match="lost touch"):
            require_lock()
    assert not objects
