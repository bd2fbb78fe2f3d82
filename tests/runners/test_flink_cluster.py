"""On a real session cluster, whose workers have the wheel and not the checkout."""

import signal
import subprocess

import psutil
import pytest

import featmill
from tests.building import PENGUINS, ROOT, build, needs_shared, write
from tests.runners.commands import wait_for_staged
from tests.runners.flink import ask, build_on_flink, building_on, contents, latest_job

pytestmark = pytest.mark.slow


def test_the_workers_have_the_wheel_alone(cluster):
    pool = psutil.Process(cluster.pool.pid)
    script = "import featmill.transforms as found; print(found.__file__)"
    python = pool.cmdline()[0]
    found = subprocess.check_output([python, "-c", script], cwd=pool.cwd(), env=pool.environ(), text=True)
    assert found.startswith(f"{pool.cwd()}/workers/")
    assert str(ROOT) not in found


def test_clicks_on_every_slot(cluster, clicks, clicks_built_here, tmp_path):
    data = build_on_flink(clicks, tmp_path / "out", None, cluster.flags, unit_bytes=8 << 20)
    assert contents(data) == contents(clicks_built_here)
    assert max(one["parallelism"] for one in ask(cluster, f"jobs/{latest_job(cluster)['jid']}")["vertices"]) == 4


@needs_shared
def test_public_data(cluster, public_spec, tmp_path):
    data = build_on_flink(public_spec, tmp_path / "flink", 2, cluster.flags)
    assert contents(data) == contents(build(public_spec, tmp_path / "here"))


def test_the_defaults_on(cluster, tmp_path):
    there = featmill.build(PENGUINS, tmp_path / "flink", "flink", workers=1, beam_args=cluster.flags)
    assert contents(there) == contents(build(PENGUINS, tmp_path / "here"))
    assert there.manifest["serving"]["rows_checked"]
    assert "report.html" in there.manifest["files"]


def test_a_mistake_reads_as_it_does_locally_and_is_not_retried_to_the_end(cluster, bad_rows, tmp_path):
    with pytest.raises(featmill.DataError, match="zwölf") as here:
        build(bad_rows, tmp_path / "out")
    with pytest.raises(featmill.DataError) as there:
        build_on_flink(bad_rows, tmp_path / "out", 2, cluster.flags)
    assert str(there.value) == str(here.value)
    assert latest_job(cluster)["state"] == "CANCELED"


def test_a_path_that_the_workers_cannot_see(cluster, tmp_path, monkeypatch):
    write(tmp_path / "rows.csv", "n\n1\n")
    monkeypatch.chdir(tmp_path)
    spec = {"input": {"files": "/proc/self/cwd/rows.csv"}, "features": {"n": {"type": "int"}}}
    with pytest.raises(featmill.SpecError, match=r"The workers can't see /proc/self/cwd/rows.csv. Put it on an object"):
        build_on_flink(spec, tmp_path / "out", 1, cluster.flags)


def test_ctrl_c_cancels_the_job_and_cleans_up(cluster, clicks, tmp_path):
    with building_on(cluster, clicks, tmp_path) as process:
        wait_for_staged(process, tmp_path / "out", "rows")
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate()
    job = latest_job(cluster)
    assert (process.returncode, job["state"]) == (130, "CANCELED"), errors
    assert job["jid"] in errors
    assert "Traceback" not in errors
    assert not (tmp_path / "out").exists()
