"""A build removes the earlier data set's files, and no others."""

import json
import os
import shutil

import pytest

from featmill import DataError, SpecError
from featmill.publishing.output_folder import swap_in
from tests.building import AS_GIVEN, build, column, write
from tests.faults.harm import begin, contents, holds, make_spec, publish_copy, staged_copy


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


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path_template": {"train": "data", "test": "data/a/test"}}, "makes data both a file and a folder"),
        ({"path_template": "{split}.gz", "shards": 2}, "gives train.gz to two shards"),
        ({"path_template": "all-{shard}.gz"}, "gives all-0.gz to two shards"),
        ({"path_template": "\u00e9" * 126 + "{split}"}, "is over 255 bytes"),
    ],
)
def test_shard_paths_that_cant_be_written_are_a_spec_error(source, occupied, old, options, message):
    with pytest.raises(SpecError, match=f"output.path_template: .*{message}"):
        build(make_spec(source) | {"output": options}, occupied, overwrite=True)
    assert contents(occupied) == contents(old.path)


def test_a_clash_that_only_the_number_of_shards_reveals_stops_the_swap_before_it_begins(occupied, old, new):
    job = begin(occupied, overwrite=True)
    files, manifest = staged_copy(job, new.path)
    with pytest.raises(SpecError, match="makes data both a file and a folder"):
        swap_in(job, files | dict.fromkeys(["data", "data/1"], files["spec.yaml"]), manifest)
    assert holds(occupied, old)


def test_a_build_never_reads_its_own_output(tmp_path):
    write(tmp_path / "in/rows/a.jsonl", '{"record": 1}\n{"record": "bad"}\n')
    write(tmp_path / "in/table.jsonl", '{"record": 1, "file": "mine"}\n')
    write(tmp_path / "in/out/.keep", "")
    (tmp_path / "in/rows/link").symlink_to(tmp_path / "in/out")
    # The rejects of the first build have both columns, and would match both patterns.
    spec = AS_GIVEN | {
        "input": {
            "files": f"{tmp_path}/in/rows",
            "join": [{"files": f"{tmp_path}/in/**/*[e0].jsonl", "key": "record"}],
        },
        "features": {"record": {"type": "int"}, "file": {"type": "string"}},
        "rejects": {"max_fraction": 0.5},
    }
    for _ in range(2):
        data = build(spec, tmp_path / "in/out", overwrite=True)
        assert (data.manifest["rows"]["read"], column(data, "file")) == (2, [b"mine"])
        assert [os.path.basename(table["path"]) for table in data.manifest["joined"]] == ["table.jsonl"]
