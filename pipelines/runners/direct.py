"""Beam's local runner, with threads for workers."""

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner


def direct_pipeline(workers: int) -> beam.Pipeline:
    """Arrow, NumPy and ISA-L release the GIL, so threads use the cores with no start-up cost and no open port.

    The engine is named because `DirectRunner` would first try to download another one.
    """
    return beam.Pipeline(
        FnApiRunner(), PipelineOptions([], direct_num_workers=workers, direct_running_mode="in_memory")
    )


def shuffles_in_memory(pipeline: beam.Pipeline) -> bool:
    return any(name in type(pipeline.runner).__name__ for name in ("Direct", "FnApi", "Prism"))
