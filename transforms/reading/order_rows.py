"""Validates the rows of any PCollection, and puts them in an order that follows from their values alone."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
import pyarrow as pa

from featmill.columns.rows import NUMBER, PATH, RECORD
from featmill.errors import DataError, show
from featmill.plan import content_order
from featmill.plan.given_specs import plan_for_rows
from featmill.plan.inferences import with_earlier_inferences
from featmill.publishing.new_job import new_job
from featmill.readers.base import FileTally
from featmill.readers.given_rows import (
    SPLIT,
)
from featmill.spec.model import Spec
from featmill.spec.overrides import with_input_options
from featmill.staging.job import Job, Tuning
from featmill.staging.parts import Outcome
from featmill.staging.watched_files import watching
from featmill.storage.beam_files import FILES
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
from featmill.transforms.reading.validate_rows import (
    Elements,
    Seen,
    given_rows,
    in_batches,
    settings_of,
    validated_batches,
)
from featmill.values.arrays import whole


def job_for_rows(spec: Spec, output: str | os.PathLike[str], overwrite: bool, tuning: Tuning | None = None) -> Job:
    """Finds the mistakes that can be found with no row at hand. The rows take the place of `input.files`."""
    spec = with_earlier_inferences(with_input_options(spec, files=None), FILES)
    return new_job(plan_for_rows(spec, "Add it to `input.types`."), output, overwrite, tuning)


@dataclass(frozen=True)
class _Validated:
    tables: tuple[HashedTable, ...]
    filtered: int
    seen: Seen


class OrderRows(Stage):
    """Gives what `ValidateUnits` gives for files. The rejects are numbered after the accepted rows.

    With `keep_numbers`, rows keep the numbers that `SplitRecords` gave them. Errors name the stage by its `user`.
    """

    def __init__(self, job: Job, keep_numbers: bool = False, user: str | None = None) -> None:
        super().__init__(job)
        self.keep_numbers = keep_numbers
        self.user = user or job.output

    def expand(self, rows: beam.PCollection[Any]) -> beam.PCollection[Outcome]:
        job = self.job
        validated = given_rows(rows, self.user) | "Validate" >> in_batches(_validate, job, self.keep_numbers)
        check = beam.FlatMap(_check, job, self.user).with_outputs("tables", main="counts")
        checked = validated | Gather() | "Check" >> check
        return (checked.tables | OrderTables(job), checked.counts) | "Outcomes" >> beam.Flatten()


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
            accepted, rejects, tables = validated.accepted, validated.rejects, []
            if len(accepted):
                columns = {key: values for key, values in accepted.arrays.items() if key not in (PATH, RECORD)}
                read = [use.column.key for use in job.plan.columns_of(SPLIT)]
                if keep_numbers and batch.numbers is not None:
                    columns[NUMBER] = pa.array(batch.numbers).take(accepted.arrays[RECORD])
                    read.append(NUMBER)
                tables.append(HashedTable.of(job, ACCEPTED, [content_order.hashed(columns, read, len(accepted))]))
            if len(rejects):
                columns = {name: whole(rejects[name]) for name in rejects.column_names if name != "record"}
                columns["raw"] = batch.texts_at(rejects["record"].to_numpy())
                hashed = content_order.hashed(columns, list(columns), len(rejects))
                tables.append(HashedTable.of(job, REJECTED, [hashed]))
            yield _Validated(tuple(tables), validated.filtered, seen)


def _check(batches: list[_Validated], job: Job, user: str) -> Iterator[Any]:
    if not batches:
        raise DataError(f"The PCollection given for {user} has no rows.")
    # A file's settings are those of its first piece, which this empty one is.
    settings = settings_of([batch.seen for batch in batches], user)
    yield replace(empty_outcome(job, ACCEPTED, 0, 0, 0), tallies=(FileTally(FILE, settings, 0, 0),))
    yield from (beam.pvalue.TaggedOutput("tables", table) for batch in batches for table in batch.tables)
    filtered = sum(batch.filtered for batch in batches)
    yield replace(empty_outcome(job, FILTERED, 0, 0, filtered), filtered=filtered)
