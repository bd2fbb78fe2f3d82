"""What every runner can do."""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from featmill.errors import SpecError
from featmill.pipelines.build_dataset import RunJob
from featmill.pipelines.runners.flags import Settings
from featmill.pipelines.terminal import notice
from featmill.spec.model import Spec
from featmill.staging.job import Job

_SECONDS_ASLEEP = 0.02


class _Options(PipelineOptions):
    """Beam asks for a view a thousand times in making a graph, and parses anew for each. Views share their values."""

    def view_as(self, cls: type) -> Any:
        views = self.__dict__.setdefault("_views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]


class Runner(ABC):
    """Making one checks its settings, and reaches nothing outside this process."""

    # The Beam option that `--workers` sets.
    workers_option: ClassVar[str]

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def options(self, **changes: Any) -> PipelineOptions:
        return _Options([], **copy.deepcopy(self.settings | changes))

    @abstractmethod
    def check_paths(self, spec: Spec, output: str) -> None:
        """Raises `SpecError` for a path that is known to be out of the workers' reach."""

    @abstractmethod
    def describe(self, job: Job) -> str:
        """What a dry run says of where the job would run."""

    @abstractmethod
    def run(self, job: Job) -> None:
        """Returns once the data set is published.

        However else it ends, Ctrl-C included, the job writes no more, unless this raises `JobLeftRunning`.
        """


def build_pipeline(job: Job, engine: Any, options: PipelineOptions, first: Any = None) -> beam.Pipeline:
    try:
        pipeline = beam.Pipeline(engine, options)
    except ValueError as error:
        raise SpecError(f"Beam refuses these options: {str(error).partition('errors:')[2].strip() or error}") from None
    _ = pipeline | "BuildDataset" >> RunJob(job, first)
    return pipeline


def pause(seconds: float, is_over: Callable[[], bool] = lambda: False) -> None:
    """Sleeps in short steps: a signal that reaches another thread doesn't wake this one, which runs its handler."""
    end = time.monotonic() + seconds
    while not is_over() and time.monotonic() < end:
        time.sleep(_SECONDS_ASLEEP)


def announce(label: str, text: str) -> None:
    notice(label, text, "blue")
