import pytest

from tests.loading.numbered import LOADERS, numbered


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """train is 0 to 99, val 100 to 119, and test, which has no labels, 120 to 129."""
    folder = tmp_path_factory.mktemp("numbered")
    return numbered(folder, unlabeled=["test"], train=[30, 0, 25, 44, 1], val=[20], test=[10], empty=[0])


@pytest.fixture(params=LOADERS)
def read(request, data):
    return getattr(data, request.param)
