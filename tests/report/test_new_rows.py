"""What the statistics and `compare` say of new rows: with an earlier build's fits, and in each feature's own values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import featmill
from featmill.pipelines.cli.summary import show_summary
from featmill.statistics import build_drift
from featmill.statistics.oov import Lookups
from featmill.statistics.reused_fits import least_rate
from tests.building import command
from tests.report.tables import build_frames, figures, findings, summary

ROWS = 600
MONDAY = pd.Timestamp("2024-01-01")


def text(*steps):
    return {"type": "string", "steps": list(steps)}


FEATURES = {
    "shop": text({"fill": "none"}, "vocabulary"),
    "tags": text("split", {"vocabulary": {"oov_buckets": 3}}),
    "home": text({"vocabulary": {"name": "place"}}),
    "work": text({"vocabulary": {"name": "place", "fit": False}}),
    "pair": {"type": "string", "from": ["home", "work"], "steps": [{"vocabulary": {"per_position": True}}]},
    "thinned": text("split", {"subsample": {"threshold": 0}}, "vocabulary") | {"from": "tags"},
    "spelled": text({"vocabulary": {"unknown": "?"}}),
    "weekday": {"type": "timestamp", "from": "time", "steps": [{"date_part": "weekday"}, "one_hot"]},
    "day": {"type": "timestamp", "from": "time", "steps": [{"date_part": "weekday"}]},
    "hour": {"type": "timestamp", "from": "time", "steps": [{"date_part": "hour"}]},
    "city": text("lower", "vocabulary"),
    "price": {"type": "float", "steps": [{"clip": {"max": 100}}, "zscore"]},
    "size": {"type": "float", "steps": ["zscore"]},
    "note": {"type": "float", "optional": True},
    "grade": text("vocabulary"),
}
LABELS = ["grade"]


def old_rows():
    random = np.random.default_rng(0)
    columns = {
        "shop": [f"s{row % 100}" for row in range(ROWS)],
        "tags": [f"a{row % 50} b{row % 49}" for row in range(ROWS)],
        "home": random.choice(["x", "y"], ROWS),
        "work": random.choice(["x", "y"], ROWS),
        "spelled": random.choice(["?", "k"], ROWS),
        "time": MONDAY + pd.to_timedelta(random.integers(0, 14 * 24, ROWS), "h"),
        "city": random.choice(["oslo", "lima"], ROWS),
        "price": np.where(np.arange(ROWS) % 2, random.random(ROWS), 200),
        "size": random.normal(size=ROWS),
        "note": random.random(ROWS),
        "grade": [f"g{grade}" for grade in random.integers(0, 20, ROWS)],
    }
    return pd.DataFrame(columns)


def new_rows():
    rows = old_rows()
    return rows.assign(
        shop=[f"new{row}" for row in range(ROWS)],
        tags=[f"a{row % 50} c{row % 49}" for row in range(ROWS)],
        work=[f"w{row % 30}" if row % 4 == 0 else place for row, place in enumerate(rows["work"])],
        time=MONDAY + pd.Timedelta(days=19) + pd.to_timedelta(rows["time"].dt.hour, "h"),
        city=rows["city"].str.upper(),
        price=rows["price"].replace(200, 900),
        size=rows["size"] + 1,
        note=np.nan,
        grade=rows["grade"].str.upper(),
    )


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return build_frames(tmp_path_factory.mktemp("old"), {"train": old_rows()}, FEATURES, LABELS)


@pytest.fixture(scope="module", params=["train", "new"])
def new(request, tmp_path_factory, old):
    spec = {"fitted": {"dataset": old.path}, "output": {"report": request.param == "new"}}
    features = FEATURES | {"added": {"type": "float", "from": "price", "steps": [{"clip": {"max": -1}}]}}
    return build_frames(tmp_path_factory.mktemp("new"), {request.param: new_rows()}, features, LABELS, spec)


def compared(old, new, *flags):
    result = command("compare", old.path, new.path, "--json", "--allow-schema-change", *flags)
    found = json.loads(result.stdout)
    assert result.exit_code == (3 if found["failed"] else 0)
    return found


def failed(entries):
    return {entry["feature"] for entry in entries if entry["failed"]}


def test_the_manifest_and_the_summary_count_the_new_rows(old, new, capsys):
    (split,) = new.splits
    counts = {name: (facts["token_count"], facts["oov_count"]) for name, facts in new.manifest["vocabularies"].items()}
    assert counts == {
        "shop": (0, 600),
        "tags": (600, 600),
        "place": (1050, 150),
        "pair[0]": (600, 0),
        "pair[1]": (450, 150),
        "thinned.subsample": (600, 600),
        "thinned": (600, 0),
        "spelled": (600, 0),
        "city": (600, 0),
        "grade": (0, 600),
    }
    assert new.manifest["vocabularies"]["place"]["oov"] == {split: {"tokens": 1200, "unseen": 150}}
    assert figures(new, "work", split)["oov"] == {"tokens": 600, "unseen": 150}
    assert new.manifest["fitted"] == old.manifest["fitted"]
    assert new.manifest["fitted_from"]["dataset"] == old.path
    assert set(new.manifest["fitted_from"]["fits"]) == set(old.manifest["fitted"])
    show_summary(new, 0)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {f"vocabulary tokens ids OOV in {split}", "shop 100 101 100.0%", "place 2 3 12.5%"} <= set(lines)


def test_new_tokens_draw_warnings_and_no_needed_feature_is_advised_away(new):
    (split,) = new.splits
    found = findings(new)
    expected = {("high OOV", name) for name in ("shop", "tags", "work", "pair", "thinned", "grade")}
    assert set(found) - {("constant", "added")} == expected | {("constant", "note")}
    assert (("constant", "added") in found) == (split == "train")
    assert f"100% in {split}, against 0% where it was fitted" in found["high OOV", "shop"]
    assert not [warning for warning in new.manifest["warnings"] if "remove" in warning.lower()]


def test_a_few_rows_can_show_a_high_rate():
    assert least_rate(Lookups(4, 4)) == pytest.approx(0.5)
    assert least_rate(Lookups(4, 1)) < 0.05
    assert least_rate(Lookups(100, 20)) == pytest.approx(0.1323, abs=1e-4)


def test_compare_fails_on_a_rise_of_the_oov_rate(old, new):
    found = compared(old, new)
    assert {entry["feature"]: entry["new"] for entry in found["oov"] if entry["failed"]} == {
        "shop": 1,
        "grade": 1,
        "tags": 0.5,
        "thinned": 0.5,
        "work": 0.25,
        "pair": 0.25,
    }
    assert "shop" not in failed(found["drift"])  # No one token's share has changed by much.
    assert failed(compared(old, new, "--max-oov-rise", 0.6, "--ignore", "grade")["oov"]) == {"shop"}
    assert found["oov"] == compared(old, new, "--split", *new.splits)["oov"]
    assert "FAIL shop 0.0% 100.0%" in " ".join(command("compare", old.path, new.path).stdout.split())


def test_compare_measures_drift_in_each_features_own_values(old, new):
    drift = compared(old, new)["drift"]
    assert failed(drift) - {"work", "pair"} == {"weekday", "day", "size", "note"}
    distances = {entry["feature"]: entry["distance"] for entry in drift}
    assert distances["weekday"] == pytest.approx(1 - (old_rows()["time"].dt.day_of_week == 5).mean())
    assert (distances["hour"], distances["city"], distances["price"]) == (0, 0, 0)


def test_statistics_with_no_own_values_are_compared_by_their_encoded_ones(old, new):
    own = build_drift._own_among_encoded(old, summary(old)["encoded"])
    earlier = build_drift.Summary(summary(old)["raw"], own, "train", False)
    distances = build_drift.distances_between(earlier, build_drift.Summary.of(new, *new.splits))
    found = {distance.feature: distance for distance in distances}
    assert found["day"].distance == pytest.approx(1 - (old_rows()["time"].dt.day_of_week == 5).mean())
    assert found["weekday"].is_expected  # Only its raw time is known.


def test_a_data_set_of_the_first_format_can_be_compared():
    released = featmill.open(Path(__file__).parent.parent / "released/format_1")
    found = compared(released, released)
    assert found["oov"] and found["drift"] and not found["failed"]


def test_one_new_token_is_one_added_token(tmp_path):
    def built(name, tokens, earlier=None):
        spec = {"fitted": {"dataset": earlier.path, "extend": True}} if earlier else {}
        features = {"c": text({"vocabulary": {"oov_buckets": 2}})}
        return build_frames(tmp_path / name, {"train": pd.DataFrame({"c": list(tokens)})}, features, [], spec)

    first = built("first", "aab")
    second = built("second", "abcc", first)
    for pair, expected in [
        ((first, second), (2, 3, 1, 0, 0)),
        ((second, first), (3, 2, 0, 1, 0)),
        ((second, second), (3, 3, 0, 0, 0)),
    ]:
        (entry,) = compared(*pair)["vocabularies"]
        assert tuple(entry[key] for key in ("old", "new", "added", "removed", "moved")) == expected


def test_a_drift_or_a_giveaway_inside_steps_and_lists_is_found(tmp_path):
    random = np.random.default_rng(0)
    rows = 12_000 + 500
    in_test, kind = np.arange(rows) >= 12_000, random.integers(0, 2, rows)
    days = 7 * random.integers(0, 500, rows) + np.where(in_test, 5, random.integers(0, 7, rows))
    frame = pd.DataFrame({"kind": kind, "a": random.random(rows), "b": kind + random.random(rows) / 2})
    frame["time"] = MONDAY + pd.to_timedelta(days, "D")
    frame["seen"] = MONDAY + pd.to_timedelta(random.integers(0, 100_000, rows) * 24 + kind, "h")
    frame["tags"] = np.where(kind, '["p","q"]', '["q","p"]')
    features = {
        "kind": {"type": "int"},
        "weekday": FEATURES["weekday"],
        "hour": FEATURES["hour"] | {"from": "seen"},
        "vector": {"type": "float", "from": ["a", "b"]},
        "noise": {"type": "float", "from": ["a", "a"]},
        "tags": {"type": "string", "shape": [None]},
    }
    data = build_frames(tmp_path, {"train": frame[~in_test], "test": frame[in_test]}, features)
    assert set(findings(data)) == {("drift", "weekday"), *(("giveaway", name) for name in ("hour", "vector", "tags"))}
    assert [figures(data, "weekday", split, "own")["exact"] for split in ("train", "test")] == [False, True]
