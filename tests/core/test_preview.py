"""`featmill preview`."""

import re

import pytest
import yaml
from PIL import Image

from featmill import Spec
from featmill.plan import preview
from featmill.plan.preview import Preview
from featmill.storage.files import FILES
from tests.building import PENGUINS, ROOT, command, write
from tests.serving.encoding import run_without_tensorflow

PREVIEWS = """
from featmill.pipelines.cli.main import main
for spec in sys.argv[1:]:
    main(["preview", spec], standalone_mode=False)
"""
EVENTS = "user,time,price\na,1,1\na,2,2\na,2,2\nb,3,oops\nb,4,8\n"


def spec_file(folder, text, features, **sections):
    content = {"input": {"files": write(folder / "rows.csv", text)}, "features": features, **sections}
    return write(folder / "spec.yaml", yaml.safe_dump(content, sort_keys=False))


def cells(output):
    return [re.split(r"\s{2,}", line.strip()) for line in output.splitlines()]


def values(spec, rows=1000):
    found = Preview.of(Spec.load(spec), FILES, rows)
    shown = found.encoded(found.fit(), rows)
    return found, [{name: one[name][0].as_py() for name, one in row.encoded.items()} for row in shown]


def test_raw_values_stand_beside_those_of_a_fit_on_the_first_rows(tmp_path):
    spec = spec_file(tmp_path, "x\nbad\n1\n3\n100\n", {"z": {"from": "x", "type": "int", "steps": ["zscore"]}})
    done = command("preview", spec, "--rows", 3)
    assert done.exit_code == 0
    assert [line for line in cells(done.stdout) if line[0] == "z"] == [["z", 'x: "1"', "-1.0"], ["z", 'x: "3"', "1.0"]]
    assert "rows.csv, record 2\n" in done.stdout
    assert "3 rows read: 2 accepted, 1 rejected, 0 filtered." in done.stdout
    assert re.search(r"1 row, z: not an integer.*record 1: 'bad'", done.stdout)
    assert "a build stops above `rejects.max_fraction`" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["rows.csv", "spec.yaml"]


def test_set_and_input(tmp_path):
    sections = {"params": {"least": {"type": "int"}}, "filter": {"x": {"min": "${least}"}}}
    spec, other = spec_file(tmp_path, "x\n1\n", {"x": {"type": "int"}}, **sections), tmp_path / "other.csv"
    done = command("preview", spec, "--set", "least=5", "--input", write(other, "x\n4\n6\n"))
    assert [line for line in cells(done.stdout) if line[0] == "x"] == [["x", '"6"', "6"]]
    assert "All these rows are filtered" in command("preview", spec, "--set", "least=5").stderr
    assert command("preview", spec).exit_code == 2


def test_windows_joins_and_dedup_over_several_files(tmp_path):
    write(tmp_path / "rows-1.csv", EVENTS)
    write(tmp_path / "rows-2.csv", "user;time;price\na;5;0,5\na;1;1\n")
    join = {"files": write(tmp_path / "users.csv", "user,age\na,30\nb,40\n"), "key": "user"}
    rates = {"files": write(tmp_path / "rates.csv", "time,rate\n0,10\n3,20\n"), "columns": {"now": {"newest": "rate"}}}
    spec = {
        "input": {"files": str(tmp_path / "rows-*.csv"), "join": join},
        "windows": {
            "own": {"per": ["user"], "order_by": "time", "columns": {"spend": {"sum": "price"}}},
            "rate": {"order_by": "time", **rates},
        },
        "dedup": {"by": ["user", "time"]},
        "features": {"price": {"type": "float"}, "own.spend": {}, "rate.now": {}, "age": {}},
    }
    found, rows = values(spec)
    assert [list(row.values()) for row in rows] == [[1, 0, 10, 30], [2, 2, 10, 30], [8, 0, 20, 40], [0.5, 6, 20, 30]]
    assert (found.read, found.filtered, [one.count for one in found.rejects], found.notes) == (7, 2, [1], [])


def test_a_large_table_is_joined_and_a_note_says_if_it_was_not_read_whole(tmp_path, monkeypatch):
    join = {"files": write(tmp_path / "users.csv", "user,age\na,30\nc,40\n"), "key": "user"}
    spec = {"input": {"files": write(tmp_path / "rows.csv", EVENTS), "join": join}}
    spec["features"] = {"age": {"optional": True}}
    preflight = preview.preflight
    monkeypatch.setattr(preview, "preflight", lambda *given: preflight(*given, join_bytes=0))
    found, rows = values(spec)
    assert ([row["age"] for row in rows], found.notes) == ([30, 30, 30, None, None], [])
    monkeypatch.setattr(preview, "MOST_BYTES", 10)
    assert "Only the first 2 rows" in values(spec)[0].notes[0]


def test_unlabeled_rows_are_shown_without_labels_and_not_fitted_on(tmp_path):
    features = {"x": {"type": "int", "steps": ["minmax"]}, "y": {"type": "string", "steps": ["label"]}}
    sections = {"labels": ["y"], "unlabeled": ["test"], "split": {"by_column": "part"}}
    spec = spec_file(tmp_path, "x,y,part\n0,a,train\n2,b,train\n4,,test\n", features, **sections)
    assert values(spec)[1] == [{"x": 0, "y": 0}, {"x": 1, "y": 1}, {"x": 2}]


def test_a_fit_that_fails_hides_no_reject(tmp_path):
    features = {"x": {"type": "int", "optional": True, "steps": ["zscore"]}, "y": {"type": "int"}}
    done = command("preview", spec_file(tmp_path, "x,y\n,1\n,no\n3,1\n", features), "--rows", 2)
    assert done.exit_code == 1
    assert "y: not an integer" in done.stdout
    assert "'x' has no value in train" in done.stderr
    assert "--rows" in done.stderr


@pytest.mark.parametrize("name", ["[red]x", "x\x1b[2J"])
def test_text_stays_text(tmp_path, name):
    text = f'{name},n\n"[bold]\x1b[31m\x9b\u202e:smile:\nz",1\nb,\x1b[1m\n'
    done = command("preview", spec_file(tmp_path, text, {name: {"type": "string"}, "n": {"type": "int"}}))
    assert not re.search("[\x1b\x9b\u202e]", done.output)
    assert done.stdout.count(r'"[bold]\u001b[31m\u009b\u202e:smile:\nz"') == 2


def test_it_needs_neither_beam_nor_tensorflow(tmp_path):
    Image.new("RGB", (4, 4), (7, 8, 9)).save(tmp_path / "a.png")
    image = {"type": "image", "read": ".", "steps": [{"resize": {"height": 1, "width": 1}}, {"store": "tensor"}]}
    specs = PENGUINS, ROOT / "examples/plugin/trips.yaml", spec_file(tmp_path, "photo\na.png\n", {"photo": image})
    program = PREVIEWS
    output = run_without_tensorflow(program, *specs).decode()
    assert "344 rows read: 342 accepted, 2 rejected" in output
    assert re.search(r"km_to_paris .* 343\.5", output)
    assert re.search(r'"a.png" .*"values": \[\[\[7, 8, 9\]\]\]', output)
