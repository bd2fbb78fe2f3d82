"""The wording of why two builds can't be opened as one."""

from featmill.errors import DataError, show
from featmill.manifest.stored import DatasetFiles

ADVICE = "Build each from the one before it, with the same features and with --fitted."


def refusal(first: DatasetFiles, second: DatasetFiles, what: str, advice: str = ADVICE) -> DataError:
    return DataError(f"Can't open {first.path} and {second.path} as one: {what}. {advice}")


def contrast(first: object, second: object) -> str:
    return f"{show(first)} in the first, and {show(second)} in the second"
