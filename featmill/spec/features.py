"""An entry of the `features` section."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator

from featmill.spec.checks import Check
from featmill.spec.options import Name, Names, Options, PositiveCount, as_list, expand_range
from featmill.steps.table import AnyStep
from featmill.values.kinds import TypeName

_TYPE_SPELLINGS = {"integer": "int", "int64": "int", "float32": "float", "double": "float", "str": "string"}


def _from_form(source: Any) -> str:
    return "<columns>" if isinstance(source, list | tuple) else "<column>"


class Feature(Options):
    """One feature of the records."""

    source: (
        Annotated[
            Annotated[Name, Tag("<column>")] | Annotated[Names, Field(min_length=1), Tag("<columns>")],
            Discriminator(_from_form),
        ]
        | None
    ) = Field(None, alias="from")
    """The input column, by default the feature's name. A range or a list gathers columns into one vector."""
    type: TypeName
    """The type of the raw value."""
    shape: list[PositiveCount | None] = []
    """The raw value's shape, with `null` for a length that varies."""
    check: Check = Check()
    """Conditions on the raw value. A row that fails one is rejected."""
    optional: bool = False
    """Lets a missing value stay absent from the record."""
    steps: Annotated[list[AnyStep], BeforeValidator(as_list)] = []
    """What is done to the value, in order."""

    @field_validator("source", mode="before")
    @classmethod
    def _check_source(cls, source: Any) -> Any:
        if source is None:
            raise ValueError('null names no column. For a column of that name, write "null" in quotes.')
        if isinstance(source, str):
            expand_range(source)
        return source

    @field_validator("type", mode="before")
    @classmethod
    def _point_to_our_spelling(cls, name: Any) -> Any:
        if isinstance(name, str) and name in _TYPE_SPELLINGS:
            raise ValueError(f"unknown type {name!r}. Did you mean {_TYPE_SPELLINGS[name]!r}?")
        return name
