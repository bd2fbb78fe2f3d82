"""Validates the rows of any PCollection, and puts them in an order that follows from their values alone."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from featmill.columns.rows import NUMBER, PATH, RECORD
from featmill.errors import DataError, show
from featmill.plan import content_order
from featmill.plan.batch_splitter import takeable
from featmill.plan.folds import require_numbers
from featmill.plan.given_specs import content_keys, plan_for_rows
from featmill.plan.inferences import with_earlier_inferences, with_joined_types, with_table_spellings, with_table_types
from featmill.plan.join_survey import with_join_keys
from featmill.plan.plan import Plan
from featmill.plan.preflight import check_tables
from featmill.plan.validation import Validated
from featmill.publishing.new_job import new_job, output_folder
from featmill.readers.base import FileTally, RawBatch
from featmill.readers.given_rows import (
    SPLIT,
)
from featmill.rounds.passes import Counts
from featmill.spec.model import Spec
from featmill.spec.overrides import with_input_options
from featmill.staging.additions import Addition
from featmill.staging.job import Job, Tuning
from featmill.staging.parts import Outcome
from featmill.staging.watched_files import watching
from featmill.storage.files import Storage
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.stage import Stage
from featmill.transforms.reading.order_tables import (
    ACCEPTED,
    FILE,
    FILTERED,
    REJECTED,
    HashedTable,
    OrderTables,
    empty_outcome,
)
from featmill.transforms.reading.plan_work import PlanWork
from featmill.transforms.reading.validate_rows import (
    Elements,
    Seen,
    given_rows,
    in_batches,
    seen_batches,
    settings_of,
    validated_batches,
    validated_parts,
)
from featmill.transforms.reading.validate_units import read_unit
from featmill.transforms.regrouping.run_rounds import ReportRounds, RunRounds, stage_raw
from featmill.values.arrays import whole


def job_for_rows(spec: Spec, output: str | os.PathLike[str], overwrite: bool, tuning: Tuning | None = None) -> Job:
    """Finds the mistakes that can be found with no row at hand. The rows take the place of `input.files`."""
    files = Storage(output_folder(output))
    spec = with_joined_types(with_earlier_inferences(with_input_options(spec, files=None), files), None, files)
    spec = with_join_keys(with_table_types(spec, files), files, (tuning or Tuning()).join_bytes)
    plan = plan_for_rows(spec, "Add it to `input.types`.")
    if plan.rounds.tables:
        plan = Plan.of(with_table_spellings(plan, files))
    check_tables(plan, files)
    return new_job(plan, output, overwrite, tuning)


@dataclass(frozen=True)
class _Validated:
    tables: tuple[HashedTable, ...] = ()
    filtered: int = 0
    seen: Seen | None = None
    counts: Counts = field(default_factory=Counts)


class OrderRows(Stage):
    """Gives what `ValidateUnits` gives for files. The rejects are numbered after the accepted rows.

    With `keep_numbers`, rows keep the numbers that `SplitRecords` gave them. Errors name the stage by its `user`.
    """

    def __init__(self, job: Job, keep_numbers: bool = False, user: str | None = None) -> None:
        super().__init__(job)
        self.keep_numbers = keep_numbers
        self.user = user or job.output

    def expand(self, rows: beam.PCollection[Any]) -> beam.PCollection[Outcome | Addition]:
        job, rounds, rows = self.job, self.job.plan.rounds, given_rows(rows, self.user)
        reports = []
        if rounds.by_name:
            staged = rows | "Stage" >> in_batches(_stage, job).with_outputs("seen", main="parts")
            results, findings = staged.parts, []
            if rounds.passes:
                tables = (
                    rows.pipeline | beam.Impulse() | PlanWork(job) | "Read" >> beam.FlatMap(read_unit, job, stage_raw)
                )
                results, findings = (results, tables) | "Parts" >> beam.Flatten() | RunRounds(job, _validate_raw, False)
            reports.append(
                [results | "Counts" >> beam.Map(_counts), *findings] | "Findings" >> beam.Flatten() | ReportRounds(job)
            )
            validated = (results, staged.seen) | "Validated" >> beam.Flatten()
        else:
            validated = rows | "Validate" >> in_batches(_validate, job, self.keep_numbers)
        check = beam.FlatMap(_check, job, self.user).with_outputs("tables", main="counts")
        checked = validated | Gather() | "Check" >> check
        return (checked.tables | OrderTables(job), checked.counts, *reports) | "Outcomes" >> beam.Flatten()


def require_accepted(outcome: Outcome, user: str, advice: str) -> Outcome:
    """Returns the outcome, or raises `DataError` for its first reject, in a stage that can't set rows aside."""
    for reason in outcome.reasons:
        what = reason.reason if reason.feature is None else f"{show(reason.feature)}: {reason.reason}"
        value = "" if reason.value is None else f": {show(reason.value)}"
        raise DataError(f"{user} was given a row that it can't use: {what}{value}. {advice}")
    return outcome


