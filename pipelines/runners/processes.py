"""Servers that live no longer than the process that started them."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from featmill.errors import DataError

# The pipe closes when its owner dies, even by SIGKILL, and `kill 0` then ends the server's own process group.
_TETHER = 'exec 3<&0; (cat <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'
_SECONDS_TO_START = 300
_SHOWN_LOG_LINES = 10


@contextlib.contextmanager
def serving(command: Sequence[object], log: Path, **popen: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Runs in a session of its own, so that Ctrl-C reaches only the owner, which can stop things in order."""
    with log.open("ab") as output:
        arguments = ["sh", "-c", _TETHER, "sh", *map(str, command)]
        process = subprocess.Popen(
            arguments, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True, **popen
        )
    with process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def await_port(name: str, process: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + _SECONDS_TO_START
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("localhost", port), timeout=1):
            return
        time.sleep(0.1)
    last_lines = log.read_text(errors="replace").splitlines()[-_SHOWN_LOG_LINES:]
    raise DataError("\n".join([f"{name} did not start. Its last words:", *last_lines]))
