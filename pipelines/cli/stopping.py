"""What Ctrl-C and a scheduler's SIGTERM do to a command."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

_INTERRUPTED = 130
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def _exit_stopped(subject: str) -> NoReturn:
    """Ends the process without waiting for its threads."""
    with suppress(OSError):
        os.write(2, f"Stopped: the {subject} was cancelled.\n".encode())
    os._exit(_INTERRUPTED)


@contextmanager
def stoppable() -> Iterator[None]:
    """A signal ends the process at once. A `KeyboardInterrupt` in an import can be swallowed, or become any error."""
    with _handled_by(lambda *_: _exit_stopped("command")):
        yield


@contextmanager
def cleaning_up(subject: str = "command", cancel: Callable[[], None] = lambda: None) -> Iterator[None]:
    """A signal calls `cancel` and unwinds the block before the process ends. A second one ends it at once."""
    received = False

    def unwind(*_: object) -> NoReturn:
        nonlocal received
        received = True
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        cancel()
        raise KeyboardInterrupt

    with _handled_by(unwind):
        try:
            yield
        finally:
            if received:
                _exit_stopped(subject)


@contextmanager
def _handled_by(handler: Callable[..., None]) -> Iterator[None]:
    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier_handler in earlier.items():
            signal.signal(number, earlier_handler)