def _validate(elements: Elements, job: Job, keep_numbers: bool) -> Iterator[_Validated]:
    with watching(job) as files:
        for batch, validated, seen in validated_batches(elements, job, files):
            if keep_numbers and len(validated.accepted):
                require_numbers(job.plan, batch.numbers, "FitFeatures")
            raw = batch.texts_at(validated.rejects["record"].to_numpy())
            tables = _hashed(job, validated, raw, batch.numbers if keep_numbers else None)
            yield _Validated(tuple(tables), validated.filtered, seen)


def _stage(elements: Elements, job: Job) -> Iterator[Any]:
    """Runs the first rounds, and stages the rows for the passes if there are any. A row keeps its form for a reject."""
    finish = stage_raw if job.plan.rounds.passes else _validate_raw
    for given, seen in seen_batches(elements, job):
        yield beam.pvalue.TaggedOutput("seen", _Validated(seen=seen))
        is_table, places = isinstance(given.given, pa.Table), given.raw.places
        raw = takeable(given.given).to_struct_array() if is_table else given.texts_at(np.arange(len(places)))
        places = places.set_column(places.column_names.index("raw"), "raw", raw)
        for batch, counts in job.plan.rounds.apply_first(replace(given.raw, places=places), SPLIT, job.files):
            yield from finish(job, batch, SPLIT, (0, 0), counts)


def _validate_raw(job: Job, batch: RawBatch, _: str, order: tuple[int, ...], counts: Counts) -> Iterator[_Validated]:
    yield _Validated(counts=counts)
    with watching(job) as files:
        for validated in validated_parts(batch, job, files):
            yield _Validated(tuple(_hashed(job, validated, whole(validated.rejects["raw"]))), validated.filtered)


def _hashed(job: Job, validated: Validated, raw: pa.Array, numbers: np.ndarray | None = None) -> Iterator[HashedTable]:
    """Stages the accepted rows and the rejects. `raw` is for the latter, and `numbers` for all that were given."""
    accepted, rejects = validated.accepted, validated.rejects
    if len(accepted):
        columns = {key: values for key, values in accepted.arrays.items() if key not in (PATH, RECORD)}
        read, ties = content_keys(job.plan)
        if numbers is not None:
            columns[NUMBER] = pa.array(numbers).take(accepted.arrays[RECORD])
            read.append(NUMBER)
        yield HashedTable.of(job, ACCEPTED, [content_order.hashed(columns, read, len(accepted), ties)])
    if len(rejects):
        columns = {name: whole(rejects[name]) for name in rejects.column_names if name != "record"} | {"raw": raw}
        yield HashedTable.of(job, REJECTED, [content_order.hashed(columns, list(columns), len(rejects))])


def _counts(validated: _Validated) -> Counts:
    return validated.counts


def _check(batches: list[_Validated], job: Job, user: str) -> Iterator[Any]:
    if not batches:
        raise DataError(f"The PCollection given for {user} has no rows.")
    # A file's settings are those of its first piece, which this empty one is.
    settings = settings_of([batch.seen for batch in batches if batch.seen], user)
    yield replace(empty_outcome(job, ACCEPTED, 0, 0, 0), tallies=(FileTally(FILE, settings, 0, 0),))
    yield from (beam.pvalue.TaggedOutput("tables", table) for batch in batches for table in batch.tables)
    filtered = sum(batch.filtered for batch in batches)
    yield replace(empty_outcome(job, FILTERED, 0, 0, filtered), filtered=filtered)
