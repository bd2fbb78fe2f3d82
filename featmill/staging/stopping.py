"""Stops a job's threads in this process from changing the output folder."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from featmill.errors import DataError


class StopSwitch:
    def __init__(self) -> None:
        self._is_stopped = False
        self._writers = 0
        self._changed = threading.Condition()

    def cancel(self) -> None:
        """Makes staging and publishing fail from now on. It takes no lock, so a signal handler may call it."""
        self._is_stopped = True

    def stop(self) -> None:
        """Cancels, and waits for the files that are being written, and for a swap to end or be undone."""
        with self._changed:
            self.cancel()
            self._changed.wait_for(lambda: not self._writers)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Surrounds a change to the output folder. `stop` waits for it."""
        with self._changed:
            self.require_running()
            self._writers += 1
        try:
            yield
        finally:
            with self._changed:
                self._writers -= 1
                self._changed.notify_all()

    def require_running(self) -> None:
        if self._is_stopped:
            raise DataError("The build was stopped.")


# Not in the process cache, which is cleared while a stopped job's threads may still be running.
_SWITCHES_BY_JOB: dict[str, StopSwitch] = {}


def stop_switch(job_id: str) -> StopSwitch:
    """Returns the switch that all copies of a job in this process share."""
    return _SWITCHES_BY_JOB.setdefault(job_id, StopSwitch())
