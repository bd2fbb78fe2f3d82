"""A user's `preprocessing_fn`, and errors that point at their line."""

import hashlib
import importlib
import inspect
import linecache
import os
import re
import sys
import traceback
import types
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

from featmill.errors import DataError, SpecError, listing, show, suggest
from featmill.spec.function_path import FROM_PYTHON, GivenFunction
from featmill.storage.base import Files
from featmill.storage.paths import is_url

_MODULE = "featmill_preprocessing"
_FAILED_OP = re.compile(r"\{\{node ([^}]+)\}\}|Detected at node '?([^\s']+)")
# For the last function traced in this process, where in the user's file each op was made.
_PLACES: dict[str, str] = {}
# The modules beside a function's file that it has imported.
_SIBLINGS: set[str] = set()


@dataclass(frozen=True)
class UserFunction:
    """It holds the file's text, or else the function that was `given`, and so carries it to every worker."""

    path: str
    name: str
    source: bytes
    given: Callable[..., Any] | None = None
    # Each build imports the file anew, since a module beside it may have changed.
    reading: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def read(cls, reference: str, files: Files) -> Self:
        path, _, name = reference.rpartition(":")
        if isinstance(reference, GivenFunction):
            code = getattr(inspect.unwrap(getattr(reference.function, "func", reference.function)), "__code__", None)
            return cls(code.co_filename if code else FROM_PYTHON, name, b"", reference.function)
        if path.startswith(FROM_PYTHON):
            advice = "Put the function into the spec again, or name it as file.py:function."
            raise SpecError(f"preprocessing_fn: {show(name)} was given from Python, and is not saved. {advice}")
        try:
            with files.open(path) as file:
                return cls(path, name, file.read())
        except DataError as error:
            raise SpecError(f"preprocessing_fn: {error}") from None

    @property
    def digest(self) -> str:
        """A hash of the name and the file. A function that was given has no file, and only its trace is compared."""
        if self.given is not None:
            return FROM_PYTHON
        return hashlib.sha256(self.name.encode() + b":" + self.source).hexdigest()

    def __call__(self, inputs: Mapping[str, Any]) -> Any:
        import tensorflow as tf

        names = list(inputs)
        try:
            outputs = (self.given or _imported(self))(inputs)
        except SpecError:
            raise
        except Exception as error:
            hint = f" The function receives {listing(names)}." if isinstance(error, KeyError) else ""
            raise SpecError(self._explained(error) + hint) from None
        for operation in tf.compat.v1.get_default_graph().get_operations():
            if place := self._place(operation.traceback or ()):
                _PLACES[operation.name] = place
        return outputs

    def place_of(self, operation: str) -> str:
        """Returns where in the file an op of the last trace was made."""
        return _PLACES.get(operation) or f"{self.path}, {self.name}"

    def _place(self, frames: Iterable[Any]) -> str | None:
        lines = [frame.lineno for frame in frames if frame.filename == self.path]
        return self._line(lines[-1]) if lines else None

    def _line(self, number: int) -> str:
        return f"{self.path}, line {number}: `{linecache.getline(self.path, number).strip()}`"

    def _explained(self, error: Exception) -> str:
        if isinstance(error, SyntaxError) and error.filename == self.path and error.lineno:
            return f"{self._line(error.lineno)}: SyntaxError: {error.msg}."
        place = self._place(traceback.extract_tb(error.__traceback__)) or f"{self.path}, {self.name}"
        return f"{place}: {type(error).__name__}: {one_line(str(error))}"


def one_line(message: str) -> str:
    return " ".join(message.split()).rstrip(".") + "."


@lru_cache(maxsize=1)
def _imported(function: UserFunction) -> Callable[..., Any]:
    """The module stays out of `sys.modules`, so that its classes too are pickled whole for other workers."""
    path, module = function.path, types.ModuleType(_MODULE)
    lines = function.source.decode(errors="replace").splitlines(keepends=True)
    linecache.cache[path] = (len(function.source), None, lines, path)
    module.__file__ = path
    folder = [] if is_url(path) else [os.path.dirname(path)]
    while _SIBLINGS:
        sys.modules.pop(_SIBLINGS.pop(), None)
    before = set(sys.modules)
    importlib.invalidate_caches()
    sys.modules[_MODULE], sys.path = module, [*sys.path, *folder]
    try:
        exec(compile(function.source, path, "exec"), vars(module))
    finally:
        sys.modules.pop(_MODULE, None)
        sys.path = sys.path[: len(sys.path) - len(folder)]
        _SIBLINGS.update(name for name in sys.modules.keys() - before if _is_beside(name, path))
    if not callable(found := getattr(module, function.name, None)):
        defined = [name for name, value in vars(module).items() if isinstance(value, types.FunctionType)]
        raise SpecError(f"{path} has no function {show(function.name)}. {suggest(function.name, defined)}")
    return found


def _is_beside(module: str, path: str) -> bool:
    """Returns whether a module, or the package that holds it, is in the same folder as the file."""
    top = module.partition(".")[0]
    own = os.path.join(os.path.dirname(path), top)
    file = getattr(sys.modules[module], "__file__", None) or ""
    return file == f"{own}.py" or file.startswith(own + os.sep)


def graph_error(error: BaseException) -> DataError | None:
    """If a run failed in an op that the user's function made, the error with their line."""
    text = str(error)
    for found in _FAILED_OP.finditer(text):
        if place := _PLACES.get(found[1] or found[2]):
            reason = re.search(r"\n([^\n]+)\n\s*\[\[\{\{node", text)
            return DataError(f"{place} failed on the data: {one_line(reason[1] if reason else text[-500:])}")
    return None
