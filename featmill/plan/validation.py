"""Decides the fate of each row of a raw batch: accepted, rejected or filtered."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from featmill.columns.rows import PATH, RECORD, Problems, Rows
from featmill.plan.past_fits import check_past_fits
from featmill.plan.plan import Plan
from featmill.plan.record_lists import check_record_lists
from featmill.plan.rejects import rejects_table
from featmill.readers.base import RawBatch
from featmill.rounds.typed_batch import TypedBatch
from featmill.storage.base import Files
from featmill.values.arrays import null_where


@dataclass(frozen=True)
class Validated:
    """Every row of the batch is in `accepted` or in `rejects`, or is counted in `filtered`."""

    accepted: Rows
    rejects: pa.Table
    filtered: int


def validate(plan: Plan, given_split: str, batch: RawBatch, files: Files) -> Validated:
    typed = TypedBatch(batch, files, given_split, plan.spec.seed)
    rows, unlabeled = typed.rows, unlabeled_rows(plan, typed)
    problems, filtered = screened(plan, typed, unlabeled)

    uses = plan.columns_of(given_split)
    of_labeled = problems.limited_to(~unlabeled)
    for use in uses:
        is_label = use.column in plan.label_columns
        typed.check(use.column, use.user, of_labeled if is_label else problems)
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
            typed.check(column, derived.feature.name, its_problems)
        derived.evaluate(rows, its_problems)
    check_record_lists(plan.features_of(given_split), rows, problems)
    plan.splits.validate(given_split, rows, problems)

    accepted = replace(rows, arrays=staged)
    if problems.settled.any():
        accepted = accepted.take(np.flatnonzero(~problems.settled))
    return Validated(accepted, rejects_table(problems.found, batch.places), filtered)


def screened(plan: Plan, batch: TypedBatch, unlabeled: np.ndarray) -> tuple[Problems, int]:
    """Returns the problems that come before those of features, with the filtered rows settled, and their count."""
    problems = batch.problems()
    filtered = _filter(plan, batch, unlabeled, problems)
    return problems, filtered + len(problems.settle(batch.left_out))


def _filter(plan: Plan, batch: TypedBatch, unlabeled: np.ndarray, problems: Problems) -> int:
    """Settles and counts the rows that fail any filter. A filter's bad cell rejects a row only if none fails it."""
    rows = batch.rows
    fails, undecided = np.zeros(len(rows), bool), []
    for planned in plan.filters_of(batch.given_split):
        applies = ~(unlabeled & plan.reads_labels(planned.source))
        own = Problems(len(rows)).limited_to(applies)
        faults = [fault for column in planned.source.columns() for fault in batch.read(column)]
        unreadable = np.logical_or.reduce([np.zeros(len(rows), bool), *(fault.mask for fault in faults)])
        if not planned.condition.tests_presence_only:
            for column in planned.source.columns():
                batch.check(column, planned.name, own)
        failing = planned.fails(rows, own, unreadable)
        fails |= failing & applies & ~own.settled
        undecided.append(own)
    filtered = len(problems.settle(fails))
    for own in undecided:
        problems.include(own)
    return filtered


def unlabeled_rows(plan: Plan, batch: TypedBatch) -> np.ndarray:
    """Marks the rows that the split rule sends to an `unlabeled` split by their own values."""
    rule, given_split, rows = plan.splits.divider, batch.given_split, batch.rows
    if not plan.spec.unlabeled or rule is None or not plan.splits.divides(given_split):
        return np.zeros(len(rows), bool)
    for source in rule.sources:
        for column in source.columns():
            batch.read(column)
    unplaceable = Problems(len(rows))
    rule.validate(rows, unplaceable)
    return plan.splits.rows_in(plan.spec.unlabeled, given_split, rows, ~unplaceable.settled)
