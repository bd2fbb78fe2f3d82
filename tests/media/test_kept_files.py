"""Photos that a local build reads again, rather than stage."""

from collections import Counter
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from PIL import Image

import featmill
from featmill import DataError
from featmill.pipelines import BuildDataset
from featmill.staging.stager import Stager
from tests.building import build, records, shard_hashes, write
from tests.media.test_images import saved

NAME = {"from": "name", "type": "string"}
FEATURES = {
    "before": NAME,
    "image": {"from": "content", "type": "image"},
    "label": {"from": "folder", "type": "string", "steps": ["label"]},
    "after": NAME,
}
SIZES = {"unit_bytes": 300_000, "bucket_bytes": 100_000}


@pytest.fixture
def spec(tmp_path):
    """Large photos, among which are a small one, a turned one, and a whole batch of damaged ones."""
    draw, turned = np.random.default_rng(0), Image.Exif()
    turned[0x0112] = 6
    for number in range(40):
        side = 8 if number == 3 else 150
        noise = Image.fromarray(draw.integers(0, 256, (side, side, 3), np.uint8))
        content = saved(noise, "JPEG", quality=95, **({"exif": turned} if number == 5 else {}))
        write(tmp_path / f"photos/{number // 20}/{number:02}.jpg", content[:20_000] if number > 30 else content)
    return {"input": {"files": f"{tmp_path}/photos"}, "features": FEATURES, "rejects": {"max_fraction": 0.5}}


def watching(monkeypatch, on_staged):
    stage = Stager.write

    def watched(stager, name, chunks):
        on_staged(name, path := stage(stager, name, chunks))
        return path

    monkeypatch.setattr(Stager, "write", watched)


def test_the_records_hold_the_files_which_were_never_staged(spec, tmp_path, monkeypatch):
    staged = Counter()
    watching(monkeypatch, lambda name, path: staged.update({name: Path(path).stat().st_size}))
    data = build(spec, tmp_path / "out", **SIZES)
    found = {one["before"][0].decode(): one for split in data.splits for one in records(data, split)}
    files = {path.name: path.read_bytes() for path in tmp_path.glob("photos/*/*")}
    assert sorted(found) == sorted(files)[:31]
    assert [name for name, one in found.items() if one["image"] != [files[name]]] == ["05.jpg"]
    assert all(one["after"] == one["before"] for one in found.values())
    assert max(staged["rows"], staged["runs"]) < sum(map(len, files.values())) / 5


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"image": {"from": "content", "type": "image", "steps": [{"resize": {"height": 4, "width": 4}}]}},
        {
            "image": {"from": "content", "type": "bytes"},
            "id": {"from": "content", "type": "bytes", "steps": ["vocabulary"]},
        },
    ],
    ids=["as they are", "resized", "fitted on"],
)
def test_the_shards_are_those_of_a_build_that_stages_them(spec, tmp_path, more):
    spec |= {"features": FEATURES | more}
    kept = build(spec, tmp_path / "kept", direct_fanout=1, least_block_bytes=1 << 30, **SIZES)
    assert shard_hashes(kept) == shard_hashes(build(spec, tmp_path / "staged", by_reference=False, **SIZES))


def test_a_table_may_bring_more_images_to_the_same_feature(spec, tmp_path):
    photo = (tmp_path / "photos/0/00.jpg").read_bytes()
    pyarrow.parquet.write_table(pa.table({"content": [photo] * 9}), tmp_path / "more.parquet")
    spec["input"]["files"] = [f"{tmp_path}/photos/0", f"{tmp_path}/more.parquet"]
    data = build(spec | {"features": {"image": FEATURES["image"]}}, tmp_path / "out", **SIZES)
    assert [one["image"] for split in data.splits for one in records(data, split)].count([photo]) == 10


def test_rows_from_a_pipeline_are_no_files(tmp_path):
    spec = {"features": {"content": {"type": "bytes"}}, "output": {"serving": False, "report": False}}
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | beam.Create([{"content": bytes(20_000)}] * 10) | BuildDataset(spec, tmp_path)
    assert records(featmill.open(tmp_path)) == [{"content": [bytes(20_000)]}] * 8


@pytest.mark.parametrize("change", [lambda old: old[:-1], lambda old: old + b"\0", lambda old: old[::-1]])
def test_a_photo_that_changes_after_its_check_fails_the_build(spec, tmp_path, monkeypatch, change):
    photo = tmp_path / "photos/0/00.jpg"
    changed = change(photo.read_bytes())
    watching(monkeypatch, lambda name, _: name == "splits" and photo.write_bytes(changed))
    with pytest.raises(DataError, match=r"00\.jpg changed during the build"):
        build(spec, tmp_path / "out", **SIZES)
    assert not (tmp_path / "out").exists()
