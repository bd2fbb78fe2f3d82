"""What is opened is what was written, and stays so."""

import json
import os
import shutil
from pathlib import Path

import pytest

import featmill
from featmill import DataError
from featmill.dataset.head import first_records
from featmill.dataset.verify import find_faults
from featmill.statistics import comparison
from featmill.storage.folder import Folder
from tests.building import command
from tests.faults.harm import publish_copy

RELEASED = Path(__file__).parent.parent / "released/format_1"
USES = {
    "files": lambda data: data.files(),
    "load": lambda data: data.load(),
    "numpy": lambda data: data.numpy(),
    "vocabulary": lambda data: data.vocabulary("island"),
    "schema": lambda data: data.schema,
    "serving_fn": lambda data: data.serving_fn(),
    "head": lambda data: list(first_records(data.stored, "train", 1)),
    "verify": lambda data: list(find_faults(data.stored)),
    "compare": lambda data: comparison.compare(
        data, featmill.open(RELEASED), "train", comparison.Limits(0.1, 0.1, oov_rise=0.1)
    ),
}


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "out")


@pytest.mark.parametrize("use", USES)
def test_a_data_set_that_was_replaced_says_so(released, new, use):
    data = featmill.open(released)
    publish_copy(new.path, released, True)
    with pytest.raises(DataError, match=r"The data set in .* was replaced after it was opened"):
        USES[use](data)


@pytest.mark.parametrize("loader", ["load", "numpy"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_the_epoch_after_an_overwrite_fails(occupied, new, loader, shuffle):
    import tensorflow as tf

    batches = getattr(featmill.open(occupied), loader)("train", 1000, shuffle)
    assert [len(batch["id"]) for batch in batches] == [239]
    publish_copy(new.path, occupied, True)
    with pytest.raises(DataError if loader == "numpy" else tf.errors.OpError, match="was replaced after it was opened"):
        next(iter(batches))


def test_a_file_that_a_swap_moves_while_it_is_being_opened(occupied, old, monkeypatch):
    stored, open_file = featmill.open(occupied).stored, Folder.open

    def swap_first(folder, name):
        if name == "spec.yaml":
            for moved in ("manifest.json", name):
                os.renames(occupied / moved, occupied / ".featmill-earlier" / moved)
            (occupied / name).write_text("the next data set's")
        return open_file(folder, name)

    monkeypatch.setattr(Folder, "open", swap_first)
    assert stored.read("spec.yaml") == Path(old.path, "spec.yaml").read_bytes()


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("vocab/island.parquet", "vocabulary"),
        ("schema.pbtxt", "schema"),
        ("transform_fn/assets/island.txt", "serving_fn"),
        ("train/train-00000-of-00001.tfrecord.gz", "head"),
        ("stats/summary.json", "compare"),
    ],
)
def test_a_changed_file_is_not_used(released, name, use):
    content = bytearray((released / name).read_bytes())
    content[4] ^= 1
    (released / name).write_bytes(content)
    with pytest.raises(DataError, match=f"{name} is changed: its SHA-256"):
        USES[use](featmill.open(released))


def shards(manifest, split="train"):
    return manifest["splits"][split]["shards"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda manifest: shards(manifest).pop(), "train has 239 records, but the shards that it lists have 119"),
        (lambda manifest: shards(manifest).append(shards(manifest)[0]), "lists train/train-00000.* 2 times"),
        (lambda manifest: shards(manifest, "val")[1].update(shards(manifest, "val")[0]), "2 times"),
        (lambda manifest: shards(manifest, "val")[0].update(path=shards(manifest)[0]["path"]), "2 times"),
        (lambda manifest: manifest["splits"].pop("val"), "299 rows were accepted, but the splits .* have 239"),
        (lambda manifest: manifest["rows"].update(read=301), "rows read are not the sum"),
        (lambda manifest: shards(manifest)[0].pop("sha256"), "an entry lacks 'sha256'"),
        (lambda manifest: shards(manifest)[0].update(records="119"), "an entry has the wrong type"),
        (lambda manifest: manifest["splits"]["val"].pop("shards"), "The list of files in"),
    ],
)
def test_a_manifest_that_contradicts_itself_doesnt_open(occupied, edit, message):
    manifest = json.loads((occupied / "manifest.json").read_text())
    edit(manifest)
    (occupied / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(DataError, match=message):
        featmill.open(occupied)
    assert command("verify", occupied).exit_code == 1
