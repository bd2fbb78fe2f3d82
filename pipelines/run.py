"""`featmill.build`: one build from start to finish."""

import contextlib
import os

from featmill.dataset.dataset import Dataset
from featmill.errors import SpecError
from featmill.pipelines.build_dataset import RunJob, prepare_job
from featmill.pipelines.failures import user_error
from featmill.pipelines.runners.direct import direct_pipeline
from featmill.spec.model import Spec, SpecLike
from featmill.transforms.job import Job
from featmill.transforms.output_folder import clear_staging


def build(
    spec: SpecLike,
    output: str | os.PathLike[str],
    runner: str = "direct",
    *,
    workers: int | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Builds the data set that a spec describes, and opens it.

    Args:
        spec: a path, a dict or a `featmill.Spec`.
        output: a folder that is new or empty, or with `overwrite` one that holds a data set.
        workers: by default, the machine's cores.

    Raises:
        SpecError: the spec or an argument is wrong.
        DataError: the data or the run failed. Nothing is published.
    """
    return run_job(prepare_job(Spec.load(spec), output, overwrite), runner, workers)


def run_job(job: Job, runner: str = "direct", workers: int | None = None) -> Dataset:
    if runner != "direct":
        raise SpecError(f"There is no runner {runner!r}. Use direct.")
    is_new = not os.path.exists(job.output)
    try:
        pipeline = direct_pipeline(workers or os.cpu_count() or 1)
        _ = pipeline | "BuildDataset" >> RunJob(job)
        pipeline.run().wait_until_finish()
    except BaseException as error:
        clear_staging(job)
        if is_new:
            with contextlib.suppress(OSError):
                os.rmdir(job.output)
        if found := user_error(error):
            raise found from None
        raise
    finally:
        job.forget()
    return Dataset(job.output)
