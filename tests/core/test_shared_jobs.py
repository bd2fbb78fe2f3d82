"""The shared jobs, as they are written, against the figures in their first lines."""

import pytest

import featmill
from tests.building import SHARED, command, needs_shared

pytestmark = [needs_shared, pytest.mark.slow]


@pytest.mark.parametrize(
    ("name", "read", "filtered", "sizes"),
    [
        ("delays", 336_776, 9_430, (273_281, 26_901, 27_164)),
        ("forecast", 26_115, 2_346, (18_044, 2_509, 3_216)),
        ("next_movie", 100_836, 610, (99_006, 610, 610)),
    ],
)
def test_it_builds_and_verifies(name, read, filtered, sizes, tmp_path):
    data = featmill.build(SHARED / f"jobs/{name}.yaml", tmp_path / "out")
    assert (data.manifest["rows"]["read"], data.manifest["rows"]["filtered"]) == (read, filtered)
    assert data.splits == dict(zip(("train", "val", "test"), sizes, strict=True))
    assert command("verify", data.path).exit_code == 0
    if name == "next_movie":
        assert data.vocabulary("movie").num_ids == 9_744
