import json
import os
import subprocess
import sys

import pytest

import featmill
from featmill import Spec
from featmill.pipelines import fingerprint as fingerprints
from tests.building import ROOT, column, command, write

SPEC = """\
params:
  least: {type: int, default: 0}
input: {files: "*.csv"}
filter:
  x: {min: "${least}"}
split: {sizes: {train: 1.0}}
output: {serving: false, report: false, shuffle: false}
features:
  x: {type: int}
"""
MANIFEST = {"format_version": 1, "rows": {}, "splits": {}, "features": {}, "files": {}}
SOURCES = {
    "in/a.csv": "x,photo\n1,a.png\n",
    "table.csv": "x,y\n1,2\n",
    "tokens.txt": "a\n",
    "catalogue.csv": "x\n1\n",
    "photos/a.png": "",
    "photos/manifest.json": "[]",
    "photos/.cache/a.png": "",
    "events.csv": "t\n1\n",
    "module.py": "",
    "old/manifest.json": json.dumps(MANIFEST | {"build_id": "1"}),
}


def spec_in(folder):
    features = {
        "x": {"type": "string", "steps": {"vocabulary": {"file": folder / "tokens.txt"}}},
        "y": {"type": "int", "steps": {"vocabulary": {"include": {"files": folder / "catalogue.csv", "column": "x"}}}},
        "photo": {"type": "image", "read": folder / "photos"},
    }
    source = {"files": folder / "in", "join": {"files": folder / "table.csv", "key": "x"}}
    others = {"preprocessing_fn": f"{folder}/module.py:f", "fitted": {"dataset": folder / "old"}}
    window = {"files": folder / "events.csv", "order_by": "t", "columns": {"n": {"count": True}}}
    return Spec(input=source, features=features, windows={"w": window}, **others)


@pytest.mark.parametrize("changed", [*SOURCES, "in/b.csv", "photos/b.png"])
def test_every_file_that_a_spec_names_is_in_its_fingerprint(tmp_path, changed):
    for name, content in SOURCES.items():
        write(tmp_path / name, content)
    before = fingerprints.fingerprint(spec_in(tmp_path), f"{tmp_path}/out")
    write(tmp_path / "unrelated.csv", "x\n")
    assert fingerprints.fingerprint(spec_in(tmp_path), f"{tmp_path}/out") == before
    write(tmp_path / changed, json.dumps(MANIFEST | {"build_id": "2"}))
    assert fingerprints.fingerprint(spec_in(tmp_path), f"{tmp_path}/out") != before


def test_the_spec_the_code_and_a_files_time_are_in_it_too(tmp_path, monkeypatch):
    data, path = write(tmp_path / "a.csv", "x\n1\n"), write(tmp_path / "spec.yaml", SPEC)

    def fingerprint(**params):
        return fingerprints.fingerprint(Spec.load(path, params), f"{tmp_path}/out")

    found = [fingerprint(), fingerprint(least=1)]
    os.utime(data, (0, 0))
    found.append(fingerprint())
    monkeypatch.setattr(fingerprints, "code_digest", lambda: "other")
    assert len({*found, fingerprint()}) == 4


def test_a_function_given_from_python_has_no_fingerprint(tmp_path):
    spec = Spec(input={"files": write(tmp_path / "a.csv", "x\n")}, features={"x": {"type": "int"}}, preprocessing_fn=id)
    assert fingerprints.fingerprint(spec, f"{tmp_path}/out") is None


def test_a_data_set_is_built_again_only_after_a_change_or_damage(tmp_path):
    write(tmp_path / "a.csv", "x\n1\n2\n")
    spec, out = write(tmp_path / "spec.yaml", SPEC), tmp_path / "out"
    arguments = ["build", spec, "-o", out, "--workers=1", "--json"]
    built = json.loads(command(*arguments, "--set=least=2").stdout)
    assert (built["status"], built["path"], built["params"]) == ("built", str(out), {"least": 2})
    assert built["rows"] == {"read": 2, "accepted": 1, "rejected": 0, "filtered": 1}
    shard_bytes = os.path.getsize(featmill.open(out).files()[0])
    assert built["splits"] == {"train": {"rows": 1, "records": 1, "shards": 1, "bytes": shard_bytes}}

    in_new_process = [sys.executable, "-X", "importtime", "-m", "featmill", *arguments[:4], "--json", "--if-changed"]
    again = subprocess.run([*in_new_process, "--set=least=2"], capture_output=True, text=True, cwd=ROOT, check=True)
    assert json.loads(again.stdout) | {"seconds": 0} == built | {"status": "unchanged", "seconds": 0}
    assert "featmill.spec.model" in again.stderr and " apache_beam" not in again.stderr

    assert json.loads(command(*arguments, "--if-changed").stdout)["status"] == "built"
    data = featmill.open(out)
    assert column(data, "x") == [1, 2]
    assert featmill.build(spec, out, if_changed=True).manifest == data.manifest
    os.remove(data.files()[0])
    assert column(featmill.build(spec, out, if_changed=True, workers=1), "x") == [1, 2]


def test_a_plan_and_a_failure_are_one_object_too(tmp_path):
    arguments = ["build", write(tmp_path / "spec.yaml", SPEC), "-o", tmp_path / "out", "--json"]
    failed = command(*arguments)
    printed = json.loads(failed.stdout)
    assert (failed.exit_code, printed["status"], printed["exit_status"]) == (2, "failed", 2)
    assert "no file matches" in printed["error"] and printed["error"] in failed.stderr
    write(tmp_path / "a.csv", "x\n1\n")
    planned = json.loads(command(*arguments, "--dry-run").stdout)
    assert (planned["status"], planned["inputs"]) == ("planned", {"files": 1, "bytes": 4})
