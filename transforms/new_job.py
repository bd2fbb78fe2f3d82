"""The checks that every build passes before any work starts, wherever its rows come from."""

import os

from featmill.files import require_utf8
from featmill.plan.earlier import EarlierBuild
from featmill.plan.plan import Plan
from featmill.plan.step_files import require_step_files
from featmill.spec.options import absolute
from featmill.transforms.job import FILES, Job, Tuning
from featmill.transforms.output_folder import earlier_files


def output_folder(output: str | os.PathLike[str]) -> str:
    """Returns the output as a job names it."""
    folder = absolute(os.fspath(output), ".").rstrip("/")
    require_utf8(folder)
    return folder


def new_job(plan: Plan, output: str | os.PathLike[str], overwrite: bool, tuning: Tuning | None) -> Job:
    """Writes nothing."""
    require_step_files(plan, FILES)
    if (earlier := EarlierBuild.of(plan.spec, FILES)) is not None:
        earlier.require_same_steps(plan)
    folder = output_folder(output)
    earlier_files(folder, overwrite)
    return Job.of(plan, folder, overwrite, tuning or Tuning())
