"""Validates the rows of any PCollection, and puts them in an order that follows from their values alone."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from featmill.columns.rows import PATH, RECORD
from featmill.errors import DataError, SpecError, listing, show
from featmill.plan import content_order
from featmill.plan.inferences import with_earlier_inferences
from featmill.plan.plan import Plan
from featmill.plan.planner import Planner
from featmill.plan.validation import validate
from featmill.publishing.new_job import new_job
from featmill.readers.base import FileTally
from featmill.readers.file_settings import FileSettings
from featmill.readers.given_rows import (
    GivenBatch,
    as_row_or_table,
    given_batches,
    rough_size,
)
from featmill.readers.spelling.currencies import Currencies
from featmill.readers.spelling.of_file import columns_of_type
from featmill.runtime import progress
from featmill.spec.model import Spec, spec_error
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
    SPLIT,
    HashedTable,
    OrderTables,
    empty_outcome,
)
from featmill.transforms.reading.validate_units import bounded
from featmill.values.arrays import whole


def job_for_rows(spec: Spec, output: str | os.PathLike[str], overwrite: bool, tuning: Tuning | None = None) -> Job:
    """Finds the mistakes that can be found with no row at hand. The rows take the place of `input.files`."""
    spec = with_earlier_inferences(with_input_options(spec, files=None), FILES)
    for name, where in Planner(spec).untyped_columns().items():
        raise spec_error(
            spec, where, f"the type of {show(name)} can't be inferred with no file. Add it to `input.types`."
        )
    if spec.split and spec.split.in_order:
        raise spec_error(
            spec, ("split", "in_order"), "a PCollection's rows have no order. Use `order_by` or `by_column`."
        )
    if spec.input.join:
        raise spec_error(spec, ("input", "join"), "this is for files. Join the rows in your pipeline instead.")
    return new_job(Plan.of(spec), output, overwrite, tuning)


@dataclass(frozen=True)
class _Validated:
    tables: tuple[HashedTable, ...]
    filtered: int
    absent: frozenset[str]
    currencies: frozenset[tuple[str, str]]


class OrderRows(Stage):
    """Gives what `ValidateUnits` gives for files. The rejects are numbered after the accepted rows."""

    def expand(self, rows: beam.PCollection[Any]) -> beam.PCollection[Outcome]:
        job = self.job
        if not isinstance(rows, beam.PCollection) or not rows.is_bounded:
            raise SpecError("A data set is built from a bounded PCollection. Apply this transform to one.")
        validated = rows | beam.WindowInto(GlobalWindows()) | "Validate" >> beam.ParDo(_Validate(job))
        checked = validated | Gather() | "Check" >> beam.FlatMap(_check, job).with_outputs("tables", main="counts")
        return (checked.tables | OrderTables(job), checked.counts) | "Outcomes" >> beam.Flatten()


class _Validate(beam.DoFn):
    """Collects elements by their bytes, so that one dict or a batch of three rows is never a staged file."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def start_bundle(self) -> None:
        self._waiting: list[Any] = []
        self._size = 0

    def process(self, element: Any) -> Iterator[_Validated]:
        given, limit = as_row_or_table(element), self._job.tuning.unit_bytes
        size, pieces = rough_size(given), [given]
        if isinstance(given, pa.Table) and size > limit:
            step = max(1, len(given) * limit // size)
            size, pieces = limit, [given.slice(start, step) for start in range(0, len(given), step)]
        for piece in pieces:
            self._waiting.append(piece)
            self._size += size
            if self._size >= limit:
                yield from self._flush()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._flush())

    def _flush(self) -> list[_Validated]:
        job, waiting = self._job, self._waiting
        self.start_bundle()
        batches = given_batches(waiting, job.plan.reader(SPLIT, job.files).wanted, job.plan.spec.input)
        return [_validate(job, replace(batch, raw=raw)) for batch in batches for raw in bounded(job, batch.raw, SPLIT)]


def _validate(job: Job, batch: GivenBatch) -> _Validated:
    with watching(job) as files:
        validated = validate(job.plan, SPLIT, batch.raw, files)
    accepted, rejects, tables = validated.accepted, validated.rejects, []
    if len(accepted):
        columns = {key: values for key, values in accepted.arrays.items() if key not in (PATH, RECORD)}
        read = [use.column.key for use in job.plan.columns_of(SPLIT)]
        tables.append(HashedTable.of(job, ACCEPTED, [content_order.hashed(columns, read, len(accepted))]))
    if len(rejects):
        columns = {name: whole(rejects[name]) for name in rejects.column_names if name != "record"}
        columns["raw"] = batch.texts_at(rejects["record"].to_numpy())
        tables.append(HashedTable.of(job, REJECTED, [content_order.hashed(columns, list(columns), len(rejects))]))
    progress.count_rows(job.id, progress.READ, len(batch.raw))
    progress.count_rows(job.id, progress.REJECTED, len(rejects))
    return _Validated(tuple(tables), validated.filtered, batch.absent, _currencies(job, batch))


def _currencies(job: Job, batch: GivenBatch) -> frozenset[tuple[str, str]]:
    """Returns the signs in those columns of numbers for which the spec names none."""
    numbers = job.cache.get("numbers", lambda: columns_of_type(job.plan.reader(SPLIT, FILES).wanted, "int", "float"))
    currencies = Currencies({name: True for name in numbers if name not in job.plan.spec.input.currency})
    currencies.see(batch.raw.cells, batch.raw.conventions)
    return currencies.found()


def _settings(batches: list[_Validated], job: Job) -> FileSettings:
    """Returns what the manifest says of the rows' spelling. Raises `DataError` for a column with two currencies."""
    signs: dict[str, str] = {}
    for name, sign in sorted(frozenset.union(*(batch.currencies for batch in batches))):
        if signs.setdefault(name, sign) != sign:
            found = f"The column {show(name)} of the rows given for {job.output} has {listing([signs[name], sign])}"
            raise DataError(f"{found}. Name one sign in `input.currency`, and rows with another are rejects.")
    return {"currency": signs} if signs else {}


def _check(batches: list[_Validated], job: Job) -> Iterator[Any]:
    if not batches:
        raise DataError(f"The PCollection given for {job.output} has no rows.")
    if absent := frozenset.intersection(*(batch.absent for batch in batches)):
        advice = "Check the spelling; for a column that is always missing, give the key with None."
        raise DataError(f"No row given for {job.output} has the key {listing(sorted(absent))}. {advice}")
    # A file's settings are those of its first piece, which this empty one is.
    first = empty_outcome(job, ACCEPTED, 0, 0, 0)
    yield replace(first, tallies=(FileTally(FILE, _settings(batches, job), 0, 0),))
    yield from (beam.pvalue.TaggedOutput("tables", table) for batch in batches for table in batch.tables)
    filtered = sum(batch.filtered for batch in batches)
    yield replace(empty_outcome(job, FILTERED, 0, 0, filtered), filtered=filtered)
