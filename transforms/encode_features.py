"""A build's steps, for any pipeline."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from featmill.plan.feature_fit import FeatureFit
from featmill.plan.given_batches import as_rejects, encoded_batches, record_schema
from featmill.plan.given_specs import Features, plan_to_encode
from featmill.runtime import progress
from featmill.staging.job import Job, Tuning
from featmill.transforms.fitting.given_fit import FitLike, GivenFit
from featmill.transforms.reading.validate_rows import (
    REJECTS,
    SEEN,
    Elements,
    RecordsAndRejects,
    in_batches,
    require_rows,
    validated_batches,
)

_NAME = "EncodeFeatures"


class EncodeFeatures(beam.PTransform):
    """Validates rows and applies the features' steps. Gives a dict of two PCollections, `records` and `rejects`.

    The records are `pyarrow.RecordBatch`es with a column for each feature, which hold what a build's Examples would.

    Args:
        features: as they were fitted. Some may be left out, and those that need no fit may be added.
        fitted: what `FitFeatures` gave, or the folder of a data set.

    Attributes:
        schema: that of every batch of records.
    """

    def __init__(self, features: Features, fitted: FitLike) -> None:
        super().__init__()
        self._fit = GivenFit.of(fitted)
        self._job = Job.of(plan_to_encode(features, self._fit.spec), "", False, Tuning())
        self.schema = record_schema(self._job.plan)

    def expand(self, rows: Any) -> Any:
        require_rows(rows, _NAME)
        fit = beam.pvalue.AsSingleton(self._fit.collection(rows.pipeline))
        return rows | RecordsAndRejects(in_batches(_encode, self._job, fit), _NAME)


def _encode(elements: Elements, job: Job, fit: FeatureFit) -> Iterator[Any]:
    for given, validated, seen in validated_batches(elements, job):
        rejects, late = as_rejects(given, validated.rejects), []
        for batches, failed in encoded_batches(job.plan, given, validated.accepted, fit.fits):
            yield from batches
            late += as_rejects(given, failed)
        progress.count_rows(job.id, progress.REJECTED, len(late))
        progress.count_rows(job.id, progress.ENCODED, len(validated.accepted) - len(late))
        yield from (beam.pvalue.TaggedOutput(REJECTS, reject) for reject in rejects + late)
        yield beam.pvalue.TaggedOutput(SEEN, seen)
