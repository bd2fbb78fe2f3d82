"""The checks that every build passes before any work starts, wherever its rows come from."""

import os

from featmill.plan.earlier import EarlierBuild
from featmill.plan.plan import Plan
from featmill.plan.step_files import require_step_files
from featmill.spec.options import absolute
from featmill.transforms.job import FILES, Job, Tuning
from featmill.transforms.output_folder import earlier_files


def new_job(plan: Plan, output: str | os.PathLike[str], overwrite: bool, tuning: Tuning | None) -> Job:
    """Writes nothing."""
    require_step_files(plan, FILES)
    if (earlier := EarlierBuild.of(plan.spec, FILES)) is not None:
        earlier.require_same_steps(plan)
    folder = absolute(os.fspath(output), ".").rstrip("/")
    earlier_files(folder, overwrite)
    return Job.of(plan, folder, overwrite, tuning or Tuning())
