"""Writes the spec's reference, docs/spec.md, from the docstrings of its sections and steps."""

import inspect
import json
from collections.abc import Iterator
from typing import Any, get_args

from pydantic.fields import FieldInfo

from featmill.options import Options
from featmill.spec.model import Spec
from featmill.steps.base import Step
from featmill.steps.table import STEP_GROUPS

_INTRODUCTION = """\
# The spec

Every key and step. `make docs` writes this page from the code; [features.md](features.md) explains how they work
together. Paths in a spec start from its folder. An unknown key is an error, and so is a repeated one. A value keeps its
spelling until its type is known, so `no`, `007` and `1.10` stay text in a string feature.
"""


def _sections_in(annotation: Any) -> Iterator[type[Options]]:
    if isinstance(annotation, type) and issubclass(annotation, Options) and not issubclass(annotation, Step):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if default is None or isinstance(default, Options) or default in ([], {}):
        return ""
    return f"`{json.dumps(default)}`"


def _table(section: type[Options]) -> Iterator[str]:
    fields = {field.alias or name: field for name, field in section.model_fields.items()}
    if fields:
        yield "\n| key | default | |\n|---|---|---|"
    for key, field in fields.items():
        description = " ".join((field.description or "").split()).replace("|", "\\|")
        yield f"| `{key}` | {_default(field)} | {description} |"


def _section(section: type[Options], path: str, done: list[type[Options]]) -> Iterator[str]:
    """A section's own keys, then each section inside it that hasn't come up before."""
    done.append(section)
    yield f"\n## {path or 'Top level'}"
    if path:
        yield f"\n{inspect.getdoc(section)}"
    yield from _table(section)
    for name, field in section.model_fields.items():
        for inner in _sections_in(field.annotation):
            if inner not in done and name != "derive":  # Its entries are features, which come next.
                yield from _section(inner, f"{path}.{field.alias or name}".lstrip("."), done)


def _step(step: type[Step]) -> Iterator[str]:
    yield f"\n### {step.keyword}\n\n{inspect.getdoc(step)}\n"
    short = f" `{step.keyword}: VALUE` sets `{step.shorthand}`." if step.shorthand else ""
    yield f"Takes {', '.join(f'`{type}`' for type in step.accepts)}.{short}"
    yield from _table(step)


def reference() -> str:
    lines = [_INTRODUCTION.rstrip(), *_section(Spec, "", [])]
    for group, steps in STEP_GROUPS.items():
        lines += [f"\n## Steps: {group.lower()}", *(line for step in steps for line in _step(step))]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
