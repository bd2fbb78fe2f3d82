"""Windows in whole builds, against a loop over the rows, however files and keys are cut."""

import json
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from random import Random

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
import yaml

import featmill
from featmill.pipelines import BuildDataset
from featmill.pipelines.build_dataset import RunJob
from featmill.staging.job import Tuning
from featmill.transforms.reading.order_rows import job_for_rows
from tests.building import SHARED, build, column, needs_shared, records, rejects, serialized
from tests.in_pipelines.running import QUICK, plain_pipeline
from tests.regrouping.tables import TINY, as_written, by_id, spec_of, spelled, write_csv
from tests.runners.flink import build_on_flink
from tests.windows import brute_force

TYPES = {"user": "int", "site": "string", "time": "timestamp", "known": "timestamp", "price": "float", "shop": "string"}


def random_rows(random, count):
    def maybe(value):
        return None if random.random() < 0.08 else value

    def time():
        return maybe(1_700_000_000 + Fraction(random.randrange(60), 4))

    return [
        {
            "id": number,
            "user": maybe(random.choice([1, 1, 1, 1, 2, 3, number])),
            "site": maybe(random.choice("xxy")),
            "time": time(),
            "known": time(),
            "price": maybe(random.choice([0.1, 2.5, -3.0, 19.99])),
            "shop": random.choice("abcd"),
        }
        for number in range(count)
    ]


def random_window(random, table=None, ties=("exclude", "include", "input_order")):
    def random_column():
        aggregate = random.choice(brute_force.AGGREGATES)
        source = "shop" if aggregate in ("list", "distinct") else "price"
        found = {aggregate: aggregate in ("count", "age") or source}
        found |= random.choice(
            [{}, {"last": 3}, {"next": 2, "known_ahead": True}, {"next": "all", "known_ahead": True}]
        )
        if random.random() < 0.5 or (aggregate == "list" and found.get("last", found.get("next")) in (None, "all")):
            found["within"] = random.choice(["0.5s", "2s", "7s"])
        return found | ({"where": "price > 0"} if random.random() < 0.2 else {})

    window = {"per": random.choice([["user"], ["user"], ["site", "user"], []]), "order_by": "time"}
    options = {"known_at": "known", "delay": "0.75s", "where": "price < 10"}
    window |= {key: value for key, value in options.items() if random.random() < 0.2}
    window |= {"ties": random.choice(ties[:2] if table else ties)} | ({"files": table} if table else {})
    return window | {"columns": {f"c{number}": random_column() for number in range(4)}}


def in_files(folder, random, rows):
    cuts = sorted(random.choices(range(len(rows)), k=3))
    for index, (start, stop) in enumerate(pairwise([0, *cuts, len(rows)])):
        write_csv(folder / f"{index}.csv", rows[start:stop], list(rows[0]))
    return str(folder / "*.csv")


def assert_as_loop(data, windows, rows, table, is_kept=bool):
    for name, window in windows.items():
        for key, expected in brute_force.window_columns(window, rows, table if "files" in window else None).items():
            found = by_id(data, f"{name}.{key}")
            pairs = zip(rows, expected, strict=True)
            assert found == {row["id"]: as_written(value) for row, value in pairs if is_kept(row)}, window


@pytest.mark.parametrize("seed", [0, 3, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 24))])
def test_a_build_gives_what_a_loop_does(seed, tmp_path):
    """Rows that are filtered, or rejected for their `fate`, are events all the same."""
    random = Random(seed)
    rows, table = random_rows(random, 70), random_rows(random, 40)
    rows = [row | {"fate": random.choice([1, 1, 1, 1, 0, "bad"])} for row in rows]
    windows = {name: random_window(random) for name in "abc"}
    windows["t"] = random_window(random, in_files(tmp_path / "table", random, table))
    spec = spec_of(in_files(tmp_path / "rows", random, rows), windows, TYPES | {"fate": "int"})
    spec |= {"filter": {"fate": {"min": 1}}, "rejects": {"max_fraction": 0.5}}
    levels = {"direct_fanout": 1} if seed % 2 else {}
    data = build(spec, tmp_path / "out", **TINY, **levels, by_reference=seed % 4 < 2)
    assert_as_loop(data, windows, rows, table, lambda row: row["fate"] == 1)
    assert column(data, "id") == [row["id"] for row in rows if row["fate"] == 1]
    lines = [Path(reject["file"]).read_text().splitlines()[reject["record"]] for reject in rejects(data)]
    assert lines == [reject["raw"] for reject in rejects(data)]
    assert [int(line.split(",")[0]) for line in lines] == [row["id"] for row in rows if row["fate"] == "bad"]
    assert sum(file["rows"] for file in data.manifest["joined"]) == len(table)


