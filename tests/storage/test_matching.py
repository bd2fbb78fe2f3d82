import os

import pytest

from featmill import DataError
from featmill.storage.files import FILES
from tests.building import PENGUINS, command, write
from tests.storage.patterns import FOUND, TREE


@pytest.fixture
def tree(tmp_path):
    for name in TREE:
        write(tmp_path / name, name)
    return tmp_path


def names(pattern):
    return [file.name for file in FILES.match(str(pattern))]


@pytest.mark.parametrize("pattern", FOUND)
def test_patterns(tree, pattern):
    assert names(f"{tree}/{pattern}") == FOUND[pattern]


@pytest.mark.parametrize(
    ("pattern", "listed"),
    [("a.csv", []), ("a[1].csv", []), ("*.csv", ["."]), ("*/x.csv", [".", "d", "d2", "run1", "run[1]"])],
)
def test_no_folder_is_listed_that_cannot_hold_a_match(tree, monkeypatch, pattern, listed):
    seen, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: seen.append(os.path.relpath(folder, tree)) or scandir(folder))
    assert FILES.match(f"{tree}/{pattern}")
    assert sorted(seen) == listed


def test_links_are_followed_but_not_in_circles(tree):
    (tree / "d2/more").symlink_to(tree / "d/e")
    (tree / "d2/again").symlink_to(tree / "d2")
    (tree / "d2/v.csv").symlink_to(tree / "a.csv")
    assert [(file.name, file.size) for file in FILES.match(f"{tree}/d2")] == [
        ("more/y.csv", 9),
        ("v.csv", 5),
        ("w.csv", 8),
    ]


def test_a_match_that_cannot_be_read_is_not_passed_over(tree):
    (tree / "d2/gone.csv").symlink_to(tree / "nothing")
    os.mkfifo(tree / "pipe.csv")
    assert names(tree / "d2/w*") == ["w.csv"]
    with pytest.raises(DataError, match=r"gone\.csv is a link to nothing"):
        names(tree / "d2/*.csv")
    with pytest.raises(DataError, match=r"pipe\.csv is a pipe"):
        names(tree / "pipe.csv")


def test_an_unknown_scheme(tmp_path):
    for arguments in (["build", PENGUINS, "-o", "s4://bucket/out"], ["verify", "s4://bucket/out"]):
        result = command(*arguments)
        assert result.exit_code == 2
        assert "no file system for s4://" in " ".join(result.stderr.split())
