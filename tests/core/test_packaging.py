"""An installed featmill runs the example far from the checkout, and claims only its own name."""

import os
import shutil
import subprocess
import sys

import pytest

from featmill.spec.reference import reference
from tests.building import PENGUINS, ROOT


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, with what is not committed yet, as a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", *arguments, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_example(repository, tmp_path, source):
    pip, site = [sys.executable, "-m", "pip"], tmp_path / "site"
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
        (requirement,) = tmp_path.glob("*.whl")
    run(*pip, "install", "--no-deps", "--target", site, requirement)
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "featmill"}

    example = shutil.copytree(PENGUINS.parent, tmp_path / "example")
    far_away = {"cwd": example, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = run(sys.executable, "-c", "import featmill.runner_configs as one; print(one.__file__)", **far_away)
    assert where.startswith(str(site))
    assert "342 accepted, 2 rejected" in run(site / "bin/featmill", "build", "penguins.yaml", "-o", "out", **far_away)
    assert {"report.html", "transform_fn"} <= {path.name for path in (example / "out").iterdir()}


def test_the_specs_reference_is_current():
    assert (ROOT / "docs/spec.md").read_text() == reference(), "run `make docs`"
