"""With `fitted`, no row that the earlier build trained on is held out."""

import numpy as np
import pytest

from featmill import DataError, Spec
from featmill.plan.moved_rows import require_same_rule
from featmill.plan.plan import Plan
from featmill.spec.splits import Split
from featmill.splitting.earlier_rows import Round, RoundFile, find_old_files, place_files
from featmill.storage.base import FileInfo
from featmill.storage.files import FILES
from tests.building import build, column, write

FEATURES = {"x": {"type": "int"}, "z": {"from": "x", "type": "int", "steps": ["zscore"]}}
COUNTS = {"train": 80, "val": 10, "test": 10}


def spec_of(folder, earlier=None, **sections):
    fitted = {"fitted": {"dataset": earlier.path}} if earlier else {}
    return {"input": {"files": f"{folder}/*.csv"}, "features": FEATURES} | fitted | sections


def add(folder, name, numbers):
    write(folder / name, "x,kind\n" + "".join(f"{number},{number % 2}\n" for number in numbers))


def splits_by_row(data):
    return {x: split for split in data.splits for x in column(data, "x", split)}


def test_rows_keep_their_splits_while_files_come_and_go(tmp_path):
    folder, only_some = tmp_path / "in", {"filter": {"x": {"min": 10}}}
    add(folder, "b.csv", range(110))
    add(folder, "c.csv", range(110, 210))
    first = build(spec_of(folder, **only_some), tmp_path / "first")

    add(folder, "a.csv", range(210, 310))
    second = build(spec_of(folder, first, **only_some), tmp_path / "second", unit_bytes=300)
    assert splits_by_row(first).items() <= splits_by_row(second).items()
    assert second.splits == {"train": 240, "val": 30, "test": 30}

    (folder / "b.csv").unlink()
    add(folder, "d.csv", range(310, 410))
    third = splits_by_row(build(spec_of(folder.rename(tmp_path / "moved"), second, **only_some), tmp_path / "third"))
    assert {x: split for x, split in splits_by_row(second).items() if x >= 110}.items() <= third.items()
    assert len(third) == 300


@pytest.mark.parametrize(
    ("split", "cause"),
    [({"stratify_by": "kind"}, "`stratify_by`"), ({"order_by": "x"}, "come before old ones")],
    ids=str,
)
def test_a_rule_that_would_move_old_rows_is_refused(tmp_path, split, cause):
    add(tmp_path, "a.csv", range(100, 200))
    first = build(spec_of(tmp_path, split=split), tmp_path / "first")
    add(tmp_path, "b.csv", range(100))
    with pytest.raises(DataError, match=f"{cause}.*`group_by`"):
        build(spec_of(tmp_path, first, split=split), tmp_path / "second")


@pytest.mark.parametrize(
    ("old_rows", "files", "rows", "cause"),
    [
        (50, [("a", 12, 1.0)], {"a": 51}, "a has been written to"),
        (50, [("a", 10, 2.0)], {"a": 50}, "a has been written to"),
        (50, [("a", 10, 1.0)], {"a": 49}, "49 accepted rows now, not 50"),
        (None, [("a", 10, 1.0)], {"a": 50}, "b is left out"),
        (None, [("a", 10, 1.0), ("b", 11, 1.0)], {"a": 50, "b": 49}, "99 accepted rows now, not 100"),
    ],
)
def test_old_rows_that_cannot_be_told_are_refused(old_rows, files, rows, cause):
    earlier = Round((RoundFile("a", 10, 1.0, old_rows), RoundFile("b", 11, 1.0, old_rows)), COUNTS)
    with pytest.raises(DataError, match=f"{cause}.*`group_by`"):
        place_files(
            [earlier],
            [FileInfo(path, path, size, time) for path, size, time in files],
            {path: path for path in rows},
            rows,
            Split(),
        )


@pytest.mark.parametrize(("content", "is_old"), [("x\n1\n", True), ("x\n2\n", False)])
def test_a_copy_is_an_old_file_and_a_namesake_is_not(tmp_path, content, is_old):
    old, new = write(tmp_path / "1/a.csv", "x\n1\n"), write(tmp_path / "2/a.csv", content)
    earlier = Round((RoundFile(old, 4, 1.0, 1),), {"train": 1})
    found = find_old_files([earlier], [FileInfo(new, "a.csv", 4, 2.0)], {new: 1}, FILES)
    assert found == ({old: new} if is_old else {})


def test_a_count_of_rows_is_not_taken_twice():
    earlier = Round((RoundFile("a", 10, 1.0, 100),), {"train": 90, "val": 10})
    files = [FileInfo("a", "a", 10, 1.0), FileInfo("b", "b", 10, 1.0)]
    _, placements = place_files(
        [earlier], files, {"a": "a"}, {"a": 100, "b": 30}, Split(sizes={"train": "rest", "val": 10})
    )
    assert placements["b"].assign(np.arange(30), 0).tolist() == [0] * 30


def cutoff(at):
    return {"split": {"order_by": "x", "cutoffs": {"test": at}}}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ({}, {"seed": 1}, "`seed` has changed"),
        ({}, {"split": {"group_by": "x"}}, "`split` has changed"),
        ({}, {"split": {"sizes": {"train": 0.8, "test": 0.1, "val": 0.1}}}, "`split` has changed"),
        (cutoff(5), cutoff(4), "earlier than it was"),
        (
            {"split": {"group_by": "g"}, "derive": {"g": {"compute": "x % 5"}}},
            {"split": {"group_by": "g"}, "derive": {"g": {"compute": "x % 7"}}},
            "a column that has changed",
        ),
    ],
    ids=str,
)
def test_another_rule_for_old_files_is_refused(old, new, cause):
    old_plan, new_plan = (Plan.of(Spec(features=FEATURES, **sections)) for sections in (old, new))
    with pytest.raises(DataError, match=cause):
        require_same_rule(new_plan, old_plan)
    require_same_rule(old_plan, old_plan)


def test_a_cutoff_may_move_forward():
    earlier, later = (Plan.of(Spec(features=FEATURES, **cutoff(at))) for at in (5, 6))
    assert require_same_rule(later, earlier) is None


def test_a_key_that_unbalances_the_splits_is_named(tmp_path):
    write(tmp_path / "a.csv", "x,g\n" + "".join(f"{at},{'big' if at % 10 else at}\n" for at in range(2000)))
    data = build(spec_of(tmp_path, split={"group_by": "g"}), tmp_path / "out", unit_bytes=4000)
    assert any("'big' has 1,800 rows" in warning for warning in data.manifest["warnings"])
