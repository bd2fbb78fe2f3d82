"""Reads each unit of work, checks its rows, and stages those that are accepted."""

from collections.abc import Iterator

import apache_beam as beam

from featmill.plan.batch_sizes import batches_to_validate
from featmill.plan.media_batches import bounded_by_media
from featmill.plan.rejects import tally
from featmill.plan.validation import validate
from featmill.readers.base import RawBatch
from featmill.readers.listing.units import WorkUnit
from featmill.runtime import progress
from featmill.staging.job import Job
from featmill.staging.kept_files import KeptFiles
from featmill.staging.parts import Outcome, StagedPart
from featmill.staging.watched_files import watching
from featmill.staging.worker_processes import heavy
from featmill.storage.beam_files import FILES
from featmill.storage.changes import unchanged
from featmill.transforms.exchange.stage import Stage

# Parsed cells take about one and a half times the bytes of their text, so that a unit is most often one batch.
_BATCH_TO_UNIT = 2


class ValidateUnits(Stage):
    """Reading is part of this step, so that no runner ever has to encode a batch between the two."""

    def expand(self, units: beam.PCollection[WorkUnit]) -> beam.PCollection[Outcome]:
        return units | "Read and validate" >> beam.FlatMap(_validate_unit, self.job)


@heavy
def _validate_unit(unit: WorkUnit, job: Job) -> Iterator[Outcome]:
    with unchanged(unit.files):
        batches = job.plan.reader(unit.split, job.files).batches(unit, _BATCH_TO_UNIT * job.tuning.unit_bytes)
        for index, batch in enumerate(part for large in batches for part in bounded(job, large, unit.split)):
            yield validate_batch(job, batch, unit.split, (*unit.order, index))


def bounded(job: Job, batch: RawBatch, given_split: str) -> Iterator[RawBatch]:
    """The batch, in parts if reading its files, storing its images or running its steps makes it large."""
    columns, features = [use.column for use in job.plan.columns_of(given_split)], job.plan.features_of(given_split)
    for part in bounded_by_media(columns, features, batch, FILES, _BATCH_TO_UNIT * job.tuning.unit_bytes):
        yield from batches_to_validate(job.plan, given_split, part)


def validate_batch(job: Job, batch: RawBatch, given_split: str, order: tuple[int, ...]) -> Outcome:
    with watching(job) as files:
        validated = validate(job.plan, given_split, batch, files)
    kept = KeptFiles.of(job)
    rows = kept.left_out(validated.accepted, batch) if kept else validated.accepted
    staged = job.stager.write_table("rows", rows.to_table())
    part = StagedPart(order, given_split, staged.path, len(rows), staged.size, batch.conventions)
    rejects = job.stager.write_table("rejects", validated.rejects).path if len(validated.rejects) else None
    progress.count_rows(job.id, progress.READ, len(batch))
    progress.count_rows(job.id, progress.REJECTED, len(validated.rejects))
    return Outcome(part, batch.tallies, validated.filtered, tuple(tally(validated.rejects)), rejects)
