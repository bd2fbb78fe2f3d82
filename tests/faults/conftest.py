import shutil

import pytest

from tests.building import build, write
from tests.faults.harm import make_spec


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    rows = (f"{id},c{id % 7},{'bad' if id == 50 else id / 8}\n" for id in range(300))
    return write(tmp_path_factory.mktemp("input") / "rows.csv", "id,city,x\n" + "".join(rows))


@pytest.fixture(scope="session")
def old(source, tmp_path_factory):
    """An earlier data set. Some of its files have the names of the new one's, and some don't."""
    return build(make_spec(source, "old"), tmp_path_factory.mktemp("old"))


@pytest.fixture(scope="session")
def new(source, tmp_path_factory):
    """What an undisturbed build gives."""
    return build(make_spec(source), tmp_path_factory.mktemp("new"))


@pytest.fixture
def output(tmp_path):
    return tmp_path / "my out [1]*?"


@pytest.fixture
def occupied(output, old):
    shutil.copytree(old.path, output)
    return output
