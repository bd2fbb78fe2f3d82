"""The forecaster and the recommender in examples/, run as their docstrings say."""

import re
import shutil
import statistics

import pytest

from tests.building import ROOT
from tests.serving.test_example import run

pytestmark = pytest.mark.slow


def output_of(name, tmp_path):
    folder = shutil.copytree(ROOT / "examples" / name, tmp_path / name, ignore=shutil.ignore_patterns("data"))
    run(folder / "make_data.py", without="featmill")
    return " ".join(run(folder / f"{name}.py", tmp_path / "out", without="tensorflow_transform"))


def test_the_forecaster_beats_yesterday_and_forecasts_in_each_station_s_own_unit(tmp_path):
    output = output_of("forecast", tmp_path)
    model, yesterday = map(float, re.findall(r"([\d.]+) kW", output))
    assert model < 0.85 * yesterday
    for station, usual in {"harbour": 900, "old town": 250, "airport": 4000}.items():
        loads = list(map(float, re.search(f"{station}: ([\\d ]+)", output)[1].split()))
        assert len(loads) == 12
        assert statistics.mean(loads) == pytest.approx(usual, rel=0.3)


def test_the_recommender_beats_the_most_popular_and_goes_on_with_a_series(tmp_path):
    output = output_of("next_item", tmp_path)
    model, popular = map(float, re.findall(r": ([\d.]+)", output))
    assert model > 2 * popular
    advice = re.findall(r"(s\d+e)([0-8]) try ((?:s\d+e\d ?){3})", output)
    went_on = [f"{series}{int(episode) + 1}" in best for series, episode, best in advice]
    assert sum(went_on) >= 2, output  # A rarely seen episode may be missed.
