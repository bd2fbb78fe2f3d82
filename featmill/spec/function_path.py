"""The `preprocessing_fn` key: `file.py:function`."""

from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from featmill.errors import show
from featmill.options import Name
from featmill.storage.paths import absolute


def _anchored(reference: str, info: ValidationInfo) -> str:
    path, _, function = reference.rpartition(":")
    if not path.endswith(".py") or not function.isidentifier():
        raise ValueError(f"{show(reference)} is not a file and a function in it, as in module.py:preprocessing_fn.")
    return f"{absolute(path, (info.context or {}).get('folder', '.'))}:{function}"


FunctionPath = Annotated[Name, AfterValidator(_anchored)]
