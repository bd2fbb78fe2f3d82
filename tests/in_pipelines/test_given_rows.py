"""`rows | BuildDataset(...)`."""

import datetime
import os
import random
from collections import Counter
from decimal import Decimal

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest

import featmill
from featmill import DataError, Spec, SpecError
from featmill.pipelines import BuildDataset
from featmill.pipelines.build_dataset import RunJob
from featmill.plan import content_order
from featmill.plan.plan import Plan
from featmill.plan.validation import validate
from featmill.readers.given_rows import as_row_or_table, given_batches
from featmill.staging.job import Tuning
from featmill.storage.files import FILES
from featmill.transforms.reading.order_rows import job_for_rows
from tests.building import records, rejects, shard_hashes
from tests.in_pipelines.running import QUICK, counters, plain_pipeline

SPEC = {
    "input": {"types": {"keep": "int"}},
    "filter": {"keep": {"min": 1}},
    "features": {
        "id": {"type": "int"},
        "city": {"from": "home.city", "type": "string", "steps": ["vocabulary"]},
        "x": {"type": "float", "optional": True},
        "tags": {"type": "string", "shape": [None]},
    },
    "rejects": {"max_fraction": 0.1},
    "output": QUICK,
}


def row(id, keep=1):
    x = None if id is None or id % 7 == 0 else id / 4
    return {"id": id, "home": {"city": f"c{(id or 0) % 3}"}, "x": x, "tags": ["t"] * ((id or 0) % 3), "keep": keep}


