"""An emulator of Google Cloud Storage on loopback. It asks for no credentials."""

import contextlib
import os
import shutil
import subprocess
import time
from pathlib import Path

import requests

from tests.storage.seaweed import BUCKET, free_ports

_START_SECONDS = 60


def _program():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    found = shutil.which(cache / "featmill/fake-gcs-server-1.56.1/fake-gcs-server")
    assert found, "fake-gcs-server is not built. Run scripts/setup_gcs."
    return found


@contextlib.contextmanager
def gcs_server(folder):
    """Gives the endpoint of a server with one empty bucket, for STORAGE_EMULATOR_HOST."""
    (port,) = free_ports(1)
    endpoint = f"http://127.0.0.1:{port}"
    command = [_program(), "-scheme=http", "-host=127.0.0.1", f"-port={port}", "-backend=memory", "-log-level=warn"]
    command += [f"-external-url={endpoint}", f"-public-host=127.0.0.1:{port}"]
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            _wait_for_bucket(endpoint, server, folder / "log")
            yield endpoint
        finally:
            server.kill()


def _wait_for_bucket(endpoint, server, log):
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(requests.ConnectionError):
            requests.post(f"{endpoint}/storage/v1/b", json={"name": BUCKET}, timeout=30).raise_for_status()
            return
        time.sleep(0.1)
    raise AssertionError(f"fake-gcs-server didn't start:\n{log.read_text()[-3000:]}")
