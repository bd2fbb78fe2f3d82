"""A build removes the earlier data set's files, and no others."""

import json
import os
import shutil

import pytest

from featmill import DataError, SpecError
from featmill.transforms.output_folder import swap_in
from tests.building import write
from tests.faults.harm import begin, contents, holds, publish_copy, staged_copy


def rename_in_manifest(folder, name, new_name):
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace(json.dumps(name), json.dumps(new_name)))


def test_overwrite_keeps_the_users_files(occupied, new, tmp_path):
    write(occupied / "vocab/a[1]*.txt", "the data set's")
    rename_in_manifest(occupied, "vocab/city.txt", "vocab/a[1]*.txt")
    (occupied / "vocab/city.txt").unlink()
    mine = ["notes.txt", "val/notes.txt", "train/more.tfrecord.gz", "vocab/a1.txt", ".git/HEAD", ".featmill-mine/a"]
    for name in mine:
        write(occupied / name, name)
    beside = write(tmp_path / "my out 1ab/manifest.json", "what the folder's name matches as a pattern")

    publish_copy(new.path, occupied, True)

    assert contents(occupied).keys() == contents(new.path).keys() | set(mine)
    assert all((occupied / name).read_text() == name for name in mine)
    assert os.path.exists(beside)


@pytest.mark.parametrize(
    "name", ["test/test-00000-of-00002.tfrecord.gz", "test/test-00000-of-00002.tfrecord.gz/a", "test"]
)
def test_a_file_in_the_way_stops_the_swap_before_it_begins(occupied, new, name):
    write(occupied / name, "mine")
    before = contents(occupied)
    with pytest.raises(DataError, match="is in the way"):
        publish_copy(new.path, occupied, True)
    assert contents(occupied) == before


def test_nothing_is_removed_through_a_link(occupied, new, tmp_path):
    elsewhere = (occupied / "val").rename(tmp_path / "elsewhere")
    (occupied / "val").symlink_to(elsewhere)
    publish_copy(new.path, occupied, True)
    assert len(os.listdir(occupied / "val")) == 2


def test_an_output_that_is_a_link_to_a_folder(occupied, new, tmp_path):
    (tmp_path / "link").symlink_to(occupied)
    publish_copy(new.path, tmp_path / "link", True)
    assert holds(occupied, new)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a/thesis.tex", "", "not a featmill data set, such as a/thesis.tex"),
        ("manifest.json", '{"name": "a web app"}', "not that of a featmill data set"),
        ("manifest.json", "{", "is damaged"),
    ],
)
def test_overwrite_refuses_a_folder_that_is_no_data_set(output, name, content, message):
    write(output / name, content)
    with pytest.raises(SpecError, match=message):
        begin(output, overwrite=True)


def test_a_manifest_that_points_outside_is_refused(occupied):
    rename_in_manifest(occupied, "spec.yaml", "../spec.yaml")
    with pytest.raises(SpecError, match="outside the data set"):
        begin(occupied, overwrite=True)


def test_an_output_that_is_a_file_or_below_one(tmp_path, new):
    file = write(tmp_path / "file", "mine")
    with pytest.raises(SpecError, match="can't be a data set's folder"):
        begin(file, overwrite=True)
    with pytest.raises(DataError, match=r"Can't write to .*file/out: Not a directory"):
        publish_copy(new.path, f"{file}/out", False)


def test_a_folder_with_only_hidden_files_counts_as_empty(output, new):
    write(output / ".gitkeep", "")
    publish_copy(new.path, output, False)
    assert contents(output).keys() == contents(new.path).keys() | {".gitkeep"}


def test_a_file_may_take_the_place_of_an_earlier_folder_and_may_have_two_names(occupied, new):
    shutil.rmtree(occupied / "rejects")
    job = begin(occupied, overwrite=True)
    files, manifest = staged_copy(job, new.path)
    swap_in(job, files | {"val": files["spec.yaml"]}, manifest)
    assert (occupied / "val").read_text() == (occupied / "spec.yaml").read_text()
