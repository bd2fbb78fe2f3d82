"""Finds out before a build whether the files that its steps name can be read."""

from featmill.errors import DataError
from featmill.files import Files
from featmill.plan.plan import Plan
from featmill.spec.model import spec_error


def require_step_files(plan: Plan, files: Files) -> None:
    """A file whose fit comes from an earlier build is not needed."""
    steps = (one for feature in plan.features for one in feature.steps if plan.to_fit.keys() & one.fit_keys)
    for path, where in {getattr(one.step, "file", None): one.where for one in steps}.items():
        try:
            if path:
                files.open(path).close()
        except DataError as error:
            raise spec_error(plan.spec, where, f"{error} Paths in a spec start from its folder.") from None
