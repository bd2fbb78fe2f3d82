"""Decides the fate of each row of a raw batch: accepted, rejected or filtered."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.files import Files
from featmill.plan.plan import Plan
from featmill.plan.record_lists import check_record_lists
from featmill.plan.rejects import rejects_table
from featmill.plan.rows import PATH, RECORD, Column, Problems, Rows
from featmill.readers.base import RawBatch
from featmill.values.arrays import flags, whole
from featmill.values.convert import convert
from featmill.values.media import convert_media


@dataclass(frozen=True)
class _Fault:
    mask: np.ndarray
    reason: str
    cells: pa.ChunkedArray | None
    cure: str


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
    columns = _Columns(batch, rows)
    filtered = 0
    for one in plan.filters:
        faults = [fault for column in one.source.columns() for fault in columns.read(column)]
        unreadable = np.logical_or.reduce([np.zeros(len(batch), bool), *(fault.mask for fault in faults)])
        if not one.condition.tests_presence_only:
            _reject(faults, one.name, problems)
        filtered += len(problems.settle(one.fails(rows, problems, unreadable)))

    uses = plan.columns_of(given_split)
    for use in uses:
        _reject(columns.read(use.column), use.user, problems)
    staged = {key: rows.arrays[key] for key in (PATH, RECORD, *(use.column.key for use in uses))}
    for feature in plan.features_of(given_split):
        prepared = feature.validate(rows, problems)
        if feature.staged_key:
            staged[feature.staged_key] = prepared
    check_record_lists(plan.features_of(given_split), rows, problems)
    plan.splits.validate(given_split, rows, problems)

    accepted = replace(rows, arrays=staged)
    if problems.settled.any():
        accepted = accepted.take(np.flatnonzero(~problems.settled))
    return Validated(accepted, rejects_table(problems.found, batch.places), filtered)


class _Columns:
    """Converts each of a batch's columns once, into `rows`."""

    def __init__(self, batch: RawBatch, rows: Rows) -> None:
        self._batch, self._rows = batch, rows
        self._faults: dict[Column, list[_Fault]] = {}

    def read(self, column: Column) -> list[_Fault]:
        if column not in self._faults:
            cells, conventions = self._batch.cells[column.name], self._batch.conventions.of(column.name)
            if column.is_media:
                converted = convert_media(
                    cells, column.kind, column.folder, conventions, self._rows.files, column.media
                )
                shown, cure = cells if column.folder else None, "Mend or remove the file, or change the `shape`."
            else:
                converted = convert(cells, column.kind, conventions)
                shown, cure = cells, "Mend the cell, change the column's type, or add to `input.missing`."
            self._rows.arrays[column.key] = converted.values
            self._faults[column] = [_Fault(mask, reason, shown, cure) for reason, mask in converted.bad.items()]
        return self._faults[column]


def _reject(faults: list[_Fault], feature: str, problems: Problems) -> None:
    for fault in faults:
        problems.add(fault.mask, feature, fault.reason, fault.cells, fault.cure)
