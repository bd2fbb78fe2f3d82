"""The `preprocessing_fn` key: `file.py:function`, or in a spec given from Python the function itself.

A spec travels as text, which can't hold a function. So the text names it, and the process that was given the function
finds it again by that name. Only that process needs it: tf.Transform puts it into the Beam graph from there.
"""

import uuid
import weakref
from collections.abc import Callable
from typing import Annotated, Self

from pydantic import PlainSerializer, PlainValidator, ValidationInfo, WithJsonSchema

from featmill.errors import show
from featmill.storage.paths import absolute

# Stands where the path of a file would.
FROM_PYTHON = "<python>"


class GivenFunction(str):
    """The reference `<python>ID:name`, which keeps its `function` alive."""

    function: Callable[..., object]

    @classmethod
    def of(cls, function: Callable[..., object]) -> Self:
        reference = cls(f"{FROM_PYTHON}{uuid.uuid4().hex}:{getattr(function, '__name__', type(function).__name__)}")
        reference.function = function
        _GIVEN[str(reference)] = reference
        return reference

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """Pickles only the text, since a closure can't be pickled."""
        return str, (str(self),)


_GIVEN: weakref.WeakValueDictionary[str, GivenFunction] = weakref.WeakValueDictionary()


def without_id(reference: str) -> str:
    """Returns the reference as a data set stores it, which is the same in every run."""
    if reference.startswith(FROM_PYTHON):
        return f"{FROM_PYTHON}:{reference.rpartition(':')[2]}"
    return reference


def _reference(given: object, info: ValidationInfo) -> str:
    if callable(given):
        return GivenFunction.of(given)
    if isinstance(given, str):
        if given.startswith(FROM_PYTHON):
            return _GIVEN.get(given, given)
        path, _, function = given.rpartition(":")
        if path.endswith(".py") and function.isidentifier():
            return f"{absolute(path, (info.context or {}).get('folder', '.'))}:{function}"
    raise ValueError(f"{show(given)} is not a file and a function in it, as in module.py:preprocessing_fn.")


FunctionPath = Annotated[str, PlainValidator(_reference), PlainSerializer(str), WithJsonSchema({"type": "string"})]
