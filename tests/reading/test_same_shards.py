"""The same rows in each format give byte for byte the same shards."""

import gzip
import json
import random
from datetime import datetime, timedelta

from tests.building import build, rejects, write
from tests.reading.tables import avro_bytes, csv_text, example, json_lines, parquet_bytes, tfrecord_bytes, workbook

FEATURES = {
    "id": {"type": "int"},
    "price": {"type": "float", "steps": [{"fill": {"with": "mean"}}, "zscore"]},
    "paid": {"type": "bool"},
    "at": {"type": "timestamp"},
    "town": {"type": "string", "optional": True, "steps": ["vocabulary"]},
    "tags": {"type": "string", "shape": [None], "steps": ["vocabulary"]},
    "point": {"type": "float", "shape": [2], "steps": ["minmax"]},
    "size": {"type": "int"},
}
AVRO_TYPES = {
    "id": "long",
    "price": ["null", "double"],
    "paid": "boolean",
    "at": {"type": "long", "logicalType": "local-timestamp-millis"},
    "town": ["null", "string"],
    "tags": {"type": "array", "items": "string"},
    "point": {"type": "array", "items": "float"},
}


def make_rows():
    """An Example holds only float32, so the floats are eighths."""
    chance = random.Random(0)
    return [
        {
            "id": number,
            "price": chance.choice([None, *(chance.randrange(9999) / 8 for _ in range(4))]),
            "paid": chance.random() < 0.5,
            "at": datetime(2020, 1, 1) + timedelta(seconds=chance.randrange(10**8)),
            "town": chance.choice([None, "Zürich", 'a "b", c', "two\nlines", "007"]),
            "tags": chance.choices("abc", k=chance.randrange(3)),
            "point": [chance.randrange(80) / 8 for _ in range(2 + (number == 150))],
        }
        for number in range(200)
    ]


def test_every_format_gives_the_same_shards(tmp_path):
    rows = make_rows()
    contents = {
        "t.csv": csv_text(rows),
        "t.jsonl": json_lines(rows),
        "t.json.gz": gzip.compress(json.dumps(rows, default=str, indent=1).encode()),
        "t.parquet": parquet_bytes(rows, row_group_size=30),
        "t.avro": avro_bytes(rows, AVRO_TYPES, sync_interval=500),
        "t.tfrecord": tfrecord_bytes(tmp_path, map(example, rows)),
        "t.xlsx": workbook(data=[rows[0], *(row.values() for row in rows)]),
    }
    sizes = write(tmp_path / "sizes.csv", csv_text([{"id": number, "size": number % 7} for number in range(200)]))
    # Each format is a split of one build. They share the fit, so only their rows can make their shards differ.
    splits = ["train", *(name.split(".")[1] for name in list(contents)[1:])]
    files = {split: write(tmp_path / name, contents[name]) for split, name in zip(splits, contents, strict=True)}
    spec = {
        "input": {"files": files, "join": {"files": sizes, "key": "id"}},
        "features": FEATURES,
        "rejects": {"max_fraction": 0.01},
        "output": {"shuffle": False},
    }
    data = build(spec, tmp_path / "out", unit_bytes=4000)
    hashes = {split: [shard["sha256"] for shard in data.manifest["splits"][split]["shards"]] for split in splits}
    assert hashes["train"] and hashes == dict.fromkeys(splits, hashes["train"])
    rejected = sorted((row["file"], row["record"], row["reason"]) for row in rejects(data))
    assert rejected == [(path, 151, "has the shape [3], not [2]") for path in sorted(files.values())]
    formats = [file["settings"]["format"] for file in data.manifest["inputs"]]
    assert formats == [name.split(".")[1] for name in contents]
