"""Wires the steps, a `preprocessing_fn` if there is one, and the start of the export."""

from typing import Any

import apache_beam as beam

from featmill.staging.job import Job
from featmill.staging.parts import Part
from featmill.transforms.writing.encode_parts import EncodeParts
from featmill.transforms.writing.export_serving import BeginExport, exports


class EncodeAndExport(beam.PTransform):
    """Gives what `EncodeParts` does and, if there is a serving graph, the `order` for `FinishExport`.

    `fitted_on` has the parts as they were before `sample` thinned them.
    """

    def __init__(self, job: Job, fitted: Any, sizes: Any, fitted_on: beam.PCollection[Part]) -> None:
        super().__init__()
        self.job = job
        self.fitted = fitted
        self.sizes = sizes
        self.fitted_on = fitted_on

    def expand(self, parts: beam.PCollection[Part]) -> Any:
        job, fitted, function, export = self.job, self.fitted, None, {}
        if job.plan.spec.preprocessing_fn:
            from featmill.transforms.fitting.preprocess import AnalyzeFunction, ApplyFunction  # Imports tf.Transform.

            function = self.fitted_on | AnalyzeFunction(job, fitted)
        if exports(job.plan):
            export = parts | BeginExport(job, fitted, function)
            fitted = export.pop("fitted")
        if function is None:
            return export | (parts | EncodeParts(job, fitted, self.sizes))
        return export | (parts | ApplyFunction(job, fitted, self.sizes, function))
