"""Every row is accounted for, only train is fitted on, and the records don't depend on how the work was cut."""

import csv
import gzip
import io
import random
from pathlib import Path

import pytest

from featmill import Spec
from featmill.readers.listing.units import list_files
from featmill.storage.files import FILES
from tests.building import build, column, records, rejects, serialized, shard_hashes, write

ROWS = 3000
BAD = set(range(5, ROWS, 97))
TINY = {"unit_bytes": 6000, "fit_group_bytes": 30_000}


def make_rows():
    rng = random.Random(0)
    return [
        {
            "id": id,
            "amount": "oops" if id in BAD else rng.choice(["", rng.lognormvariate(0, 5), 1.7e9 + id]),
            "word": rng.choice([f"w{int(rng.paretovariate(0.5))}", f'two\r\nlines, "{id % 7}", too']),
            "keep": int(id % 11 != 0),
        }
        for id in range(ROWS)
    ]


def spec_for(folder, rows, **output):
    for index, start in enumerate((0, 2000)):
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows[start : 2000 + index * ROWS])
        write(folder / f"{index}.csv", text.getvalue())
    features = {
        "id": {"type": "int"},
        "amount": {"type": "float", "steps": [{"fill": {"with": "median"}}, "log1p", "zscore"]},
        "bucket": {"from": "amount", "type": "float", "optional": True, "steps": [{"bucketize": 7}]},
        "word": {"type": "string", "steps": [{"vocabulary": {"min_count": 2, "top_k": 40, "oov_buckets": 3}}]},
    }
    return {
        "input": {"files": f"{folder}/*.csv"},
        "features": features,
        "filter": {"keep": {"one_of": [1]}},
        "rejects": {"max_fraction": 0.05},
        "output": {"shards": {"train": 3}, **output},
    }


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("promises")
    spec = spec_for(folder, make_rows())
    return spec, build(spec, folder / "out")


def test_every_row_is_written_rejected_or_filtered_once(built):
    _, data = built
    filtered = set(range(0, ROWS, 11))
    written = [id for split in data.splits for id in column(data, "id", split)]
    rejected = [
        (Path(one["file"]).name, one["record"], one["value"], one["raw"].split(",")[0]) for one in rejects(data)
    ]
    assert sorted(written) == sorted(set(range(ROWS)) - BAD - filtered)
    assert rejected == [(f"{id // 2000}.csv", id % 2000 + 1, "oops", str(id)) for id in sorted(BAD - filtered)]
    counts = {"read": ROWS, "accepted": len(written), "rejected": len(rejected), "filtered": len(filtered)}
    assert data.manifest["rows"] == counts
    assert written[:100] != sorted(written[:100])


@pytest.mark.parametrize("tuning", [{"workers": 2}, {"workers": 2, **TINY}, {"by_reference": False, **TINY}])
def test_shards_are_the_same_bytes_for_any_workers_and_work_units(built, tmp_path, tuning):
    spec, first = built
    again = build(spec, tmp_path, **tuning)
    assert shard_hashes(again) == shard_hashes(first)
    assert (again.manifest["fitted"], rejects(again)) == (first.manifest["fitted"], rejects(first))


def test_a_shuffle_in_two_levels_through_small_buckets_gives_the_same_records(built, tmp_path):
    spec, first = built
    again = build(spec, tmp_path, bucket_bytes=3000, direct_fanout=1, **TINY)
    for split in first.splits:
        assert list(serialized(again, split)) == list(serialized(first, split))


def test_changing_val_and_test_rows_changes_no_fitted_value(built, tmp_path):
    _, first = built
    rows = make_rows()
    for id in column(first, "id", "val") + column(first, "id", "test"):
        rows[id] |= {"amount": 1e30, "word": "leaked"}
    changed = build(spec_for(tmp_path, rows), tmp_path / "out")
    assert changed.manifest["fitted"] == first.manifest["fitted"]
    assert changed.vocabulary("word").tokens == first.vocabulary("word").tokens
    assert records(changed) == records(first)
    assert records(changed, "test") != records(first, "test")


def test_train_is_numbered_first_so_the_size_of_test_draws_no_other_sample(tmp_path):
    files = {split: write(tmp_path / f"{split}.csv", "x\n1\n") for split in ("test", "train")}
    spec = Spec.load({"input": {"files": files}, "features": {"x": {"type": "int"}}})
    assert [file.split for file in list_files(spec, FILES)] == ["train", "test"]


def test_more_shards_than_rows_lose_nothing_and_keep_the_order(tmp_path):
    file = write(tmp_path / "a.csv", "id\n" + "".join(f"{id}\n" for id in range(100)))
    spec = {"input": {"files": file}, "features": {"id": {"type": "int"}}, "split": {"sizes": {"train": 1}}}
    data = build(spec | {"output": {"shards": 300, "shuffle": False}}, tmp_path / "out")
    assert column(data, "id") == list(range(100))
    assert Path(data.files()[299]).relative_to(data.path) == Path("train/train-00299-of-00300.tfrecord.gz")


def test_shards_by_size(built, tmp_path):
    spec, first = built
    data = build(spec | {"output": {"shard_size": "20kB"}}, tmp_path)
    sizes = [len(gzip.decompress(Path(path).read_bytes())) for path in data.files()]
    assert all(15_000 < size < 21_000 for size in sizes)
    assert records(data) == records(first)
