"""Chooses how blocks cross a shuffle."""

from dataclasses import replace

import apache_beam as beam

from featmill.staging.job import Job

_RUNNERS_THAT_SHUFFLE_IN_MEMORY = ("Direct", "FnApi", "Prism")


def with_transport(job: Job, pipeline: beam.Pipeline) -> Job:
    """Returns the job with `tuning.by_reference` set for the pipeline's runner, unless it is set already.

    A local runner holds a shuffle in memory at six times its size, so there blocks cross as references to staged
    files. On a cluster they cross by value, since millions of ranged reads would take half an hour.
    """
    if job.tuning.by_reference is not None:
        return job
    in_memory = any(name in type(pipeline.runner).__name__ for name in _RUNNERS_THAT_SHUFFLE_IN_MEMORY)
    return replace(job, tuning=replace(job.tuning, by_reference=in_memory))
