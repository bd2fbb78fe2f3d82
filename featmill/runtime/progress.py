"""Counts rows for Beam's metrics and, where this process runs the job, for a progress display."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from apache_beam.metrics import Metrics

NAMESPACE = "featmill"
READ, REJECTED, FITTED, ENCODED, WRITTEN = "read", "rejected", "fitted", "encoded", "written"

Listener = Callable[[str, int], None]
_LISTENERS: dict[str, Listener] = {}


def count_rows(job_id: str, stage: str, rows: int) -> None:
    """Adds to the counter `rows_<stage>`."""
    Metrics.counter(NAMESPACE, f"rows_{stage}").inc(rows)
    if listener := _LISTENERS.get(job_id):
        listener(stage, rows)


@contextmanager
def listening(job_id: str, listener: Listener) -> Iterator[None]:
    _LISTENERS[job_id] = listener
    try:
        yield
    finally:
        del _LISTENERS[job_id]
