"""Decides the fate of each row of a raw batch: accepted, rejected or filtered."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.files import Files
from featmill.plan.plan import ColumnUse, Plan
from featmill.plan.rejects import rejects_table
from featmill.plan.rows import PATH, RECORD, Problems, Rows
from featmill.readers.base import RawBatch
from featmill.values.arrays import flags, whole
from featmill.values.convert import convert


@dataclass(frozen=True)
class Validated:
    """Every row of the batch is in `accepted` or in `rejects`, or is counted in `filtered`."""

    accepted: Rows
    rejects: pa.Table
    filtered: int


def validate(plan: Plan, given_split: str, batch: RawBatch, files: Files) -> Validated:
    problems = Problems(len(batch))
    broken = whole(batch.places["broken"])
    for reason in broken.drop_null().unique().to_pylist():
        problems.add(flags(pc.equal(broken, reason)), None, reason)

    places = {PATH: whole(batch.places["path"]), RECORD: whole(batch.places["record"])}
    rows = Rows(places, files, plan.spec.seed)
    _convert_columns(plan.columns_of(given_split), batch, rows, problems)
    for feature in plan.features_of(given_split):
        prepared = feature.validate(rows, problems)
        if feature.staged_key:
            rows.arrays[feature.staged_key] = prepared
    plan.splits.validate(given_split, rows, problems)

    accepted = rows.take(np.flatnonzero(~problems.settled)) if problems.settled.any() else rows
    return Validated(accepted, rejects_table(problems.found, batch.places), 0)


def _convert_columns(uses: list[ColumnUse], batch: RawBatch, rows: Rows, problems: Problems) -> None:
    for use in uses:
        cells = batch.cells[use.column.name]
        converted = convert(cells, use.column.kind, batch.conventions)
        rows.arrays[use.column.key] = converted.values
        for reason, mask in converted.bad.items():
            problems.add(mask, use.user, reason, cells, "Mend the cell, change the `type`, or list it in `missing`.")
