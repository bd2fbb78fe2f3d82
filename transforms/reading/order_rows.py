"""Validates the rows of any PCollection, and puts them in an order that follows from their values alone."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from featmill.columns.rows import PATH, RECORD
from featmill.errors import DataError, SpecError, listing, show
from featmill.plan import content_order
from featmill.plan.inferences import with_earlier_inferences
from featmill.plan.plan import Plan
from featmill.plan.planner import Planner
from featmill.plan.rejects import tally
from featmill.plan.validation import validate
from featmill.publishing.new_job import new_job
from featmill.readers.base import FileTally, InputFile
from featmill.readers.given_rows import (
    SOURCE,
    GivenBatch,
    as_row_or_table,
    conventions_of,
    given_batches,
    rough_size,
    source_column,
)
from featmill.readers.spelling.currencies import Currencies
from featmill.readers.spelling.of_file import columns_of_type
from featmill.runtime import progress
from featmill.spec.model import Spec, spec_error
from featmill.spec.overrides import with_input_options
from featmill.staging.job import Job, Tuning
from featmill.staging.parts import Outcome, StagedPart
from featmill.staging.watched_files import watching
from featmill.storage.beam_files import FILES
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.shuffle import Key, Shuffle, bounded_tables, opened
from featmill.transforms.exchange.stage import Stage
from featmill.transforms.reading.validate_units import bounded
from featmill.values.arrays import from_ipc, to_ipc, whole

_SPLIT = "train"
_FILE = InputFile(SOURCE, SOURCE, 0, 0.0, _SPLIT, 0)
# In the order that their rows are numbered in.
_FATES = _ACCEPTED, _REJECTED, _FILTERED = "accepted", "rejected", "filtered"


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
class _Leg:
    """A staged table of rows of one fate in content order, and how many buckets go together on its next trip."""

    fate: str
    path: str
    size: int
    buckets: int = 1
    stride: int = 1

    @classmethod
    def of(cls, job: Job, fate: str, tables: list[pa.Table], buckets: int = 1) -> "_Leg":
        staged = to_ipc(content_order.merged(tables))
        return cls(fate, job.stager.write("given", [staged]), len(staged), buckets)


@dataclass(frozen=True)
class _Validated:
    legs: tuple[_Leg, ...]
    filtered: int
    absent: frozenset[str]
    currencies: frozenset[tuple[str, str]]


class OrderRows(Stage):
    """Gives what `ValidateUnits` gives for files. The rejects are numbered after the accepted rows."""

    def expand(self, rows: beam.PCollection[Any]) -> beam.PCollection[Outcome]:
        job = self.job
        if not isinstance(rows, beam.PCollection) or not rows.is_bounded:
            raise SpecError("A data set is built from a bounded PCollection. Apply this transform to one.")
        laid_out = (
            rows
            | beam.WindowInto(GlobalWindows())
            | "Validate" >> beam.ParDo(_Validate(job))
            | Gather()
            | "Lay out" >> beam.FlatMap(_lay_out, job).with_outputs("direct", "by_group", main="filtered")
        )
        regrouped = (
            laid_out.by_group
            | "Spread tables" >> beam.Reshuffle()
            | "To groups" >> Shuffle(job, _route_to_groups)
            | "Regroup" >> beam.FlatMap(_regroup, job)
        )
        ordered = (
            (laid_out.direct, regrouped)
            | "Legs" >> beam.Flatten()
            | "Spread legs" >> beam.Reshuffle()
            | "To buckets" >> Shuffle(job, _route)
            | "Order" >> beam.FlatMap(_order, job)
        )
        return (ordered, laid_out.filtered) | "Outcomes" >> beam.Flatten()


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
        batches = given_batches(waiting, job.plan.reader(_SPLIT, job.files).wanted, job.plan.spec.input)
        return [_validate(job, replace(batch, raw=raw)) for batch in batches for raw in bounded(job, batch.raw, _SPLIT)]


def _validate(job: Job, batch: GivenBatch) -> _Validated:
    with watching(job) as files:
        validated = validate(job.plan, _SPLIT, batch.raw, files)
    accepted, rejects, legs = validated.accepted, validated.rejects, []
    if len(accepted):
        columns = {key: values for key, values in accepted.arrays.items() if key not in (PATH, RECORD)}
        read = [use.column.key for use in job.plan.columns_of(_SPLIT)]
        legs.append(_Leg.of(job, _ACCEPTED, [content_order.hashed(columns, read, len(accepted))]))
    if len(rejects):
        columns = {name: whole(rejects[name]) for name in rejects.column_names if name != "record"}
        columns["raw"] = batch.texts_at(rejects["record"].to_numpy())
        legs.append(_Leg.of(job, _REJECTED, [content_order.hashed(columns, list(columns), len(rejects))]))
    progress.count_rows(job.id, progress.READ, len(batch.raw))
    progress.count_rows(job.id, progress.REJECTED, len(rejects))
    return _Validated(tuple(legs), validated.filtered, batch.absent, _currencies(job, batch))


def _currencies(job: Job, batch: GivenBatch) -> frozenset[tuple[str, str]]:
    """Returns the signs in those columns of numbers for which the spec names none."""
    numbers = job.cache.get("numbers", lambda: columns_of_type(job.plan.reader(_SPLIT, FILES).wanted, "int", "float"))
    currencies = Currencies({name: True for name in numbers if name not in job.plan.spec.input.currency})
    currencies.see(batch.raw.cells, batch.raw.conventions)
    return currencies.found()


def _settings(batches: list[_Validated], job: Job) -> dict[str, Any]:
    """Returns what the manifest says of the rows' spelling. Raises `DataError` for a column with two currencies."""
    signs: dict[str, str] = {}
    for name, sign in sorted(frozenset.union(*(batch.currencies for batch in batches))):
        if signs.setdefault(name, sign) != sign:
            found = f"The column {show(name)} of the rows given for {job.output} has {listing([signs[name], sign])}"
            raise DataError(f"{found}. Name one sign in `input.currency`, and rows with another are rejects.")
    return {"currency": signs} if signs else {}


