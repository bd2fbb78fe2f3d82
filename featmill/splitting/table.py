"""The split rules, by the option that asks for each."""

from typing import TYPE_CHECKING

from featmill.spec.splits import Split
from featmill.splitting.base import Rule
from featmill.splitting.by_class import ByClass
from featmill.splitting.by_column import ByColumn
from featmill.splitting.by_cutoffs import ByCutoffs
from featmill.splitting.by_group import ByGroup
from featmill.splitting.by_number import ByNumber
from featmill.splitting.by_time import ByTime
from featmill.splitting.by_time_per_key import ByTimePerKey

if TYPE_CHECKING:
    from featmill.plan.planner import Planner

# The first option that is set decides.
RULES: dict[str, type[Rule]] = {
    "stratify_by": ByClass,
    "group_by": ByGroup,
    "cutoffs": ByCutoffs,
    "per": ByTimePerKey,
    "order_by": ByTime,
    "by_column": ByColumn,
    "sizes": ByNumber,
}


def rule_for(split: Split, planner: "Planner") -> Rule:
    return next(rule for option, rule in RULES.items() if getattr(split, option))(split, planner)
