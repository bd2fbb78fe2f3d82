"""The rounds that a plan needs, in their order."""

from graphlib import CycleError
from itertools import chain
from typing import TYPE_CHECKING

from featmill.plan.dedup import DedupRound
from featmill.plan.window_round import WindowRound
from featmill.plan.windows import PlannedWindow
from featmill.rounds.base import Round
from featmill.rounds.passes import Rounds
from featmill.spec.model import spec_error

if TYPE_CHECKING:
    from featmill.plan.plan import Plan


def plan_rounds(plan: "Plan") -> Rounds:
    """Raises `SpecError` for rounds that need each other's columns."""
    others: list[Round] = [*plan.joins.values(), *([DedupRound(plan, plan.dedup)] if plan.dedup else [])]
    apart = _ordered(plan, [*others, *(WindowRound(plan, [window]) for window in plan.windows.values())])
    together: dict[object, list[PlannedWindow]] = {}
    for index, each in enumerate(apart.passes):
        for window in chain.from_iterable(one.windows for one in each.exchanged if isinstance(one, WindowRound)):
            events = window.name if window.spec.files else window.resolved.events
            together.setdefault((index, events), []).append(window)
    in_order = list(plan.spec.windows).index
    shared = [sorted(windows, key=lambda window: in_order(window.name)) for windows in together.values()]
    return _ordered(plan, [*others, *(WindowRound(plan, windows) for windows in shared)])


def _ordered(plan: "Plan", rounds: list[Round]) -> Rounds:
    used = {split: [column.name for column in plan.columns_used(split)] for split in plan.splits.given if rounds}
    try:
        return Rounds.ordered(rounds, used)
    except CycleError as error:
        circle: list[Round] = error.args[1][::-1]
        found = " needs ".join(f"`{one.name}`" for one in circle)
        raise spec_error(plan.spec, circle[0].where, f"{found}. Change one of them, to break the circle.") from None