def _lay_out(batches: list[_Validated], job: Job) -> Iterator[Any]:
    if not batches:
        raise DataError(f"The PCollection given for {job.output} has no rows.")
    if absent := frozenset.intersection(*(batch.absent for batch in batches)):
        advice = "Check the spelling; for a column that is always missing, give the key with None."
        raise DataError(f"No row given for {job.output} has the key {listing(sorted(absent))}. {advice}")
    # A file's settings are those of its first piece, which this empty one is.
    first = _outcome(job, (_ACCEPTED, 0), 0, 0)
    yield replace(first, tallies=(FileTally(_FILE, _settings(batches, job), 0, 0),))
    for fate in (_ACCEPTED, _REJECTED):
        legs = [leg for batch in batches for leg in batch.legs if leg.fate == fate]
        buckets = math.ceil(sum(leg.size for leg in legs) / job.tuning.unit_bytes)
        # Every table has a block for every bucket. Where those would be too many, rows first go to groups of buckets.
        is_direct = min(len(legs), buckets) <= job.tuning.direct_fanout
        tag, stride = ("direct", 1) if is_direct else ("by_group", math.isqrt(buckets))
        yield from (beam.pvalue.TaggedOutput(tag, replace(leg, buckets=buckets, stride=stride)) for leg in legs)
    filtered = sum(batch.filtered for batch in batches)
    yield replace(_outcome(job, (_FILTERED, 0), 0, filtered), filtered=filtered)


def _route(leg: _Leg, job: Job) -> Iterator[tuple[Key, Any]]:
    for bucket, rows in content_order.route(from_ipc(FILES.read(leg.path)), leg.buckets, leg.stride):
        yield (leg.fate, bucket), to_ipc(rows)


def _route_to_groups(leg: _Leg, job: Job) -> Iterator[tuple[Key, Any]]:
    """The key carries the number of buckets to the next trip."""
    return (((f"{fate} {leg.buckets}", group), block) for (fate, group), block in _route(leg, job))


def _regroup(group: tuple[Key, Iterable[Any]], job: Job) -> Iterator[_Leg]:
    fate, buckets = group[0][0].split()
    for tables in bounded_tables(group[1], job.tuning.unit_bytes):
        yield _Leg.of(job, fate, tables, int(buckets))


def _order(group: tuple[Key, Iterable[Any]], job: Job) -> Iterator[Outcome]:
    key, blocks = group
    ordered, first = content_order.merged(list(map(from_ipc, opened(blocks)))), 1
    for count, columns in content_order.with_copies(ordered, 2 * job.tuning.unit_bytes):
        outcome, records = _outcome(job, key, first, count), pa.array(np.arange(count) + first)
        first += count
        if key[0] == _REJECTED:
            rejects = pa.table(columns | {"record": records})
            yield replace(
                outcome, reasons=tuple(tally(rejects)), rejects=job.stager.write("rejects", [to_ipc(rejects)])
            )
            continue
        columns = {name: _encoded_if_text(values) for name, values in columns.items()}
        staged = to_ipc(pa.table({PATH: source_column(count), RECORD: records} | columns))
        yield replace(
            outcome, part=replace(outcome.part, path=job.stager.write("rows", [staged]), rows=count, size=len(staged))
        )


def _encoded_if_text(values: pa.Array) -> pa.Array:
    return values.dictionary_encode() if values.type == pa.string() else values


def _outcome(job: Job, key: Key, first: int, rows: int) -> Outcome:
    """Each bucket is like a piece of one file."""
    order = (_FILE.index, _FATES.index(key[0]) << 32 | key[1], first)
    part = StagedPart(order, _SPLIT, "", 0, 0, conventions_of(job.plan.spec.input))
    return Outcome(part, (FileTally(_FILE, {}, rows, 0),), 0, (), None)
