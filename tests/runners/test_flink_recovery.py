"""A job on a real session cluster gives the same data set after some of its processes are killed."""

import psutil
import pytest

import featmill
from tests.runners.commands import wait_for_staged
from tests.runners.flink import ask, building_on, contents, latest_job


def kill_workers(cluster):
    servers = psutil.Process(cluster.pool.pid).children()
    workers = [one for server in servers for one in server.children() if "python" in one.name()]
    assert workers
    for worker in workers:
        worker.kill()


def kill_task_manager(cluster):
    busiest = min(ask(cluster, "taskmanagers")["taskmanagers"], key=lambda one: one["freeSlots"])
    cluster.task_managers[busiest["id"]].kill()


# The cluster is a TaskManager short afterwards, so this comes last.
@pytest.mark.parametrize(
    ("kill", "stage"),
    [
        pytest.param(kill_workers, "runs", marks=pytest.mark.services),
        pytest.param(kill_task_manager, "splits", marks=pytest.mark.slow),
    ],
)
def test_the_job_recovers(cluster, clicks, clicks_built_here, tmp_path, kill, stage):
    with building_on(cluster, clicks, tmp_path) as process:
        wait_for_staged(process, tmp_path / "out", stage)
        kill(cluster)
        _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert latest_job(cluster)["failures"] > 0
    assert contents(featmill.open(tmp_path / "out")) == contents(clicks_built_here)
    assert not list((tmp_path / "out").glob(".featmill-*"))
