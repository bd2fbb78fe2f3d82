"""The splits that a spec asks for."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from featmill.errors import DataError, counted, show
from featmill.plan.rows import Problems, Rows
from featmill.plan.sources import Source
from featmill.spec.model import Spec, spec_error
from featmill.spec.splits import Split
from featmill.spec.yaml_text import Where

if TYPE_CHECKING:
    from featmill.plan.planner import Planner

DIVIDED = "train"


@dataclass(frozen=True, eq=False)
class SplitPlan:
    """`rule` divides the rows of the files given for `DIVIDED`; the other `given` splits stand as they are.

    `names` has the rule's splits first, so a rule's own index of a split is also its index in `names`.
    """

    names: list[str]
    given: list[str]
    rule: Split | None
    sources: tuple[tuple[Source, Where], ...] = ()

    def divides(self, given_split: str) -> bool:
        return self.rule is not None and given_split == DIVIDED

    def sources_of(self, given_split: str) -> tuple[tuple[Source, Where], ...]:
        """The columns that the rule reads in these files."""
        return self.sources if self.divides(given_split) else ()

    def validate(self, given_split: str, rows: Rows, problems: Problems) -> None:
        """Rejects the rows that the rule can't place."""
        for source, where in self.sources_of(given_split):
            missing = source.evaluate(rows, problems).is_null().to_numpy(zero_copy_only=False)
            problems.add(missing, None, f"missing the key of `{'.'.join(map(str, where))}`")

    def require_rows(self, counts: dict[str, int]) -> None:
        for name in self.names:
            if counts[name]:
                continue
            if self.rule is None or name not in self.rule.sizes:
                cause = "its files have no row that was accepted. Check them, or remove the split from `input.files`"
            else:
                total = counted(sum(counts[other] for other in self.rule.sizes), "accepted row")
                cause = f"its size, {self.rule.sizes[name]}, comes to none of the {total}. Change `split.sizes`"
            raise DataError(f"The split {show(name)} gets no rows: {cause}.")


def plan_splits(spec: Spec, planner: "Planner") -> SplitPlan:
    given = list(spec.input.files_by_split)
    rule = spec.split or (None if spec.input.gives_splits else Split())
    if rule is None:
        return SplitPlan(given, given, None)
    if DIVIDED not in given:
        raise spec_error(spec, ("split",), "this divides train, but `input.files` gives no train. Remove it.")
    standing = [name for name in given if name != DIVIDED]
    for name in standing:
        if name in rule.sizes:
            message = f"`input.files` already gives the split {show(name)}. List only the parts of train in `sizes`."
            raise spec_error(spec, ("split", "sizes", name), message)
    return SplitPlan([*rule.sizes, *standing], given, rule)
