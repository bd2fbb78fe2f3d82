"""From `--runner`, `--workers` and Beam's flags to a runner whose settings have been checked."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from featmill.errors import OptionError, SpecError, show, suggest
from featmill.pipelines.runners.base import Runner
from featmill.pipelines.runners.dataflow import Dataflow
from featmill.pipelines.runners.direct import Direct
from featmill.pipelines.runners.flags import BeamFlags, Settings, overridden
from featmill.pipelines.runners.flink.runner import Flink
from featmill.runner_configs import RUNNERS, shipped
from featmill.spec.yaml_text import parse_yaml

_RUNNERS: dict[str, type[Runner]] = {"direct": Direct, "flink": Flink, "dataflow": Dataflow}


def choose_runner(
    runner: str | os.PathLike[str] = "direct", workers: int | None = None, beam_args: Sequence[str] = ()
) -> Runner:
    """The shipped file's settings, then those of the user's file, then the flags. Raises `SpecError`."""
    given = os.fspath(runner)
    own_file = None if given in RUNNERS else _ConfigFile(given)
    name = own_file.runner if own_file else given
    flags, kind = BeamFlags(name), _RUNNERS[name]
    settings = _ConfigFile(str(shipped(f"{name}.yaml"))).settings(flags)
    if own_file:
        settings = overridden(settings, own_file.settings(flags))
    if isinstance(beam_args, str):
        raise SpecError('`beam_args` is a list of flags, such as ["--parallelism=4"].')
    try:
        changes = flags.parse(beam_args)
    except OptionError as error:
        raise SpecError(f"Among the flags: {error}") from None
    if workers is not None and changes.setdefault(kind.workers_option, workers) != workers:
        raise SpecError(f"--workers and --{kind.workers_option} set the same thing. Remove one.")
    settings = overridden(settings, changes)
    if (count := settings.get(kind.workers_option, 1)) < 1:
        raise SpecError(f"There must be at least one worker, but --workers or --{kind.workers_option} is {count}.")
    return kind(settings)


class _ConfigFile:
    def __init__(self, path: str) -> None:
        self._path = path
        if not os.path.isfile(path):
            advice = suggest(path.removesuffix("Runner"), RUNNERS)
            raise SpecError(f"{show(path)} is neither a runner nor a runner's YAML file. {advice}")
        try:
            text = Path(path).read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise SpecError(f"Can't read {path}: {getattr(error, 'strerror', 'it is not UTF-8 text')}.") from None
        content, self._lines = parse_yaml(text if text.strip() else "{}", path)
        if not isinstance(content, dict) or "runner" not in content:
            raise SpecError(f"{path} must say which runner it is for. Add `runner:` and one of {', '.join(RUNNERS)}.")
        self._content: dict[str, Any] = content
        self.runner: str = content.pop("runner")
        if self.runner not in RUNNERS:
            raise self._error("runner", f"there is no runner {show(self.runner)}. {suggest(str(self.runner), RUNNERS)}")

    def settings(self, flags: BeamFlags) -> Settings:
        settings: Settings = {}
        for key, value in self._content.items():
            try:
                settings |= flags.setting(key, value)
            except OptionError as error:
                raise self._error(key, str(error)) from None
        return settings

    def _error(self, key: str, message: str) -> SpecError:
        return SpecError(f"{self._path}, line {self._lines[key,]}: {key}: {message}")
