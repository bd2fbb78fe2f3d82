"""A Python module that runs beside this process, and trades pickles with it over its standard input and output.

`multiprocessing` would import the caller's `__main__` again, and its children can outlive a parent that is killed.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from featmill.errors import DataError

_SHOWN_LOG_BYTES = 2000
_SECONDS_TO_END = 5


class ChildProcess:
    """It ends when its standard input closes, which the system sees to even if this process is killed."""

    def __init__(self, module: str, name: str, advice: str) -> None:
        """`name` and `advice` word the error for its death."""
        self._name, self._advice = name, advice
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        search_path = os.pathsep.join(map(os.path.abspath, sys.path))
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"PYTHONPATH": search_path},
            start_new_session=True,  # Ctrl-C is for the build to handle.
        )

    def send(self, message: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` says why.
            # Pickled twice, so that the child can take it in before it has imported what it holds.
            pickle.dump(pickle.dumps(message, pickle.HIGHEST_PROTOCOL), self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()

    def receive(self) -> Any:
        try:
            return pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            self._log.seek(0)
            log = self._log.read()[-_SHOWN_LOG_BYTES:].decode(errors="replace").strip()
            how = f"was ended by signal {-status}" if status < 0 else f"failed with status {status}"
            raise DataError(f"{self._name} {how}. {self._advice}\n{log}".strip()) from None

    def dismiss(self) -> None:
        """Tells it to end, even in the middle of its work."""
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def close(self) -> None:
        self.dismiss()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_END)
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
        self._log.close()


class Parent:
    """The child's end. Make it first of all, so that the parent never waits to send, and its end is seen at once."""

    def __init__(self, clean_up: Callable[[], None] = lambda: None) -> None:
        self._clean_up = clean_up
        self._messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._answers = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # What libraries print goes to the log.
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._messages.put(pickle.load(sys.stdin.buffer))
        self.leave(0)

    def receive(self) -> Any:
        return pickle.loads(self._messages.get())

    def send(self, message: Any) -> None:
        pickle.dump(message, self._answers, pickle.HIGHEST_PROTOCOL)
        self._answers.flush()

    def leave(self, status: int) -> NoReturn:
        self._clean_up()
        os._exit(status)
