"""The `filter` section: which rows are left out on purpose."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from featmill.columns.rows import Problems, Rows
from featmill.columns.sources import Source
from featmill.plan.feature import check_values
from featmill.rounds.typed_batch import TypedBatch
from featmill.spec.checks import Condition
from featmill.spec.yaml_text import Where
from featmill.values.arrays import flags

if TYPE_CHECKING:
    from featmill.plan.plan import Plan


@dataclass(frozen=True, eq=False)
class PlannedFilter:
    name: str
    source: Source
    condition: Condition
    where: Where

    def fails(self, rows: Rows, problems: Problems, unreadable: np.ndarray) -> np.ndarray:
        """The rows that don't meet it. `unreadable` marks the cells that are there, but not of their type."""
        values = self.source.evaluate(rows, problems)
        present = flags(values.is_valid()) | unreadable
        if self.condition.present is False:
            return present
        broken_rules = Problems(len(rows))
        check_values(self.condition, self.source.kind, values, broken_rules, self.name)
        return broken_rules.settled | ~present


def screened(plan: "Plan", batch: TypedBatch) -> tuple[Problems, int]:
    """Returns the problems that come before those of features, with the filtered rows settled, and their count."""
    problems = batch.problems()
    for one in plan.rounds.of(batch.given_split):
        one.check(batch, problems)
    filtered = _filter(plan, batch, plan.unlabeled_rows(batch), problems)
    return problems, filtered + len(problems.settle(batch.left_out))


def _filter(plan: "Plan", batch: TypedBatch, unlabeled: np.ndarray, problems: Problems) -> int:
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
