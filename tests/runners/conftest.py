import socket

import pytest

from benchmarks import make_clicks
from featmill import Spec
from tests.building import ROOT, SHARED, build, write
from tests.runners.commands import WITHOUT_TENSORFLOW
from tests.runners.dataflow_mock import dataflow_mock
from tests.runners.flink import require_jar


@pytest.fixture(scope="session")
def clicks(tmp_path_factory):
    """The spec of 200,000 click rows, in one file that is cut into several units of work."""
    folder = tmp_path_factory.mktemp("clicks")
    make_clicks.main(200_000, folder, files=1)
    spec = Spec.load(ROOT / "benchmarks/clicks.yaml").to_dict()
    return spec | {"input": {"files": f"{folder}/*.csv"}} | WITHOUT_TENSORFLOW


@pytest.fixture(scope="session")
def clicks_built_here(clicks, tmp_path_factory):
    return build(clicks, tmp_path_factory.mktemp("direct") / "clicks", workers=2)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    from scripts.flink_cluster import session_cluster

    require_jar()
    with session_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(params=["taxi", "adult"])
def public_spec(request):
    return SHARED / f"specs/{request.param}.yaml"


@pytest.fixture
def bad_rows(tmp_path):
    """A spec whose mistake shows only in a worker, with a message of several lines and text that isn't ASCII."""
    rows = write(tmp_path / "rows.csv", "größe,n\n1,1\nzwölf,2\n3,\n")
    return {"input": {"files": rows}, "features": {"größe": {"type": "int"}, "n": {"type": "int"}}} | WITHOUT_TENSORFLOW


@pytest.fixture
def closed_port():
    """A port of the test's own, at which nothing listens."""
    with socket.socket() as held:
        held.bind(("localhost", 0))
        yield held.getsockname()[1]


@pytest.fixture
def service(tmp_path):
    with dataflow_mock(tmp_path / "staging") as mock:
        yield mock
