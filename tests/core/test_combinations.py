"""Parts of the spec that meet only in a whole build, with the serving graph and the report on."""

import pytest

from tests.building import build, column, command, records, write

ON = {"serving": True, "report": True}
FEATURES = {
    "city": {"type": "string", "steps": [{"vocabulary": {"oov_buckets": 2}}, "one_hot"]},
    "region": {"from": "place.region", "type": "string", "steps": [{"fill": "none"}, "vocabulary"]},
    "hour": {"from": "when", "type": "timestamp", "steps": [{"date_part": {"part": "hour", "timezone": "Asia/Tokyo"}}]},
    "both": {"from": "band", "steps": [{"cross": {"with": ["city"], "buckets": 9}}]},
    "version": {"value": 3},
    "tipped": {"compute": "tip > 0.2 * fare"},
}


def trips(folder, cities, labelled=True):
    rows = [[cities[at % len(cities)], f"2024-01-01T{at % 24:02}:00:00Z", at % 30, at % 7] for at in range(120)]
    lines = [",".join(map(str, row[: 3 + labelled])) for row in [["city", "when", "fare", "tip"], *rows]]
    places = write(folder / "places.csv", "city,region\na,north\nb,?\n")
    return {
        "input": {
            "files": write(folder / "trips.csv", "\n".join(lines)),
            "join": {"files": places, "key": "city", "as": "place", "missing": ["?"]},
        },
        "derive": {"band": {"from": "fare", "type": "float", "steps": [{"bucketize": {"boundaries": [10]}}]}},
        "filter": {"fare": {"min": 1}},
        "features": FEATURES,
        "labels": ["tipped"],
        "output": ON,
    }


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    thinned = {"sample": {"by": "city", "rates": {"a": 0.5}, "weight": "weight"}, "split": {"stratify_by": "city"}}
    return build(trips(folder, "abc") | thinned, folder / "out")


def test_a_sampled_build_with_a_join_and_derived_columns(first):
    assert set(column(first, "weight")) == {1, 2}
    assert set(column(first, "weight", "val")) == {1}
    assert sorted(first.vocabulary("region").tokens) == ["none", "north"]
    assert command("verify", first.path).exit_code == 0
    served = first.serving_fn()({"city": ["b"], "place.region": ["?"], "when": [0], "fare": [12.0]})
    assert (served["hour"][0], served["region"][0]) == (9, first.vocabulary("region").tokens.index("none"))


def test_only_unlabeled_rows_with_earlier_fits(first, tmp_path):
    spec = trips(tmp_path, "az", labelled=False) | {"fitted": {"dataset": first.path}, "unlabeled": ["new"]}
    spec["input"] |= {"files": {"new": spec["input"]["files"]}, "types": {"tip": "int"}}
    data = build(spec, tmp_path / "out")
    assert set(records(data, "new")[0]) == set(FEATURES) - {"tipped"}
    assert next(iter(data.numpy("new", batch_size=500)))["city"].shape == (116, 5)


def test_an_extended_vocabulary_is_served(first, tmp_path):
    data = build(trips(tmp_path, "ad") | {"fitted": {"dataset": first.path, "extend": True}}, tmp_path / "out")
    served = data.serving_fn()({"city": ["d"], "place.region": [None], "when": [0], "fare": [1.0]})
    assert served["city"].numpy().tolist() == [[0, 0, 0, 0, 0, 1]]
    assert command("compare", first.path, data.path).exit_code == 3


def test_word2vec_pairs_beside_a_served_feature(tmp_path):
    file = write(tmp_path / "a.csv", "n,text\n" + "".join(f"{at},a b c{at % 4} d\n" for at in range(60)))
    pair = {
        "from": "text",
        "type": "string",
        "steps": ["split", {"subsample": {"threshold": 0.2}}, "vocabulary", "skip_grams"],
    }
    spec = {"input": {"files": file}, "features": {"n": {"type": "int"}, "pair": pair}, "labels": ["pair/context"]}
    data = build(spec | {"output": ON}, tmp_path / "out")
    assert set(data.serving_fn()({"n": [1]})) == {"n"}
    features, label = next(iter(data.load(batch_size=10_000, label="pair/context")))
    assert (set(features), len(label)) == ({"n", "pair/token"}, data.splits["train"])
