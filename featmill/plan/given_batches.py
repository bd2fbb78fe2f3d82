"""The batches and rejects that the public stages give, made from validated rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from featmill.columns.rows import PATH, RECORD, Column, Problems, Rows
from featmill.columns.sources import Fits
from featmill.errors import DataError, show
from featmill.plan import content_order
from featmill.plan.execution import as_records, bounded_batches
from featmill.plan.folds import require_numbers, with_folds
from featmill.plan.plan import Plan
from featmill.plan.rejects import REJECT_FIELDS, rejects_table
from featmill.readers.batch_notes import with_numbers, with_readings
from featmill.readers.given_rows import SPLIT, GivenBatch
from featmill.values.arrays import numbers, plain, whole
from featmill.values.arrow_kinds import in_lists

# Like a line of a file in rejects/.
Reject = dict[str, str | int | None]


def as_rejects(given: GivenBatch, rejects: pa.Table) -> list[Reject]:
    """Returns each reject with its row as JSON. Given rows come in no order, so it has no `record`."""
    if not len(rejects):
        return []
    texts = given.texts_at(rejects["record"].to_numpy()).to_pylist()
    found = rejects.select(REJECT_FIELDS).to_pylist()
    return [reject | {"record": None, "raw": text} for reject, text in zip(found, texts, strict=True)]


def bad_row_error(reject: Mapping[str, object]) -> DataError:
    """Returns the error of a stage that has no output for its rejects."""
    where = f"record {reject['record']}" if reject["record"] else f"the row {show(reject['raw'])}"
    what = "" if reject["feature"] is None else f"{show(reject['feature'])}: "
    value = "" if reject["value"] is None else f": {show(reject['value'])}"
    advice = "Fix it, or pass with_rejects=True to get such rows as a second output."
    return DataError(f"{reject['file']}, {where}: {what}{reject['reason']}{value}. {advice}")


def typed_batch(plan: Plan, given: GivenBatch, accepted: Rows) -> pa.RecordBatch:
    """Returns the accepted rows with all their columns, in a form that the same features read as the same values.

    A column has the type that the features read it as. It stays as it came if they read it in two ways, or in none,
    or if it holds images, tensors or paths.
    """
    at = numbers(accepted.arrays[RECORD])
    readings: dict[str, list[Column]] = {}
    for use in plan.columns_of(SPLIT):
        readings.setdefault(use.column.name, []).append(use.column)
    columns = {}
    for name in dict.fromkeys([*given.names(), *readings]):
        match readings.get(name):
            case None:
                columns[name] = given.column_at(name, at)
            case [column] if not column.is_media:
                columns[name] = plain(accepted.arrays[column.key]).cast(_telling_type(column))
            case _:
                columns[name] = whole(given.raw.cells[name]).take(at)
    batch = pa.record_batch(columns)
    batch = batch.replace_schema_metadata(
        with_readings(batch.schema, {name: [] for name in columns} | readings).metadata
    )
    return batch if given.numbers is None else with_numbers(batch, given.numbers[at])


def _telling_type(column: Column) -> pa.DataType:
    """A time is not left as a count, whose unit the next stage would have to guess."""
    if column.kind.type == "timestamp":
        return in_lists(pa.timestamp("s"), column.kind)
    return column.kind.arrow_type


def record_schema(plan: Plan, fits: Fits | None = None) -> pa.Schema:
    """Returns the schema of the encoded batches. Floats are float32, as in an Example."""
    kinds = plan.kinds(fits or {})
    return pa.schema(
        (name, in_lists(pa.float32(), kind) if kind.type == "float" else kind.arrow_type)
        for name, kind in kinds.items()
    )


def encoded_batches(
    plan: Plan, given: GivenBatch, accepted: Rows, fits: Fits, train: bool = False
) -> Iterator[tuple[list[pa.RecordBatch], pa.Table]]:
    """Yields the records of a few rows at a time, with a table of the rows that a fitted step has rejected."""
    if not len(accepted):
        return
    schema, accepted = record_schema(plan, fits), replace(accepted, numbers=_row_numbers(plan, given, accepted, train))
    if train:
        require_numbers(plan, given.numbers, "EncodeFeatures")
        accepted = with_folds(plan, accepted, np.ones(len(accepted), bool))
    for _, rows in bounded_batches(plan, accepted, fits):
        problems = Problems(len(rows))
        encoded = {feature.name: feature.value(rows, fits, problems) for feature in plan.features}
        places = {"path": rows.arrays[PATH], "record": rows.arrays[RECORD], "raw": pa.nulls(len(rows), pa.string())}
        if problems.found:
            kept = np.flatnonzero(~problems.settled)
            rows, encoded = rows.take(kept), {name: values.take(kept) for name, values in encoded.items()}
        batches = []
        if len(rows):
            for columns, _ in as_records(plan, rows, encoded, np.zeros(len(rows), np.int16), fits):
                arrays = [plain(columns[field.name]).cast(field.type, safe=False) for field in schema]
                batches.append(pa.RecordBatch.from_arrays(arrays, schema=schema))
        yield batches, rejects_table(problems.found, pa.table(places))


def _row_numbers(plan: Plan, given: GivenBatch, accepted: Rows, train: bool) -> np.ndarray | None:
    """Returns the numbers that seed the steps which draw at random. Rows that come with none go by their values."""
    if not train and all(feature.serves for feature in plan.features):
        return None
    if given.numbers is not None:
        return given.numbers[numbers(accepted.arrays[RECORD])]
    read = [use.column.key for use in plan.columns_of(SPLIT)]
    return content_order.row_hashes(accepted.arrays, read, len(accepted), 0)
