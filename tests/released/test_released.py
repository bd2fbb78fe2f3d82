"""Each folder here holds the penguins as a release wrote them. Never rebuild one: add another for a new format."""

from pathlib import Path

import pandas as pd
import pytest

import featmill
from tests.building import PENGUINS, build, command, records

RELEASED = sorted(Path(__file__).parent.glob("format_*"))
TABLE = pd.read_csv(PENGUINS.with_suffix(".csv")).dropna(subset="body_mass_g")


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
def test_it_verifies_loads_and_serves(folder):
    assert command("verify", folder).exit_code == 0
    data = featmill.open(folder)
    (batch,) = data.numpy("all", 1000)
    islands = pd.Series(data.vocabulary("island").tokens)[batch["island"]]
    assert islands.value_counts().to_dict() == TABLE["island"].value_counts().to_dict()
    served = data.serving_fn()(TABLE.drop(columns="sex"))
    assert sorted(served["bill_length_mm"].numpy()) == pytest.approx(sorted(batch["bill_length_mm"]))


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
def test_the_same_spec_still_gives_its_records(folder, tmp_path):
    old, new = featmill.open(folder), build(PENGUINS, tmp_path)
    for split in old.splits:
        for before, now in zip(records(old, split), records(new, split), strict=True):
            assert now == {name: pytest.approx(values) for name, values in before.items()}
