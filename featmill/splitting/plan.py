"""The splits that a spec asks for."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from featmill.columns.rows import Problems, Rows
from featmill.columns.sources import Source
from featmill.errors import BadData, show
from featmill.spec.model import Spec, spec_error
from featmill.spec.splits import Split
from featmill.spec.yaml_text import Where
from featmill.splitting.base import LocalRule, Rule
from featmill.splitting.sampling import Sampler
from featmill.splitting.table import rule_for

if TYPE_CHECKING:
    from featmill.plan.planner import Planner

DIVIDED = "train"


@dataclass(frozen=True, eq=False)
class SplitPlan:
    """`divider` carries out `rule` on the rows of the files given for `DIVIDED`; the other `given` splits stand.

    `names` has the rule's splits first, so a rule's own index of a split is also its index in `names`. It may list
    splits that the data set won't have: see `require_rows`.
    """

    names: list[str]
    given: list[str]
    rule: Split | None
    divider: Rule | None
    sample: Sampler | None

    def divides(self, given_split: str) -> bool:
        return self.divider is not None and given_split == DIVIDED

    def sources_of(self, given_split: str) -> tuple[tuple[Source, Where], ...]:
        """The columns that the rule and `sample` read in these files."""
        keys = [*(self.divider.keys if self.divider else ()), *([self.sample.key] if self.sample else ())]
        return tuple((source, key.where) for key in keys for source in key.sources) if given_split == DIVIDED else ()

    def validate(self, given_split: str, rows: Rows, problems: Problems) -> None:
        """Rejects the rows that the rule can't place."""
        if self.divider and given_split == DIVIDED:
            self.divider.validate(rows, problems)
        if self.sample and given_split == DIVIDED:
            self.sample.key.source.evaluate(rows, problems)

    def rows_in(self, names: list[str], given_split: str, rows: Rows, placeable: np.ndarray) -> np.ndarray:
        """Marks the `placeable` rows that are known, before any row is counted, to go to one of these splits."""
        marked = np.zeros(len(rows), bool)
        rule = self.divider
        if self.divides(given_split) and isinstance(rule, LocalRule) and set(names) & set(rule.names):
            places = np.flatnonzero(placeable)
            if len(places):
                marked[places] = np.isin(rule.names, names)[rule.assign(rows.take(places))]
        return marked

    def describe(self) -> dict[str, str]:
        """A few words on what each split gets."""
        divided = {name: self.divider.describe(name) for name in self.divider.names} if self.divider else {}
        return {name: divided.get(name, "as given") for name in self.names}

    def require_rows(self, counts: dict[str, int]) -> dict[str, int]:
        """The counts of the splits that the data set has. One that was asked for and has no row is an error."""
        rule = self.divider
        for name in self.names:
            if counts[name] or (rule and name in rule.optional):
                continue
            if rule and name in rule.names:
                cause = rule.why_empty(name, sum(counts[other] for other in rule.names))
            else:
                cause = "its files have no row that was accepted. Check them, or remove the split from `input.files`"
            raise BadData(f"The split {show(name)} gets no rows: {cause}.")
        return {name: count for name, count in counts.items() if count}


def plan_splits(spec: Spec, planner: "Planner") -> SplitPlan:
    given = list(spec.input.files_by_split)
    split = spec.split or (None if spec.input.gives_splits else Split())
    if split and DIVIDED not in given:
        raise spec_error(spec, ("split",), "this divides train, but `input.files` gives no train. Remove it.")
    rule = rule_for(split, planner) if split else None
    names = [*rule.names, *(name for name in given if name != DIVIDED)] if rule else given
    for name in names:
        if names.count(name) > 1:
            option = next(option for option in ("sizes", "cutoffs", "names") if getattr(split, option))
            message = f"`input.files` already gives the split {show(name)}. List only the parts of train in `{option}`."
            raise spec_error(spec, ("split", option, name), message)
    sample = spec.sample
    if sample and "train" not in names:
        raise spec_error(spec, ("sample",), "this thins the split named train, but there is none. Remove it.")
    return SplitPlan(names, given, split, rule, Sampler(sample, planner) if sample else None)
