"""Finds a user's mistake in what a runner raises, which wraps a worker's error or turns it into text."""

import re

from featmill.errors import DataError, FeatmillError, SpecError

_STEP_NOTE = re.compile(r" \[while running '.*", re.DOTALL)
_IN_TRACEBACK = re.compile(r"featmill\.[\w.]+\.(\w+Error): (.*?)(?: \[while running '|\n\n|\Z)", re.DOTALL)


def user_error(error: BaseException) -> FeatmillError | None:
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, FeatmillError):
            return (SpecError if isinstance(cause, SpecError) else DataError)(_STEP_NOTE.sub("", str(cause)))
        cause = cause.__cause__ or cause.__context__
    if found := _IN_TRACEBACK.search(str(error)):
        return (SpecError if found[1] == "SpecError" else DataError)(found[2].strip())
    return None
