"""A real S3 server on loopback."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

ACCESS_KEY, SECRET_KEY, BUCKET = "featmill-test", "featmill-test-secret", "data"
_SERVICES = ("master", "volume", "filer", "s3")
_START_SECONDS = 120


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def client_for(endpoint):
    import boto3
    from botocore.config import Config

    keys = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY}
    config = Config(retries={"total_max_attempts": 1}, read_timeout=30)
    return boto3.Session().client("s3", "us-east-1", endpoint_url=endpoint, config=config, **keys)


def _program():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    found = shutil.which("weed") or shutil.which(cache / "featmill/seaweedfs/bin/weed")
    assert found, "SeaweedFS is not installed. Run scripts/setup_s3."
    return found


@contextlib.contextmanager
def s3_server(folder):
    """Gives the endpoint of a server with one empty bucket."""
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *(_program(), "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *(f"-dir={folder}", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.peers=none"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=100MiB"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            endpoint = f"http://127.0.0.1:{ports['s3.port']}"
            _wait_for_bucket(client_for(endpoint), server, folder / "log")
            yield endpoint
        finally:
            server.kill()


def _wait_for_bucket(client, server, log):
    from botocore.exceptions import BotoCoreError, ClientError

    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(BotoCoreError, ClientError):
            client.create_bucket(Bucket=BUCKET)
        with contextlib.suppress(BotoCoreError, ClientError):
            client.put_object(Bucket=BUCKET, Key="ready", Body=b"yes")
            client.delete_object(Bucket=BUCKET, Key="ready")
            return
        time.sleep(0.3)
    raise AssertionError(f"SeaweedFS didn't start:\n{log.read_text()[-3000:]}")
