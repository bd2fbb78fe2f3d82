import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from PIL import Image

import featmill
from tests.building import build, column, command, records, rejects, write
from tests.drafting.drafts import ROWS, csv_of, draft, left_out

PADDED = {"vocabulary": {"reserved": ["<pad>"]}}
WORDS = ["lower", {"replace": {"pattern": r"[[:punct:]\pP\pZ]+", "with": " "}}, "split", PADDED]


def lines_of(template, rows=ROWS):
    return "".join(template.format(n=n * 7 % 23, kind="abc"[n % 3]) + "\n" for n in rows)


def test_each_sort_of_column_gets_its_feature(tmp_path):
    path = csv_of(
        tmp_path,
        row=ROWS,
        uuid=[f"u-{n * 7919}" for n in ROWS],
        same=["x"] * 60,
        blank=[""] * 60,
        zip=[f"{n % 9:05}" for n in ROWS],
        store_id=[n % 7 for n in ROWS],
        height=["?" if n == 5 else 150 + n * 37 % 50 + 0.5 for n in ROWS],
        income=[10**7 if n == 0 else n * 13 % 40 for n in ROWS],
        member=["yes" if n % 3 else "no" for n in ROWS],
        born=[f"2020-01-{n % 28 + 1:02}" for n in ROWS],
        due=[f"0{n % 9 + 1}/04/2020" for n in ROWS],
        review=[f"it was the {n} best thing" for n in ROWS],
        tags=[f'"[{n % 4}, 5]"' if n % 2 else "[]" for n in ROWS],
        sold=["" if n == 7 else "ab"[n % 2] for n in ROWS],
    )
    spec, text = draft(path, label="SOLD")
    assert spec["features"] == {
        "sold": {"type": "string", "steps": [{"label": {"classes": ["a", "b"]}}]},
        "zip": {"type": "string", "steps": ["vocabulary"]},
        "store_id": {"type": "int", "steps": ["vocabulary"]},
        "height": {"type": "float", "steps": [{"fill": {"with": "median"}}, "zscore"]},
        "income": {"type": "int", "steps": ["log1p", "zscore"]},
        "member": {"type": "bool"},
        "born_weekday": {"from": "born", "type": "timestamp", "steps": [{"date_part": "weekday"}]},
        "due": {"type": "string", "steps": ["vocabulary"]},
        "review": {"type": "string", "steps": WORDS},
        "tags": {"type": "int", "shape": [None], "steps": [{"vocabulary": {"reserved": [-2]}}]},
    }
    reasons = {name: reason.partition(":")[0] for name, (_, reason) in left_out(text).items()}
    assert reasons.pop("born").startswith("2020-01-01 to 2020-01-28")
    assert reasons == {"row": "id-like", "uuid": "id-like", "same": "constant", "blank": "empty"}
    assert "`input.time_format` (day_first or month_first)" in text
    assert (spec["input"]["missing"], spec["split"]["stratify_by"]) == (["?"], "sold")

    data = build(spec, tmp_path / "out")
    assert data.manifest["rows"] == {"read": 60, "accepted": 59, "rejected": 0, "filtered": 1}
    assert sorted(data.vocabulary("zip").tokens)[0] in ("00000", b"00000")


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", lines_of("{n},{kind}"), {"delimiter": ",", "columns": ["c1", "c2"]}),
        ("a.csv", lines_of("{kind};x{kind}"), {"delimiter": ";", "columns": ["c1", "c2"]}),
        ("a.csv", lines_of("{n}.5"), {"delimiter": ",", "columns": ["c1"]}),
        ("a.csv", "size,kind\n" + lines_of("{n},{kind}"), {}),
        ("a.csv", "size,kind\n1,a\n", {}),
        ("a.csv", "kind,2019,2020,2021\n" + lines_of("{kind},{n},{n}1,5"), {}),
        ("a.csv", "0,1,2\n" + lines_of("{n},1,{n}.5"), {}),
        (
            "a.csv",
            "My data\n" + lines_of("{n},{kind},1"),
            {"delimiter": ",", "columns": ["c1", "c2", "c3"], "skip_rows": 1},
        ),
        ("a.csv", "size,kind\n" + lines_of("{n},{kind}") + "# the end\n", {"comment": "#"}),
        ("a.csv", "color,size\n" + lines_of("#ff{kind},{n}"), {}),
        ("a.tsv", "size\ttext\n" + lines_of("{n}\t{kind}") + '1\t"so she said\n2\t"no" to it\n', {"quote": None}),
        ("a.txt", "size|kind\n" + lines_of("{n}|{kind}"), {"format": "csv", "delimiter": "|"}),
        ("a.dat", lines_of("  {n}   {n}.5"), {"format": "csv", "delimiter": "whitespace", "columns": ["c1", "c2"]}),
        ("a.log", lines_of('{{"size": {n}}}'), {"format": "jsonl"}),
        ("a.txt", lines_of("so, {kind} is one of {n}") + lines_of("{kind} it is"), {}),
        ("a.csv", "size,kind\n" + lines_of("{n},{kind}") + '"1,338",a\n', {"decimal": "."}),
        ("a.csv", "size;kind\n" + lines_of("1{n},125;{kind}"), {"decimal": ","}),
        ("a.csv", "size,kind\n" + lines_of("{n},{kind}") + "-999,a\n" * 3, {"missing": [-999]}),
        ("a.csv", "size,debt\n" + lines_of("{n},-{n}00") + "-999,-999\n" * 3, {"missing_in": {"size": [-999]}}),
        ("a.csv", "size,region\n" + lines_of("{n},{kind}") + "1,NA\n", {}),
        ("a.csv", "size,region\n" + lines_of("{n},{kind}") + "NA,NA\n--,a\n", {"missing": ["--", "NA"]}),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_the_options_that_a_file_needs(name, content, options, tmp_path):
    path = write(tmp_path / name, content)
    spec, _ = draft(path)
    assert spec["input"] == {"files": path} | options
    assert "rejects" not in spec


