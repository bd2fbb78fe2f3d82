"""Values that each worker process makes once for a job, such as the plan and the loaded vocabularies."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from cachetools import LRUCache

T = TypeVar("T")
# A job is unpickled anew for each step, so only its id can find these. A worker isn't told when a job ends.
_VALUES_BY_JOB: LRUCache[str, dict[Hashable, Any]] = LRUCache(maxsize=4)
_LOCK = threading.RLock()


@dataclass(frozen=True)
class ProcessCache:
    job_id: str

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Returns the value for `key`, which `make` makes if this process has none yet."""
        with _LOCK:
            values = _VALUES_BY_JOB.setdefault(self.job_id, {})
            if key not in values:
                values[key] = make()
            return values[key]

    def clear(self) -> None:
        with _LOCK:
            _VALUES_BY_JOB.pop(self.job_id, None)
