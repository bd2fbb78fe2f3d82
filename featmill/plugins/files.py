"""An entry of `plugins`: a file of steps, and what planning must know of them without running it."""

import hashlib
import importlib.util
import os
import sys
import threading
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated

from cachetools import cached
from pydantic import Field, ValidationError, ValidationInfo, model_validator

from featmill.errors import OptionError, SpecError, StepError, show
from featmill.options import Options
from featmill.plugins.calls import raised
from featmill.plugins.step import PluginType, Step
from featmill.storage.paths import absolute, is_url

# The key of pydantic's context that is true while a data set's own spec is read.
STORED = "stored"
# Its key for the `Sources` that the caller allows such a spec to run.
ALLOWED = "allowed plugins"
MAX_PLUGIN_BYTES = 1 << 20
# The `file` and the `source` of plugins, by their hashes.
Sources = Mapping[str, dict[str, str]]


class StepFacts(Options):
    """What a plugin's class says of its step."""

    result_type: PluginType
    """The type of its results."""
    accepts: Annotated[tuple[PluginType, ...], Field(min_length=1)]
    """The types of value that it takes."""
    in_graph: bool
    """Whether it has a TensorFlow form."""


class Plugin(Options):
    """A Python file of `featmill.Step` classes. Give its path. A data set's `spec.yaml` has these keys in its place."""

    file: str
    """The file's path."""
    sha256: str
    """The hash of its content."""
    steps: dict[str, StepFacts]
    """Its steps, by keyword."""
    source: str = Field(repr=False)
    """Its text, which travels with the job. No data set keeps it, and a plugin with no text never runs."""

    @model_validator(mode="before")
    @classmethod
    def _read_file(cls, given: object, info: ValidationInfo) -> object:
        context = info.context or {}
        if context.get(STORED):  # Anyone may have written a data set, so nothing that it names is read or run.
            if not isinstance(given, dict):
                return given
            return given | {"source": ""} | context.get(ALLOWED, {}).get(str(given.get("sha256")), {})
        if isinstance(given, str | os.PathLike):
            return _described(absolute(os.fspath(given), context.get("folder", ".")))
        if isinstance(given, dict) and isinstance(given.get("file"), str) and "source" not in given:
            return _described(given["file"])
        return given

    def step_class(self, keyword: str) -> type[Step]:
        """Returns the class of a step. The file runs once in each process."""
        if not self.source:
            found = f"is a step of {self.file}, which only a data set names, so it is not run"
            raise StepError(
                f"{found}. List the file in `plugins` of a spec of your own, and give that spec's features."
            )
        return _step_classes(self.file, self.source)[keyword]


def _described(path: str) -> dict[str, object]:
    """Runs the file, and returns the fields of its `Plugin`."""
    source = _source(path)
    steps = {keyword: facts_of(step) for keyword, step in _step_classes(path, source).items()}
    if not steps:
        raise OptionError(f"{path} has no step. Add a subclass of featmill.Step with a `keyword`.")
    # Of the text, so that a checkout with other line ends has the same plugin.
    return {"file": path, "sha256": _sha256(source), "steps": steps, "source": source}


def sources_by_hash(paths: Iterable[str]) -> Sources:
    """Reads the files that a caller allows a data set to run. It runs none of them."""
    try:
        sources = {path: _source(path) for path in paths}
    except OptionError as error:
        raise SpecError(f"`plugins`: {error}") from None
    return {_sha256(source): {"file": path, "source": source} for path, source in sources.items()}


def require_given(needed: Iterable[Plugin], of_dataset: Sequence[Plugin], given: Sources) -> None:
    """Raises `SpecError` if a given file is none of the data set's plugins, or one that is needed was not given."""
    for sha256 in given.keys() - {plugin.sha256 for plugin in of_dataset}:
        found = f"{given[sha256]['file']} is not a plugin of this data set, or has changed since the build"
        known = ", ".join(f"{plugin.file} (SHA-256 {plugin.sha256})" for plugin in of_dataset) or "no plugin"
        raise SpecError(f"{found}. The build ran {known}.")
    for plugin in (plugin for plugin in needed if not plugin.source):
        found = f"The features need the plugin {plugin.file}, and a data set runs no code by itself"
        raise SpecError(f"{found}. If you trust the file, pass your copy of it as plugins=[PATH].")


def _source(path: str) -> str:
    try:
        return importlib.util.decode_source(_read(path))
    except (SyntaxError, UnicodeDecodeError):
        raise OptionError(f"{path} is not Python source. Save it as UTF-8.") from None


def _read(path: str) -> bytes:
    if is_url(path):
        raise OptionError(f"{path} is not on this machine. Name a local file: its text travels with the job.")
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_PLUGIN_BYTES + 1)
    except OSError as error:
        raise OptionError(f"can't read {path}: {error.strerror}. Paths in a spec start from its folder.") from None
    if len(content) > MAX_PLUGIN_BYTES:
        raise OptionError(f"{path} is over 1 MiB. Move its data into a table, and join that.")
    return content


def _sha256(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()


@cached({}, lock=threading.Lock())
def _step_classes(path: str, source: str) -> dict[str, type[Step]]:
    module = types.ModuleType(f"featmill_plugin_{_sha256(path + source)[:16]}")
    module.__file__ = path
    sys.modules[module.__name__] = module  # pydantic and dataclasses look for a class's module there.
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise OptionError(f"the plugin {raised(error, path)}") from None
    classes: dict[str, type[Step]] = {}
    for step in _own_steps(module):
        if classes.setdefault(step.keyword, step) is not step:
            raise OptionError(f"{path} has two steps with the keyword {show(step.keyword)}. Rename one.")
    return classes


def _own_steps(module: types.ModuleType) -> Iterator[type[Step]]:
    """Yields the steps that the module defines. A class with no `keyword` is a base for others."""
    for found in vars(module).values():
        is_own = isinstance(found, type) and issubclass(found, Step) and found.__module__ == module.__name__
        if is_own and "keyword" in vars(found):
            yield found


def facts_of(step: type[Step]) -> StepFacts:
    """Raises `OptionError` for a class that is not a whole step."""
    if not hasattr(step, "apply"):
        raise OptionError(f"the step {step.__name__} has no method `apply(self, values)`. Add it.")
    try:
        stated = {"result_type": getattr(step, "result_type", None), "accepts": step.accepts}
        return StepFacts.model_validate(stated | {"in_graph": hasattr(step, "serve")})
    except ValidationError as error:
        example = {"result_type": '"float"', "accepts": '("int", "float")'}
        name = str(error.errors()[0]["loc"][0])
        found = f"the step {step.__name__} has {name} = {show(getattr(step, name, None))}"
        raise OptionError(f"{found}. Set it as in {name} = {example[name]}.") from None