def test_a_header_can_be_stated(tmp_path):
    path = write(tmp_path / "a.csv", "x,y\nz,w\n")
    assert list(draft(path)[0]["features"]) == ["x", "y"]
    assert list(draft(path, header=False)[0]["features"]) == ["c1", "c2"]


def test_bad_rows_are_allowed_for_and_named(tmp_path):
    path = write(tmp_path / "a.csv", "size,kind\n" + lines_of("{n},{kind}", range(198)) + "12kg,a\n1,a,extra\n")
    spec, text = draft(path)
    assert (spec["features"]["size"]["type"], spec["rejects"]) == ("int", {"max_fraction": 0.01})
    assert "2 of 200 rows would be rejected" in text
    assert [reject["record"] for reject in rejects(build(spec, tmp_path / "out"))] == [199, 200]


def test_a_draft_from_a_sample_builds_on_what_it_has_not_seen(tmp_path):
    rows = lines_of("{n},{kind},{kind}," + "x" * 200, range(12_000))
    path = write(tmp_path / "a.csv", f"size,kind,label,padding\n{rows},,late,\noops,a,a,\n")
    spec, text = draft(path, label="label", sample_bytes=1000)
    assert "from a sample of" in text
    data = build(spec, tmp_path / "out")
    assert data.manifest["rows"] == {"read": 12_002, "accepted": 12_001, "rejected": 1, "filtered": 0}
    assert set(column(data, "label")) == {0, 1, 2, 3}


def test_names_and_values_stay_text(tmp_path):
    names = ["no", "007", "a: b #c", "line\nbreak", "<<", "\x1b[31m", "é\u2028", "a$row_lengths_1", "x{1..3}"]
    rows = [dict.fromkeys(names, ["null", "1e3", "a\nseed: 5"][n % 3]) for n in ROWS]
    path = write(tmp_path / "a [1].jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    spec, text = draft(path, label="no")
    assert [feature.get("from", name) for name, feature in spec["features"].items()] == names[:-1]
    assert all(line.isprintable() for line in text.split("\n"))
    assert spec["features"]["no"]["steps"] == [{"label": {"classes": ["1e3", "a\nseed: 5", "null"]}}]
    assert build(spec, tmp_path / "out").manifest["rows"]["accepted"] == 60


def test_splits_are_taken_from_the_names_of_files(tmp_path):
    train = csv_of(tmp_path, "data/train.csv", x=[n % 9 for n in ROWS], extra=["a", "b"] * 30, y=[0, 1] * 30)
    test = csv_of(tmp_path, "data/test.csv", x=[1.5, 2])
    write(tmp_path / "data/README.md", "Read me. " * 1000)
    spec, text = draft(tmp_path / "data", label="y")
    assert (spec["input"]["files"], spec["unlabeled"]) == ({"train": train, "test": test}, ["test"])
    assert spec["features"]["x"]["type"] == "float"
    assert left_out(text)["extra"][1] == "not in test.csv"
    assert [list(record) for record in records(build(spec, tmp_path / "out"), "test")] == [["x"], ["x"]]
    assert draft(f"train={test}", f"val={train}")[0]["input"]["files"] == {"train": test, "val": train}


def test_typed_files_keep_their_types_and_give_their_lists_a_shape(tmp_path):
    columns = {
        "code": [str(n % 5) for n in ROWS],
        "point": [[n / 2, 1.0] for n in ROWS],
        "words": [["a", "b"][: n % 3] for n in ROWS],
        "user": [{"age": n % 40} for n in ROWS],
    }
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "part-0")
    assert draft(tmp_path / "part-0")[0]["features"] == {
        "code": {"type": "string", "steps": ["vocabulary"]},
        "point": {"type": "float", "shape": [2], "steps": ["zscore"]},
        "words": {"type": "string", "shape": [None], "steps": [PADDED]},
        "user.age": {"type": "int", "steps": ["zscore"]},
    }


