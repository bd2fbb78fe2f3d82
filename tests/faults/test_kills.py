"""SIGKILL, with and without --overwrite."""

import itertools
import shutil

import pytest

from featmill import SpecError
from featmill.manifest.contents import listed_files
from featmill.publishing.output_folder import claimed
from tests.building import build, shard_hashes, write
from tests.faults.harm import (
    begin,
    build_anew,
    contents,
    found_whole,
    holds,
    killed_at,
    leftovers,
    make_spec,
    only_claim,
    publish_copy,
)


def reset(output, earlier):
    shutil.rmtree(output, ignore_errors=True)
    if earlier:
        shutil.copytree(earlier.path, output)


def state(output, old, new):
    found = found_whole(output)
    return next(
        name
        for name, hashes in (("none", None), ("old", shard_hashes(old)), ("new", shard_hashes(new)))
        if hashes == found
    )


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
            # Even a next run that fails has first put every file in its place.
            assert holds(output, old if states[-1] == "old" else new)
            assert not leftovers(output)
        publish_copy(new.path, output, overwrite or states[-1] == "new")
        assert holds(output, new)
        assert not leftovers(output)
        assert not (output / "val").exists()
    assert [name for name, _ in itertools.groupby(states)] == ["old" if overwrite else "none", "new"]


@pytest.fixture(scope="module")
def killed_in_the_swap(tmp_path_factory, old, new):
    output = tmp_path_factory.mktemp("killed")
    for moment in itertools.count(30):
        reset(output, old)
        assert killed_at(moment, publish_copy, new.path, output, True)
        if list(output.glob("test/*")):
            return output


@pytest.fixture
def cut_swap(output, killed_in_the_swap):
    """The folder as a kill leaves it with the first of the new files in place, moved elsewhere."""
    return shutil.copytree(killed_in_the_swap, output)


def test_a_kill_at_every_step_of_undoing(output, killed_in_the_swap, old, new):
    for moment in itertools.count():
        shutil.rmtree(output, ignore_errors=True)
        shutil.copytree(killed_in_the_swap, output)
        was_killed = killed_at(moment, only_claim, None, output, True)
        assert state(output, old, new) == "old"
        only_claim(None, output, True)
        assert holds(output, old)
        assert not leftovers(output)
        if not was_killed:
            break
    assert moment > len(listed_files(old.manifest))


def test_a_cut_swap_serves_as_the_fit_of_another_build(cut_swap, source, old, tmp_path):
    spec = make_spec(source, "old") | {"fitted": {"dataset": str(cut_swap)}}
    assert shard_hashes(build(spec, tmp_path / "next")) == shard_hashes(old)
    assert shard_hashes(build(spec, cut_swap, overwrite=True)) == shard_hashes(old)


def test_a_cut_swap_whose_staged_files_are_lost_is_undone(cut_swap, old):
    for folder in cut_swap.glob(".featmill-" + "?" * 16):
        shutil.rmtree(folder)
    only_claim(None, cut_swap, True)
    assert holds(cut_swap, old)


def test_a_cut_swap_whose_earlier_files_are_lost_is_cleared_away(cut_swap):
    write(cut_swap / "train/notes.txt", "mine")
    shutil.rmtree(cut_swap / ".featmill-earlier")
    only_claim(None, cut_swap, True)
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
