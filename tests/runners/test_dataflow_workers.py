"""Jobs whose workers have only what was staged: no checkout, no editable install, and no input on their disk."""

import subprocess

import pytest

from featmill import Spec
from tests.building import build, command
from tests.runners.dataflow_mock import build_on_mock
from tests.runners.dataflow_worker import Machine
from tests.runners.every_stage import TUNING, WITHOUT_FUNCTION, counted, spec_of, write_inputs
from tests.storage.conftest import gcs, gcs_endpoint, no_settings  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("only_loopback")]


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    fresh = Machine(tmp_path_factory.mktemp("machine"))
    tried = subprocess.run([fresh.python, "-I", "-c", "import featmill"], capture_output=True, text=True)
    assert "No module named 'featmill'" in tried.stderr
    return fresh


@pytest.mark.parametrize("name", WITHOUT_FUNCTION)
def test_from_a_bucket_to_a_bucket(service, machine, gcs, tmp_path, name):  # noqa: F811
    inputs, service.machine = tmp_path / "inputs", machine
    write_inputs(inputs)
    here = counted(build(spec_of(name, inputs), tmp_path / "here", **TUNING))
    folder = f"{gcs.root}/workers/{name}"
    spec = Spec.load(spec_of(name, inputs, folder))
    for file in inputs.iterdir():
        gcs.put(f"workers/{name}/{file.name}", file.read_bytes())
        file.unlink()
    data = build_on_mock(service, spec, f"{folder}/out", **TUNING)
    assert counted(data) == here
    assert command("verify", data.path).exit_code == 0
    assert not gcs.keys(f"workers/{name}/out/.featmill")


def test_a_preprocessing_fn(service, machine, tmp_path):
    service.machine = machine
    write_inputs(tmp_path)
    spec = spec_of("analyzed", tmp_path)
    data = build_on_mock(service, spec, tmp_path / "out", **TUNING)
    assert counted(data) == counted(build(spec, tmp_path / "here", **TUNING))