def test_numbered_columns_become_a_vector(tmp_path):
    path = csv_of(
        tmp_path, digit=[n % 3 for n in ROWS], **{f"px{at}": [n * at % 255 for n in ROWS] for at in range(40)}
    )
    feature = draft(path, label="digit")[0]["features"]["px"]
    assert feature == {"from": "px{0..39}", "type": "float", "shape": [40], "steps": ["zscore"]}


def test_arrays_side_by_side(tmp_path):
    import tensorflow as tf

    x = np.arange(30 * 4 * 5, dtype=np.uint16).reshape(30, 4, 5)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", np.arange(30) % 2)
    assert list(draft(tmp_path / "x.npy")[0]["features"]) == ["x"]
    spec, _ = draft(tmp_path, label="y")
    assert spec["features"]["x"] == {"type": "tensor", "shape": [4, 5], "dtype": "uint16"}
    for record in records(build(spec, tmp_path / "out"), "val"):
        tensor = tf.io.parse_tensor(record["x"][0], tf.uint16).numpy()
        assert (tensor == x[tensor[0, 0] // 20]).all()
        assert record["y"] == [tensor[0, 0] // 20 % 2]


def test_sentence_pairs_and_folders_of_documents(tmp_path):
    for language in ("en", "vi"):
        write(tmp_path / f"pairs/talks.{language}", "".join(f"this is line {n} of it\n" for n in ROWS))
    spec, _ = draft(tmp_path / "pairs")
    assert list(spec["input"]["files"]["aligned"]) == list(spec["features"]) == ["en", "vi"]

    for n in range(30):
        write(tmp_path / f"reviews/{['neg', 'pos'][n % 2]}/{n}.txt", f"Film {n} was quite a film.\nTruly.")
    spec, _ = draft(tmp_path / "reviews")
    assert spec["features"]["text"] == {"from": "content", "type": "string", "steps": WORDS}
    assert spec["features"]["label"]["steps"] == [{"label": {"classes": ["neg", "pos"]}}]


def test_a_folder_of_photos_from_the_command_line(tmp_path, monkeypatch):
    for n in range(30):
        path = tmp_path / f"photos/{['cat', 'dog', 'eel'][n % 3]}/{n}.{'png' if n == 4 else 'JPG'}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L" if n == 5 else "RGB", (8 + n % 2, 12), (n % 3 * 100,) * (1 if n == 5 else 3)).save(path)
    write(tmp_path / "photos/cat/Thumbs.db", bytes(100_000))
    write(tmp_path / "photos/dog/cut.JPG", b"\xff\xd8\xff")
    monkeypatch.chdir(tmp_path)
    result = command("init", "photos/", "-o", "specs/photos.yaml")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "1 of 31 rows would be rejected" in result.stderr
    assert '"../photos/**/*.JPG"' in (tmp_path / "specs/photos.yaml").read_text()

    data = build("specs/photos.yaml", "out")
    images, labels = next(iter(featmill.load(data.path, batch_size=30, label="label")))
    assert images["image"].shape[1:] == (12, 12, 3)
    assert np.abs(np.mean(images["image"], axis=(1, 2, 3)) - 100 * labels.numpy()).max() < 3


def test_the_command_prints_a_spec_and_replaces_no_file_unasked(tmp_path):
    path = csv_of(tmp_path, size=[1, 2, 3])
    assert command("init", path).stdout == draft(path)[1]
    spec = write(tmp_path / "spec.yaml", "mine")
    assert command("init", path, "-o", spec).exit_code == 2
    assert command("init", path, "-o", path, "--overwrite").exit_code == 2
    assert (tmp_path / "spec.yaml").read_text() == "mine"
    assert command("init", path, "-o", spec, "--overwrite").exit_code == 0
    assert "files: table.csv " in (tmp_path / "spec.yaml").read_text()


@pytest.mark.parametrize(
    ("name", "content", "flags", "status", "message"),
    [
        ("a.csv", "size\n1\n", ["--label", "sise"], 2, "Did you mean 'size'?"),
        ("a.csv", "size,y\n1,\n", ["--label", "y"], 1, "has no value"),
        ("a.csv", "size\n1\n", ["--encoding", "utf-9"], 2, "--encoding: 'utf-9' is no text encoding"),
        ("a.csv", "size\n1\n", ["--format", "cvs"], 2, "Did you mean 'csv'?"),
        ("a.csv", "size\n1\n", ["nowhere.csv"], 2, "No file matches"),
        ("a.csv", "size\n", [], 1, "has no rows"),
        ("a.csv", "", [], 1, "has no rows"),
        ("a.csv", b"name\ncaf\xe9\n", [], 1, "--encoding"),
        ("a.txt", b"caf\xe9 au lait\n", [], 1, "--encoding"),
        ("a.bin", bytes(range(256)), [], 2, "no format that featmill knows"),
        ("a.parquet", "size\n1\n", [], 1, "a.parquet"),
    ],
    ids=str,
)
def test_mistakes(name, content, flags, status, message, tmp_path):
    result = command("init", write(tmp_path / name, content), *flags)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr
