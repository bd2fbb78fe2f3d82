"""SIGKILL, with and without --overwrite."""

import itertools
import shutil

import pytest

from featmill import SpecError
from featmill.transforms.output_folder import claimed
from tests.building import write
from tests.faults.harm import begin, build_anew, contents, holds, killed_at, leftovers, publish_copy


def reset(output, earlier):
    shutil.rmtree(output, ignore_errors=True)
    if earlier:
        shutil.copytree(earlier.path, output)


def state(output, old, new):
    if not (output / "manifest.json").exists():
        return "none"
    return "old" if holds(output, old) else "new" if holds(output, new) else "mixed"


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_kill_at_every_step_of_publishing(output, old, new, overwrite):
    states = []
    for moment in itertools.count():
        reset(output, overwrite and old)
        if not killed_at(moment, publish_copy, new.path, output, overwrite):
            break
        states.append(state(output, old, new))
        if overwrite:
            with pytest.raises(SpecError, match="already holds a data set"):
                begin(output, overwrite=False)
            with pytest.raises(KeyError), claimed(begin(output, overwrite)):
                raise KeyError
            # Even a next run that fails has first made the folder a whole data set again.
            assert state(output, old, new) == ("old" if states[-1] == "old" else "new")
            assert not leftovers(output)
        publish_copy(new.path, output, overwrite or states[-1] == "new")
        assert holds(output, new)
        assert not leftovers(output)
        assert not (output / "val").exists()
    assert [name for name, _ in itertools.groupby(states)] == ["old", "none", "new"][not overwrite :]


@pytest.fixture
def cut_swap(output, old, new):
    """Leaves the folder as a kill does with the first of the new files in place."""
    for moment in itertools.count():
        reset(output, old)
        assert killed_at(moment, publish_copy, new.path, output, True)
        if list(output.glob("test/*")):
            return output


def test_a_kill_during_recovery_and_then_a_move_of_the_folder(cut_swap, new, tmp_path):
    assert killed_at(4, publish_copy, new.path, cut_swap, True)
    assert not (cut_swap / "manifest.json").exists()
    moved = cut_swap.rename(tmp_path / "moved")
    with claimed(begin(moved, overwrite=True)):
        assert holds(moved, new)


def test_a_cut_swap_whose_staged_files_are_lost_is_cleared_away(cut_swap):
    write(cut_swap / "train/notes.txt", "mine")
    for folder in cut_swap.glob(".featmill-*/"):
        shutil.rmtree(folder)
    with claimed(begin(cut_swap, overwrite=True)):
        pass
    assert list(contents(cut_swap)) == ["train/notes.txt"]


@pytest.mark.parametrize(("overwrite", "moments"), [(False, [4, 15, 34]), (True, [7, 20, 28, 42])])
def test_kills_in_the_course_of_whole_builds(source, output, old, new, overwrite, moments):
    """One after the other, so that each run also meets what the last has left."""
    reset(output, overwrite and old)
    for moment in moments:
        assert killed_at(moment, build_anew, source, output, overwrite)
        assert state(output, old, new) == ("old" if overwrite else "none")
        assert leftovers(output)
    build_anew(source, output, overwrite)
    assert holds(output, new)
    assert not leftovers(output)
