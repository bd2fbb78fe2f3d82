"""Several builds, and an exported model, on S3 and GCS."""

import uuid
from pathlib import Path

import featmill
from featmill.serving.model.folder import ModelFolder
from tests.building import AS_GIVEN, build, write


def test_a_pattern_opens_the_last_published_builds(bucket, tmp_path):
    top = uuid.uuid4().hex
    for day in (1, 2, 3):
        spec = {"input": {"files": write(tmp_path / f"{day}.csv", f"n\n{day}\n")}, "features": {"n": {"type": "int"}}}
        build(AS_GIVEN | spec, f"{bucket.root}/{top}/day-{day}")
    bucket.put(f"{top}/day-4/.featmill-failed/report.html", b"")
    data = featmill.open(f"{bucket.root}/{top}/day-*", last=2)
    assert [int(example["n"]) for example in data.numpy()] == [int(example["n"]) for example in data.load()] == [2, 3]


def test_a_model_replaces_the_one_before_it(bucket):
    top = uuid.uuid4().hex
    for name in ("old", "new"):
        files = ("saved_model.pb", f"assets/{name}")
        folder = ModelFolder(f"{bucket.root}/{top}", overwrite=True)
        folder.write(lambda saved, files=files: [write(Path(saved, file), files[1]) for file in files])
    assert bucket.below(top) == {"saved_model.pb": b"assets/new", "assets/new": b"assets/new"}