ROWS = [*map(row, range(100)), *[row(5)] * 60, row(None), row(None), row(500, keep=0)]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The same rows three ways in one pipeline: as dicts, as Arrow batches, and mixed, in many small buckets."""
    folder, pipeline = tmp_path_factory.mktemp("rows"), plain_pipeline(direct_num_workers=2)
    others = random.Random(0).sample(ROWS, len(ROWS))
    batches = pa.Table.from_pylist(others).to_batches(17)
    mixed = [pa.Table.from_pylist(others[:90]), *(beam.Row(**one) for one in others[90:120]), *others[120:]]
    stamped = pipeline | "Dicts" >> beam.Create(ROWS) | beam.Map(lambda one: beam.window.TimestampedValue(one, 5))
    _ = stamped | beam.WindowInto(beam.window.FixedWindows(1)) | "dicts" >> BuildDataset(SPEC, folder / "dicts")
    _ = pipeline | "Batches" >> beam.Create(batches) | "arrow" >> BuildDataset(SPEC, folder / "arrow")
    job = job_for_rows(Spec.load(SPEC), folder / "mixed", False, Tuning(1500, direct_fanout=1, by_reference=False))
    _ = pipeline | "Mixed" >> beam.Create(mixed).with_output_types(object) | RunJob(job)
    result = pipeline.run()
    return {name: featmill.open(folder / name) for name in ("dicts", "arrow", "mixed")}, result


def test_every_row_is_written_as_often_as_it_came(built):
    data = built[0]["dicts"]
    written = [record for split in data.splits for record in records(data, split)]
    assert data.manifest["rows"] == {"read": 163, "accepted": 160, "rejected": 2, "filtered": 1}
    assert data.splits == {"train": 128, "val": 16, "test": 16}
    assert Counter(record["id"][0] for record in written) == Counter([*range(100), *[5] * 60])
    cities = list(data.vocabulary("city").tokens)
    for record in written:
        given = row(record["id"][0])
        assert record.get("x", [None]) == [given["x"]]
        assert record["tags"] == [b"t"] * len(given["tags"])
        assert cities[record["city"][0]] == given["home"]["city"]
    assert not [name for name in os.listdir(data.path) if name.startswith(".")]


@pytest.mark.parametrize("form", ["arrow", "mixed"])
def test_neither_order_nor_batching_nor_form_changes_a_byte(built, form):
    assert shard_hashes(built[0][form]) == shard_hashes(built[0]["dicts"])
    assert rejects(built[0][form]) == rejects(built[0]["dicts"])


def test_a_reject_shows_its_row(built):
    found = rejects(built[0]["dicts"])
    assert [(one["file"], one["record"], one["feature"]) for one in found] == [
        ("<rows>", 161, "id"),
        ("<rows>", 162, "id"),
    ]
    assert found[0]["raw"].startswith('{"id": null, "home": {"city": "c0"}')


def test_each_build_has_its_own_counters(built):
    for step in ("dicts", "arrow"):
        counted = counters(built[1], step)
        assert (counted["rows_read"], counted["rows_rejected"], counted["rows_written"]) == (163, 2, 160)


@pytest.mark.parametrize(
    ("rows", "message"),
    [([], "has no rows"), ([{"idd": 1}], "has the key 'id'"), (["1,2"], "type str is no row")],
)
def test_bad_rows_fail_the_job(tmp_path, rows, message):
    pipeline = plain_pipeline()
    spec = {"features": {"id": {"type": "int", "optional": True}}, "output": QUICK}
    _ = pipeline | beam.Create(rows) | BuildDataset(spec, tmp_path)
    with pytest.raises(Exception, match=message):
        pipeline.run()
    assert not (tmp_path / "manifest.json").exists()


@pytest.mark.parametrize(
    ("change", "message"), [({"input": {}}, "input.types"), ({"split": {"in_order": True}}, "have no order")]
)
def test_what_needs_files_is_refused_early(tmp_path, change, message):
    with pytest.raises(SpecError, match=message):
        job_for_rows(Spec.load(SPEC | change), tmp_path, False)


def read(feature, elements, **options):
    """The accepted values of the column v, and the numbers of the rows that are rejected."""
    plan = Plan.of(Spec.load({"input": options, "features": {"v": feature}}))
    (batch,) = given_batches(list(map(as_row_or_table, elements)), plan.reader("train", FILES).wanted, plan.spec.input)
    validated = validate(plan, "train", batch.raw, FILES)
    values = validated.accepted.arrays[plan.columns_of("train")[0].column.key]
    return values.to_pylist(), validated.rejects["record"].to_pylist()


NOON = datetime.datetime(1970, 1, 2, 12)
EAST = datetime.timezone(datetime.timedelta(hours=1))


@pytest.mark.parametrize(
    ("feature", "values", "accepted", "rejected"),
    [
        ({"type": "int"}, [2**62 + 1, 2.5, "7", 2**64, [1], np.int8(3), 4.0], [2**62 + 1, 7, 3, 4], [1, 3, 4]),
        ({"type": "float"}, [0.1, 2, Decimal("1.5"), float("nan"), float("inf")], [0.1, 2.0, 1.5], [3, 4]),
        ({"type": "string"}, ["", " a", "\ud800", {"a": 1}], ["", " a"], [2, 3]),
        ({"type": "bytes"}, [b"\xff", [b"a"], bytearray(b"b"), 5], [b"\xff", b"b"], [1, 3]),
        ({"type": "bool"}, [True, np.False_, "yes", 7], [True, False, True], [3]),
        ({"type": "timestamp"}, [NOON, NOON.replace(tzinfo=EAST), NOON.date()], [129600, 126000, 86400], []),
        ({"type": "int", "shape": [2]}, [[1, 2], (3, 4), np.arange(2), [1], 1], [[1, 2], [3, 4], [0, 1]], [3, 4]),
    ],
)
def test_a_python_value_is_read_by_itself_whatever_its_neighbours(feature, values, accepted, rejected):
    assert read(feature, [{"v": value} for value in values]) == (accepted, rejected)


@pytest.mark.parametrize("time_format", ["day_first", {"v": "day_first"}])
def test_the_time_format_applies(time_format):
    assert read({"type": "timestamp"}, [{"v": "02/01/1970"}], time_format=time_format) == ([86400], [])


def test_a_number_is_a_time_only_if_it_can_be_nothing_but_seconds():
    rows = [{"v": count} for count in (1_700_000_000, 20240310, 36_633_600_000)]
    assert read({"type": "timestamp"}, rows) == ([1_700_000_000], [1, 2])


def test_a_column_has_one_currency_in_all_batches(tmp_path):
    def build(prices, output):
        spec = {"features": {"v": {"type": "float"}}, "split": {"sizes": {"train": 1}}, "output": QUICK}
        with plain_pipeline() as pipeline:
            pipeline | beam.Create([{"v": price} for price in prices]) | BuildDataset(spec, tmp_path / output)
        return featmill.open(tmp_path / output)

    data = build(["$1,200.50", 3], "dollars")
    assert sorted(record["v"] for record in records(data)) == [[3], [1200.5]]
    assert data.manifest["inputs"][0]["settings"] == {"currency": {"v": "$"}}
    with pytest.raises(Exception, match=r"'\$', '€'.*input\.currency"):
        build(["$1", "€2"], "both")


def test_an_arrow_batch_must_have_the_column():
    with pytest.raises(DataError, match=r"no single column 'v'\. Its columns are 'w'"):
        read({"type": "int"}, [pa.record_batch({"w": [1]})])


def ordered(**columns):
    arrays = {name: pa.array(values) for name, values in columns.items()}
    return content_order.merged([content_order.hashed(arrays, list(arrays), len(next(iter(arrays.values()))))])


def test_rows_that_differ_at_all_stay_apart():
    lists = [None, [], [[]], [[], []], [[1], []], [[], [1]], [[1, 2]], [[2, 1]], [[1], [2]], [[None]], [[0]]]
    assert len(ordered(v=lists)) == len(lists)
    assert len(ordered(a=["", None, "a", "", "ab"], b=[None, "", "b", "ab", ""])) == 5
    assert len(ordered(a=[0, None, 1, 0], b=[None, 0, 0, 1])) == 4


def test_a_million_copies_travel_as_one_row_and_come_back_in_bounded_batches():
    table = ordered(v=np.arange(1_000_000) % 2)
    counts = [count for count, _ in content_order.with_copies(table, 1 << 20)]
    assert (len(table), sum(counts)) == (2, 1_000_000)
    assert max(counts) * 8 <= 1 << 20


def test_the_order_never_changes():
    """Pinned, because splits depend on it."""
    assert ordered(n=range(6), s=list("abcdef"), x=[[0.5]] * 6)["n"].to_pylist() == [2, 1, 0, 5, 4, 3]
