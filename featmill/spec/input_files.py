"""The forms that `input.files` takes."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, Field, Tag

from featmill.spec.options import Glob, SplitName, as_list

Globs = Annotated[list[Glob], Field(min_length=1), BeforeValidator(as_list, json_schema_input_type=list[Glob] | Glob)]


def _files_form(files: Any) -> str:
    return "<by split>" if isinstance(files, dict) else "<globs>"


InputFiles = Annotated[
    Annotated[Globs, Tag("<globs>")] | Annotated[dict[SplitName, Globs], Field(min_length=1), Tag("<by split>")],
    Discriminator(_files_form),
]
