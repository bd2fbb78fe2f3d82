"""Joins and `dedup` in whole builds: one spec, with a list from a window as a key, every way that it can be run."""

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from apache_beam.testing.util import assert_that, equal_to

import featmill
from featmill import Spec, SpecError
from featmill.pipelines.build_dataset import RunJob
from featmill.plan.changes import Comparison
from featmill.plan.given_specs import fitted_part, plan_to_encode
from featmill.plan.join_survey import with_join_keys, with_joined_columns
from featmill.plan.preflight import preflight
from featmill.staging.job import Tuning
from featmill.storage.files import FILES
from featmill.transforms import ReadRecords
from featmill.transforms.reading.order_rows import job_for_rows
from tests.building import AS_GIVEN, build, command, records, write
from tests.in_pipelines.running import QUICK, plain_pipeline
from tests.reading.tables import json_lines
from tests.runners.commands import spec_file
from tests.runners.flink import build_on_flink

CUT = {"unit_bytes": 700, "bucket_bytes": 1500, "join_bytes": 0}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The folder, the orders, the spec, and the records that pandas expects."""
    folder, random = tmp_path_factory.mktemp("shop"), np.random.default_rng(0)
    orders = pd.DataFrame({"id": range(120), "user": random.integers(0, 70, 120), "item": random.integers(0, 9, 120)})
    orders = pd.concat([orders, orders.sample(30, random_state=0)], ignore_index=True)
    users = pd.DataFrame({"user": random.permutation(60), "age": random.integers(18, 90, 60), "note": "padding" * 3})
    tags = pd.DataFrame({"item": random.integers(0, 8, 25), "tag": random.permutation(25)})
    for name, frame in {"orders": orders, "users": users, "tags": tags}.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    joins = [
        {"files": f"{folder}/users.csv", "key": "user"},
        {"files": f"{folder}/tags.csv", "key": "item", "as": "of", "many": True},
        {"files": f"{folder}/users.csv", "key": {"buyers.before": "user"}, "as": "other"},
    ]
    columns = {"before": {"list": "user", "last": 2}}
    spec = {
        "input": {"files": f"{folder}/orders.csv", "join": joins, "types": {"user": "int", "item": "int"}},
        "windows": {"buyers": {"per": "item", "order_by": "id", "columns": columns}},
        "dedup": {"by": "id"},
        "features": {
            "id": {"type": "int"},
            "age": {"steps": [{"fill": 0}]},
            "of.tag": {},
            "other.age": {"steps": [{"fill": 0}]},
        },
        **AS_GIVEN,
    }
    ages = users.set_index("user")["age"]
    expected = []
    for order in orders.drop_duplicates("id").merge(users, "left", "user").fillna({"age": 0}).itertuples():
        before = orders[(orders["item"] == order.item) & (orders["id"] < order.id)].sort_values("id")["user"][-2:]
        its_tags = tags[tags["item"] == order.item]["tag"].tolist()
        expected.append(
            {
                "id": [order.id],
                "age": [order.age],
                "of.tag": its_tags,
                "other.age": [ages.get(user, 0) for user in before],
            }
        )
    return folder, orders, spec, expected


@pytest.fixture(scope="module")
def built(shop):
    return build(shop[2], shop[0] / "built")


def test_records_and_figures(shop, built):
    _, orders, _, expected = shop
    assert records(built) == expected
    assert built.manifest["rows"] == {"read": 150, "accepted": 120, "rejected": 0, "filtered": 30}
    assert built.manifest["filtered"] == {"copies": 30}
    rates = {name: facts["match_rate"] for name, facts in built.manifest["joins"].items()}
    assert (rates["users.csv"], rates["of"]) == ((orders["user"] < 60).mean(), (orders["item"] < 8).mean())
    assert [file["rows"] for file in built.manifest["joined"]] == [60, 25, 60]


@pytest.mark.parametrize("by_reference", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_large_tables_change_nothing(shop, built, tmp_path, by_reference):
    data = build(shop[2], tmp_path, by_reference=by_reference, **CUT)
    assert records(data) == records(built)
    for section in ("joins", "joined", "filtered"):
        assert data.manifest[section] == built.manifest[section]


@pytest.mark.services
def test_flink_gives_the_same(shop, built, tmp_path):
    data = build_on_flink(shop[2], tmp_path, join_bytes=0, bucket_bytes=4000)
    assert records(data) == records(built)
    assert data.manifest["joins"] == built.manifest["joins"]


@pytest.mark.parametrize("tuning", [{}, pytest.param(CUT, marks=pytest.mark.slow)], ids=["small", "large"])
def test_from_a_pcollection(shop, built, tmp_path, tuning):
    _, orders, spec, expected = shop
    job = job_for_rows(Spec.load(spec | {"output": QUICK}), tmp_path, False, Tuning(**tuning))
    with plain_pipeline() as pipeline:
        _ = pipeline | beam.Create(orders.sample(frac=1, random_state=1).to_dict("records")) | RunJob(job)
    data = featmill.open(tmp_path)
    assert sorted(records(data), key=lambda record: record["id"]) == expected
    assert (data.manifest["joins"], data.manifest["filtered"]) == (built.manifest["joins"], {"copies": 30})


def test_a_row_of_a_pcollection_must_not_have_a_joined_column(shop, tmp_path):
    spec = {"input": {"join": shop[2]["input"]["join"][0]}, "features": {"age": {}}, "output": QUICK}
    with pytest.raises(Exception, match=r"both have the column 'age'"), plain_pipeline() as pipeline:
        _ = pipeline | beam.Create([{"user": 1, "age": 5}]) | RunJob(job_for_rows(Spec.load(spec), tmp_path, False))


def test_fitted_keeps_the_types_that_a_table_brought_and_the_summary_has_the_figures(tmp_path):
    table = write(tmp_path / "table.csv", "k,code\n1,007\n2,A\n")
    spec = {
        "input": {"files": write(tmp_path / "rows.csv", "k\n1\n1\n2\n3\n"), "join": {"files": table, "key": "k"}},
        "dedup": {"by": "k"},
        "features": {"code": {"steps": [{"fill": "A"}, "vocabulary"]}},
        "split": AS_GIVEN["split"],
        "output": QUICK | {"shuffle": False},
    }
    first = build(spec, tmp_path / "first")
    write(tmp_path / "table.csv", "k,code\n1,7\n")
    arguments = ["build", spec_file(tmp_path, spec), "-o", tmp_path / "second", "--fitted", first.path, "--workers", 1]
    assert "table.csv  k    in memory" in command(*arguments, "--dry-run").output
    lines = [line.split() for line in command(*arguments).output.splitlines()]
    assert ["table.csv", "4", "2", "50.0%"] in lines and ["copies", "(dedup)", "1"] in lines
    assert [record["code"] for record in records(first)] == [[1], [0], [0]]
    assert [record["code"] for record in records(featmill.open(tmp_path / "second"))] == [[2], [0], [0]]


def test_fitted_keeps_the_type_of_an_embedded_key(tmp_path):
    join = {"files": write(tmp_path / "table.csv", "k,n\n007,1\n"), "key": "k", "serving": "embed"}
    spec = Spec.load({"input": {"files": write(tmp_path / "rows.csv", "k\n7\n"), "join": join}, "features": {"n": {}}})
    earlier = preflight(spec, FILES)[0].spec.input
    write(tmp_path / "table.csv", "k,n\n7,1\n")
    for old, expected in ((earlier, "string"), (None, "int")):
        surveyed = with_join_keys(with_joined_columns(spec, None, FILES, (), old), FILES, 1000)
        assert surveyed.input.join[0].survey.keys["k"].type == expected


def test_an_embedded_join_takes_only_the_key(tmp_path):
    write(
        tmp_path / "shops.csv",
        "shop,day,town,opened\n1,2020-01-01,a,1970-01-03\n1,2020-01-02,b,\n2,2020-01-01,c,1970-01-02\n",
    )
    write(tmp_path / "towns.csv", "town,zip\na,10\na,11\nb,20\n")
    write(tmp_path / "items.jsonl", '{"size": 0.0, "at": [1, 2]}\n{"size": 1.5, "at": [3, 4]}\n')
    rows = [(1, "2020-01-01", [1.5, 7, -0.0]), (1, "2020-01-02", []), (2, "2020-01-01", [None]), (None, None, None)]
    write(
        tmp_path / "rows.jsonl", json_lines([{"shop": shop, "day": day, "sizes": sizes} for shop, day, sizes in rows])
    )
    keys = {"shops.csv": ["shop", "day"], "towns.csv": "town", "items.jsonl": {"sizes": "size"}}
    joins = [
        {"files": tmp_path / name, "key": key, "serving": "embed", "many": name == "towns.csv"}
        for name, key in keys.items()
    ]
    spec = {
        "input": {"files": tmp_path / "rows.jsonl", "join": joins},
        "features": {"opened": {"optional": True}, "zip": {"optional": True}, "at": {"steps": [{"fill": -1}]}},
        "split": AS_GIVEN["split"],
        "output": {"serving": True, "shuffle": False},
    }
    data = build(spec, tmp_path / "out", join_bytes=0)
    assert {one["name"] for one in data.manifest["serving"]["inputs"]} == {"shop", "day", "sizes"}
    assert data.manifest["serving"]["rows_checked"] == 4
    served = data.serving_fn()({"shop": [1, 3], "day": ["2020-01-01"] * 2, "sizes": [[1.5, 2.0], [0.0]]})
    assert served["opened"].to_list() == [[2 * 86400], []]
    assert served["zip"].to_list() == [[10, 11], []]
    assert served["at"].to_list() == [[[3, 4], [-1, -1]], [[1, 2]]]


def test_read_records_joins_in_memory(shop):
    folder, orders, spec, _ = shop
    options = {"join": spec["input"]["join"][1]}
    tags = pd.read_csv(folder / "tags.csv").groupby("item")["tag"].agg(list)
    with plain_pipeline() as pipeline:
        batches = pipeline | ReadRecords(
            folder / "orders.csv", {"of.tag": {"type": "int", "shape": [None]}}, options=options
        )
        found = batches | beam.FlatMap(lambda batch: batch["of.tag"].to_pylist())
        assert_that(found, equal_to([tags.get(item, []) for item in orders["item"]]))
    with pytest.raises(SpecError, match=r"'of\.tag' a list. State its `shape`"):
        _ = plain_pipeline() | ReadRecords(folder / "orders.csv", {"of.tag": "int"}, options=options)


def test_the_stage_that_encodes_is_given_joined_columns_in_their_shapes(shop):
    spec = {"input": shop[2]["input"] | {"join": shop[2]["input"]["join"][:2]}, "features": {"of.tag": {}}}
    plan = plan_to_encode(spec["features"], fitted_part(preflight(Spec.load(spec), FILES)[0].spec))
    assert ([str(feature.kind) for feature in plan.features], plan.joins) == (["int[null]"], {})


def test_fitted_refuses_a_key_that_is_derived_in_another_way(shop):
    def plan(key):
        join = {"files": shop[0] / "users.csv", "key": {"key": "user"}}
        spec = {"input": {"files": shop[0] / "orders.csv", "join": join}, "derive": {"key": {"compute": key}}}
        return preflight(Spec.load(spec | {"features": {"age": {}}}), FILES)[0]

    assert [change.where for change in Comparison(plan("user + 1"), plan("user")).changes()] == [("derive", "key")]