def test_given_rows_get_the_same_records_in_any_order_and_form(tmp_path):
    random = Random(1)
    rows, table = random_rows(random, 60), random_rows(random, 20)
    columns = {"total": {"sum": "price", "within": "3s"}, "shops": {"list": "shop", "last": 3}}
    windows = {
        "own": {"per": ["site"], "order_by": "time", "columns": columns},
        "other": {"files": write_csv(tmp_path / "table.csv", table), "order_by": "time", "columns": columns},
    }
    spec = spec_of(None, windows, TYPES, output=QUICK, rejects={"max_fraction": 0.5})
    given = [{name: spelled(value) for name, value in row.items()} for row in rows]
    bad = given[0] | {"id": 99, "price": "free"}
    with plain_pipeline() as pipeline:
        batches = [pa.RecordBatch.from_pylist(given[:29:-1]), *given[29::-1], pa.RecordBatch.from_pylist([bad])]
        job = job_for_rows(featmill.Spec.load(spec), tmp_path / "cut", False, Tuning(unit_bytes=4000, bucket_bytes=500))
        _ = pipeline | beam.Create(batches, reshuffle=False) | RunJob(job)
    with plain_pipeline() as pipeline:
        _ = pipeline | beam.Create([*given, bad]) | BuildDataset(spec, tmp_path / "whole")
    whole, cut = featmill.open(tmp_path / "whole"), featmill.open(tmp_path / "cut")
    assert list(serialized(cut)) == list(serialized(whole))
    for data in (whole, cut):
        (reject,) = rejects(data)
        assert (reject["feature"], reject["value"], json.loads(reject["raw"])) == ("price", "free", bad)
    # Events of one time come in an order of their own, which a sum doesn't show.
    windows["own"]["columns"] = {"total": columns["total"]}
    assert_as_loop(whole, windows, rows, table)


def shared_job(name, features, **sections):
    """The job's input, windows, filters and split, with features that show them."""
    spec = yaml.safe_load((SHARED / "jobs" / name).read_text().replace("../data", str(SHARED / "data")))
    spec["input"].pop("join", None)
    kept = {key: spec[key] for key in ("input", "derive", "windows", "filter", "split") if key in spec}
    return kept | {"features": features, **sections}


def sizes(data):
    return {name: split["rows"] for name, split in data.manifest["splits"].items()}


def values(data, name):
    return [value for split in sizes(data) for batch in data.numpy(split, batch_size=50_000) for value in batch[name]]


@needs_shared
@pytest.mark.slow
def test_flights_see_the_delays_and_the_weather_that_were_known(tmp_path):
    filled = {"steps": [{"fill": -1000}]}
    features = {"airport.departures": {}, "airport.delay": filled, "weather.visibility": filled}
    data = build(shared_job("delays.yaml", features), tmp_path)
    assert (data.manifest["rows"]["filtered"], sizes(data)) == (
        9_430,
        {"train": 273_281, "val": 26_901, "test": 27_164},
    )
    assert sum(values(data, "airport.departures")) == 16_690_122
    for name, missing, mean in [("airport.delay", 969, 7.72913), ("weather.visibility", 785, 9.29015)]:
        found = np.array(values(data, name), np.float64)
        assert (found == -1000).sum() == missing
        assert found[found != -1000].mean() == pytest.approx(mean, abs=1e-5)


@needs_shared
@pytest.mark.slow
def test_a_forecast_keeps_the_hours_that_have_whole_windows(tmp_path):
    spec = shared_job("forecast.yaml", {"hourly.past": {}, "hourly.future": {}}, labels=["hourly.future"])
    data = build(spec | {"split": {"sizes": {"train": 1.0}}}, tmp_path)
    assert (data.manifest["rows"]["read"], data.manifest["rows"]["filtered"]) == (26_115, 2_274)
    assert {(len(record["hourly.past"]), len(record["hourly.future"])) for record in records(data)} == {(48, 12)}


@needs_shared
@pytest.mark.slow
def test_viewers_have_their_last_ten_movies(tmp_path):
    data = build(shared_job("next_movie.yaml", {"viewer.seen": {}}), tmp_path)
    assert (data.manifest["rows"]["filtered"], sizes(data)) == (610, {"train": 99_006, "val": 610, "test": 610})
    assert sum(len(record["viewer.seen"]) for split in sizes(data) for record in records(data, split)) == 974_810


@pytest.mark.services
def test_flink_gives_the_records_of_the_direct_runner(tmp_path):
    random = Random(2)
    rows, table = random_rows(random, 70), random_rows(random, 40)
    windows = {name: random_window(random) for name in "ab"}
    windows["t"] = random_window(random, in_files(tmp_path / "table", random, table))
    second = {"second": {"per": ["shop"], "order_by": "time", "columns": {"values": {"distinct": "t.c0"}}}}
    spec = spec_of(in_files(tmp_path / "rows", random, rows), windows | second, TYPES)
    on_flink = build_on_flink(spec, tmp_path / "flink", unit_bytes=1500, bucket_bytes=6000)
    assert_as_loop(on_flink, windows, rows, table)
    assert list(serialized(on_flink)) == list(serialized(build(spec, tmp_path / "direct")))
