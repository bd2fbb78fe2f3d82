"""Decides the fate of each row of a raw batch: accepted, rejected or filtered."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.columns.rows import PATH, RECORD, Column, Problems, Rows
from featmill.plan.past_fits import check_past_fits
from featmill.plan.plan import Plan
from featmill.plan.record_lists import check_record_lists
from featmill.plan.rejects import rejects_table
from featmill.readers.base import RawBatch
from featmill.storage.base import Files
from featmill.values.arrays import flags, null_where, whole
from featmill.values.convert import Conventions, Converted, convert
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
    unlabeled = _unlabeled_rows(plan, given_split, columns, rows)
    filtered = _filter(plan, given_split, columns, rows, unlabeled, problems)

    uses = plan.columns_of(given_split)
    of_labeled = problems.limited_to(~unlabeled)
    for use in uses:
        is_label = use.column in plan.label_columns
        _reject(columns.read(use.column), use.user, of_labeled if is_label else problems)
    staged = {key: rows.arrays[key] for key in (PATH, RECORD, *(use.column.key for use in uses))}
    if unlabeled.any():  # A placeholder such as -1 must not reach the steps.
        staged |= {column.key: null_where(staged[column.key], unlabeled) for column in plan.label_columns}
    for feature in plan.features_of(given_split):
        its_problems = of_labeled if feature.name in plan.labels else problems
        prepared = feature.validate(rows, its_problems)
        check_past_fits(plan, feature, prepared, rows, its_problems)
        if feature.staged_key:
            staged[feature.staged_key] = prepared
    for derived in plan.checks_of(given_split):
        its_problems = of_labeled if plan.reads_labels(derived) else problems
        for column in derived.columns():
            _reject(columns.read(column), derived.feature.name, its_problems)
        derived.evaluate(rows, its_problems)
    check_record_lists(plan.features_of(given_split), rows, problems)
    plan.splits.validate(given_split, rows, problems)

    accepted = replace(rows, arrays=staged)
    if problems.settled.any():
        accepted = accepted.take(np.flatnonzero(~problems.settled))
    return Validated(accepted, rejects_table(problems.found, batch.places), filtered)


def convert_column(
    cells: pa.Array | pa.ChunkedArray, column: Column, conventions: Conventions, files: Files
) -> Converted:
    """Returns the cells as the column reads them. `conventions` are those of the whole batch."""
    own = conventions.of(column.name)
    if column.is_media:
        return convert_media(cells, column.kind, column.folder, own, files, column.media)
    return convert(cells, column.kind, own)


class _Columns:
    """Converts each of a batch's columns once, into `rows`."""

    def __init__(self, batch: RawBatch, rows: Rows) -> None:
        self._batch, self._rows = batch, rows
        self._faults: dict[Column, list[_Fault]] = {}

    def read(self, column: Column) -> list[_Fault]:
        if column not in self._faults:
            cells = self._batch.cells[column.name]
            converted = convert_column(cells, column, self._batch.conventions, self._rows.files)
            if column.is_media:
                shown, cure = cells if column.folder else None, "Mend or remove the file, or change the `shape`."
            else:
                shown, cure = cells, "Mend the cell, change the column's type, or add to `input.missing`."
            self._rows.arrays[column.key] = converted.values
            self._faults[column] = [_Fault(mask, reason, shown, cure) for reason, mask in converted.bad.items()]
        return self._faults[column]


def _reject(faults: list[_Fault], feature: str, problems: Problems) -> None:
    for fault in faults:
        problems.add(fault.mask, feature, fault.reason, fault.cells, fault.cure)


def _filter(
    plan: Plan, given_split: str, columns: _Columns, rows: Rows, unlabeled: np.ndarray, problems: Problems
) -> int:
    """Settles and counts the rows that fail any filter. A filter's bad cell rejects a row only if none fails it."""
    fails, undecided = np.zeros(len(rows), bool), []
    for planned in plan.filters_of(given_split):
        applies = ~(unlabeled & plan.reads_labels(planned.source))
        own = Problems(len(rows)).limited_to(applies)
        faults = [fault for column in planned.source.columns() for fault in columns.read(column)]
        unreadable = np.logical_or.reduce([np.zeros(len(rows), bool), *(fault.mask for fault in faults)])
        if not planned.condition.tests_presence_only:
            _reject(faults, planned.name, own)
        failing = planned.fails(rows, own, unreadable)
        fails |= failing & applies & ~own.settled
        undecided.append(own)
    filtered = len(problems.settle(fails))
    for own in undecided:
        problems.include(own)
    return filtered


def _unlabeled_rows(plan: Plan, given_split: str, columns: _Columns, rows: Rows) -> np.ndarray:
    """Marks the rows that the split rule sends to an `unlabeled` split by their own values."""
    rule = plan.splits.divider
    if not plan.spec.unlabeled or rule is None or not plan.splits.divides(given_split):
        return np.zeros(len(rows), bool)
    for source in rule.sources:
        for column in source.columns():
            columns.read(column)
    unplaceable = Problems(len(rows))
    rule.validate(rows, unplaceable)
    return plan.splits.rows_in(plan.spec.unlabeled, given_split, rows, ~unplaceable.settled)
