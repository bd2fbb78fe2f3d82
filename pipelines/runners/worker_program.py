"""The program of a worker's process: it runs the calls that `worker_processes` sends, one at a time."""

import os
import traceback
from typing import Any

from featmill.errors import FeatmillError
from featmill.runtime.child_process import Parent
from featmill.runtime.startup import UNUSED_LOCALLY, importing, keep_freed_memory, keep_pandas_from_arrow


def _answer(parent: Parent) -> Any:
    from featmill.runtime import progress

    step, element, job, side_inputs = parent.receive()
    try:
        with progress.listening(job.id, lambda *counted: parent.send(counted)):
            return list(step(element, job, *side_inputs))
    except FeatmillError as error:
        return error
    except Exception:  # Not every error can be pickled, and none with its traceback.
        return RuntimeError(traceback.format_exc())


def main() -> None:
    parent = Parent()
    keep_freed_memory()
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # Each TensorFlow would claim all of a GPU's memory.
    with importing(*UNUSED_LOCALLY):
        keep_pandas_from_arrow()
        from apache_beam.io.filesystems import FileSystems
        from apache_beam.options.pipeline_options import PipelineOptions

        import featmill.transforms.build_stages  # noqa: F401

    FileSystems.set_options(PipelineOptions([], **parent.receive()))
    while True:
        parent.send(_answer(parent))


if __name__ == "__main__":
    main()
