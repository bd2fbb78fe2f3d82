"""The `filter` section: which rows are left out on purpose."""

from dataclasses import dataclass

import numpy as np

from featmill.columns.rows import Problems, Rows
from featmill.columns.sources import Source
from featmill.plan.feature import check_values
from featmill.spec.checks import Condition
from featmill.spec.yaml_text import Where
from featmill.values.arrays import flags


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
