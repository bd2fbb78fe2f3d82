"""Refuses specs that can be planned, but would write misleading records.

They are not checked in `Plan.of`, which must also take the spec of any data set that exists.
"""

from featmill.errors import show, suggest
from featmill.plan.folds import target_means
from featmill.plan.graph_inputs import GraphFeatures
from featmill.plan.label_leaks import require_no_label_as_key
from featmill.plan.padding import require_free_padding_id
from featmill.plan.plan import Plan
from featmill.spec.model import mistakes_at, spec_error
from featmill.steps.text import Normalize
from featmill.steps.text_ops import require_text_ops
from featmill.steps.wordpiece import WordPiece


def require_no_hazards(plan: Plan) -> None:
    if plan.spec.fitted is None:  # Otherwise the steps have to stay as they were.
        require_free_padding_id(plan.spec, plan.features)
        _require_labels(plan)
        require_no_label_as_key(plan.spec, plan.features, plan.labels)
    _require_train_first(plan)
    if plan.spec.output.serving:
        GraphFeatures.of(plan)  # Raises if two inputs of the graph would have one name.
        _require_text_ops(plan)


def _require_text_ops(plan: Plan) -> None:
    for feature in (*plan.features, *(derived.feature for derived in plan.derived.values())):
        for planned in (planned for planned in feature.steps if isinstance(planned.step, Normalize | WordPiece)):
            with mistakes_at(plan.spec, *planned.where):
                require_text_ops(planned.step.keyword)


def _require_labels(plan: Plan) -> None:
    """Only a build that fits `target_mean` needs its label."""
    for _, planned, step in target_means(plan):
        if planned.label is None:
            names = plan.labels or [feature.name for feature in plan.features]
            found = f"`of` names a feature, but there is no feature {show(step.of)}"
            raise spec_error(plan.spec, planned.where, f"{found}. {suggest(step.of, names)}")


def _require_train_first(plan: Plan) -> None:
    """A tool that sorts a mapping's keys puts test before train, and a model would then learn from the future."""
    split = plan.splits.rule
    names = list(split.sizes or ()) if split and split.order_by else []
    if "train" in names[1:]:
        found = f"{show(names[0])} is listed before 'train', so it would get the earlier rows"
        advice = "List train first. To train on the later rows, order by a derived column that runs backwards."
        raise spec_error(plan.spec, ("split", "sizes"), f"{found}. {advice}")
