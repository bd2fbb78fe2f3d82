import importlib.metadata
import os
import subprocess
import sys
import zipfile
from email import message_from_bytes

from click.testing import CliRunner

from featmill.pipelines.cli.runner import runner
from scripts.flink_cluster import worker_environment
from tests.building import write


def test_a_checkout_and_an_installed_wheel_give_workers_the_same_package(tmp_path):
    installed = worker_environment(tmp_path) / "featmill"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([installed, "runner", "package", "again"], cwd=tmp_path, env=environment, check=True)
    (from_checkout,), (from_wheel,) = tmp_path.glob("*.whl"), tmp_path.glob("again/*.whl")
    assert from_checkout.read_bytes() == from_wheel.read_bytes()

    wheel = zipfile.ZipFile(from_wheel)
    assert {"featmill/runner_configs/flink.yaml", "featmill/pipelines/run.py"} < set(wheel.namelist())
    (metadata,) = [name for name in wheel.namelist() if name.endswith("/METADATA")]
    required = message_from_bytes(wheel.read(metadata)).get_all("Requires-Dist")
    assert {f"{name}=={importlib.metadata.version(name)}" for name in ("pyarrow", "tensorflow")} < set(required)
    assert not any(one.startswith(("pytest", "ruff")) for one in required)
    assert "ARG PYTHON={}.{}\n".format(*sys.version_info) in (tmp_path / "again/Dockerfile").read_text()


def test_a_users_dockerfile_is_left_alone(tmp_path):
    write(tmp_path / "Dockerfile", "FROM mine")
    assert CliRunner().invoke(runner, ["package", str(tmp_path)]).exit_code == 2
    assert (tmp_path / "Dockerfile").read_text() == "FROM mine"
