"""A Flink session cluster on loopback: a JobManager, two TaskManagers and a pool of Python workers.

The workers have featmill's wheel, and can't see the checkout. Run from the checkout's root, and stop with Ctrl-C:

    python -m scripts.flink_cluster
"""

import argparse
import os
import site
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import requests
from apache_beam.utils.subprocess_server import pick_port

from featmill.pipelines.runners.package import write_wheel
from featmill.pipelines.runners.processes import await_port, serving

FLINK_VERSION = "1.20.3"
_TASK_MANAGERS = ("taskmanager-0", "taskmanager-1")
_SECONDS_TO_REGISTER = 180
# Without Flink's start scripts, a TaskManager needs each memory size spelled out.
_CONFIG = """\
jobmanager.rpc.address: localhost
jobmanager.rpc.port: {rpc_port}
jobmanager.bind-host: localhost
rest.address: localhost
rest.bind-address: localhost
rest.port: {rest_port}
taskmanager.host: localhost
taskmanager.bind-host: localhost
taskmanager.numberOfTaskSlots: 2
taskmanager.cpu.cores: 2
taskmanager.memory.task.heap.size: 1024m
taskmanager.memory.task.off-heap.size: 512m
taskmanager.memory.managed.size: 1024m
taskmanager.memory.network.min: 256m
taskmanager.memory.network.max: 256m
taskmanager.network.sort-shuffle.min-buffers: 64
taskmanager.memory.framework.heap.size: 128m
taskmanager.memory.framework.off-heap.size: 128m
taskmanager.memory.jvm-metaspace.size: 256m
taskmanager.memory.jvm-overhead.min: 192m
taskmanager.memory.jvm-overhead.max: 192m
heartbeat.interval: 1000
heartbeat.timeout: 30000
pekko.ask.timeout: 120 s
restart-strategy.type: fixed-delay
restart-strategy.fixed-delay.attempts: 10
restart-strategy.fixed-delay.delay: 3 s
"""
_LOGGING = """\
rootLogger.level = INFO
rootLogger.appenderRef.console.ref = console
appender.console.name = console
appender.console.type = CONSOLE
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d{HH:mm:ss} %p %c{1} %m%n
"""


@dataclass(frozen=True)
class Cluster:
    url: str
    pool_port: int
    pool: subprocess.Popen[bytes]
    task_managers: dict[str, subprocess.Popen[bytes]]

    @property
    def flags(self) -> list[str]:
        return [f"--flink_master={self.url}", f"--environment_config=localhost:{self.pool_port}"]


def flink_libraries() -> Path:
    """Flink's jars, which the Flink project also publishes as a Python package."""
    home = Path.home() / f".cache/featmill/flink-{FLINK_VERSION}"
    if not (home / "pyflink/lib").is_dir():
        _pip("install", "--no-deps", "--target", home, f"apache-flink-libraries=={FLINK_VERSION}")
    return home / "pyflink/lib"


def worker_environment(folder: Path) -> Path:
    """Makes a virtual environment with the wheel, and gives its `bin`. It borrows this Python's libraries."""
    home = folder / "workers"
    venv.create(home, symlinks=True)
    _pip("--python", home / "bin/python", "install", "--no-deps", "--no-index", write_wheel(folder))
    # A folder that a .pth file names is not searched for more of them, so an editable install stays out of sight.
    libraries = sysconfig.get_path("purelib", "venv", {"base": str(home)})
    Path(libraries, "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    return home / "bin"


def _pip(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pip", "-q", "--disable-pip-version-check", *map(str, arguments)], check=True)


@contextmanager
def session_cluster(folder: Path, rest_port: int | None = None, pool_port: int | None = None) -> Iterator[Cluster]:
    """Each process logs to a file in `folder`. A port that isn't given is any free one."""
    rest, pool_at, rpc = pick_port(rest_port, pool_port, None)
    (folder / "config.yaml").write_text(_CONFIG.format(rest_port=rest, rpc_port=rpc))
    (folder / "log4j2.properties").write_text(_LOGGING)
    java = [
        *("java", "-Xmx2g", f"-Djava.io.tmpdir={folder}", f"-Dlog4j.configurationFile={folder}/log4j2.properties"),
        "-XX:TieredStopAtLevel=1",  # In a short life, the optimizing compiler costs more than it saves.
        *(f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in ("lang", "util")),
        *("-cp", f"{flink_libraries()}/*"),
    ]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with ExitStack() as stack:

        def start(name: str, *command: object) -> subprocess.Popen[bytes]:
            return stack.enter_context(serving(command, folder / f"{name}.log", cwd=folder, env=environment))

        def flink(name: str, main: str) -> subprocess.Popen[bytes]:
            settings = "--configDir", folder, "-D", f"taskmanager.resource-id={name}"
            return start(name, *java, f"org.apache.flink.runtime.{main}", *settings)

        job_manager = flink("jobmanager", "entrypoint.StandaloneSessionClusterEntrypoint")
        pool = start("pool", worker_environment(folder) / "featmill", "runner", "pool", "--port", pool_at)
        await_port("The JobManager", job_manager, rest, folder / "jobmanager.log")
        managers = {name: flink(name, "taskexecutor.TaskManagerRunner") for name in _TASK_MANAGERS}
        await_port("The pool", pool, pool_at, folder / "pool.log")
        cluster = Cluster(f"http://localhost:{rest}", pool_at, pool, managers)
        deadline = time.monotonic() + _SECONDS_TO_REGISTER
        while requests.get(f"{cluster.url}/overview", timeout=30).json().get("taskmanagers") != len(managers):
            if time.monotonic() > deadline:
                raise RuntimeError(f"The TaskManagers did not register:\n{(folder / 'taskmanager-0.log').read_text()}")
            time.sleep(0.5)
        yield cluster


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=8081, help="of the REST API and the web page")
    parser.add_argument("--pool-port", type=int, default=50000)
    given = parser.parse_args()
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="flink-cluster-") as folder,
        session_cluster(Path(folder), given.port, given.pool_port) as cluster,
    ):
        print(f"The logs are in {folder}. Build with:\n  --runner flink {' '.join(cluster.flags)}", flush=True)
        cluster.pool.wait()


if __name__ == "__main__":
    main()
