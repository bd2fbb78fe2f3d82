"""Refuses a build whose rule could put rows that an earlier build trained on into another split."""

from collections.abc import Mapping, Sequence

from featmill.plan.changes import Comparison
from featmill.plan.plan import Plan
from featmill.spec.splits import Split
from featmill.splitting.by_cutoffs import ByCutoffs
from featmill.splitting.earlier_rows import Round, cannot_keep_splits, require_unchanged
from featmill.storage.base import FileInfo


def require_same_rule(new: Plan, old: Plan) -> None:
    """For an input that has files which the earlier build divided. A cutoff may move forward, as time does."""
    split, old_split = new.splits.rule or Split(), old.splits.rule
    rule, old_rule = new.splits.divider, old.splits.divider
    if isinstance(rule, ByCutoffs) and isinstance(old_rule, ByCutoffs) and split.order_by == old_rule.keys[0].name:
        if rule.end_of_train < old_rule.end_of_train:
            raise cannot_keep_splits("the first of `split.cutoffs` is earlier than it was")
    elif not is_same_rule(split, old_split):
        raise cannot_keep_splits("the input has files of that build, and `split` has changed")
    elif new.spec.seed != old.spec.seed and not (split.in_order or split.order_by or split.by_column):
        raise cannot_keep_splits("the input has files of that build, and `seed` has changed")
    comparison = Comparison(new, old)
    for name, where in split.columns().items():
        for change in comparison.of_column(name, where):
            raise cannot_keep_splits(f"`split` reads a column that has changed ({change.what})")


def is_same_rule(split: Split, other: Split | None) -> bool:
    """Whether they are equal, with `sizes` in the same order too."""
    return other is not None and split.model_dump_json() == other.model_dump_json()


def require_same_rows(
    rounds: Sequence[Round], files: Sequence[FileInfo], paths: Mapping[str, str], rows: Mapping[str, int]
) -> None:
    """For `stratify_by`, where any other row moves the rest of its class. `paths` is what `find_old_files` gave."""
    require_unchanged(rounds, files)
    same_files = [paths.get(old.path) for old in rounds[-1].files] == [file.path for file in files]
    if not same_files or sum(rows.values()) != rounds[-1].rows:
        raise cannot_keep_splits("`stratify_by` deals out each class anew, and the input has old rows beside others")


def require_train_kept(trained: int, old_rows: Mapping[str, int], new_rows: Mapping[str, int]) -> None:
    """For a rule that goes by order, given the rows that each split has got from old files and from new ones.

    Train is a run of the first rows. So it can lose old rows only to new ones that come before them.
    """
    held_out = sum(old_rows.values()) - old_rows["train"]
    if held_out and new_rows["train"] and old_rows["train"] < trained:
        raise cannot_keep_splits("some of the new rows come before old ones")
