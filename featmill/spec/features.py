"""An entry of the `features` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from featmill.options import Name, Names, Options, Path, PositiveCount, Scalar, as_list, expand_range
from featmill.spec.checks import Check
from featmill.spec.expression_text import Expression
from featmill.steps.table import AnyStep
from featmill.values.kinds import TypeName

Dtype = Literal[
    "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "bool"
]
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
    compute: Expression | None = None
    """In place of `from`: an expression over columns, such as `tips > 0.2 * fare`."""
    value: Scalar | None = None
    """In place of `from`: a constant."""
    read: Path | None = None
    """A folder. The column then holds paths in it, and the value is that file's content."""
    type: TypeName | None = None
    """The type of the raw value. Required for an input column."""
    shape: list[PositiveCount | None] = []
    """The raw value's shape, with `null` for a length that varies."""
    dtype: Dtype | None = None
    """The type of a tensor's values (default `float32`), or `uint16` for grey images of 16 bits."""
    max_pixels: Annotated[PositiveCount, Field(le=178_000_000)] | None = None
    """An image with more pixels is rejected before it is decoded. The default is 64 million."""
    palette: Literal["colors", "ids"] | None = None
    """How an image with a palette is read. By default a mask gives its ids, and any other image its colors."""
    check: Check = Check()
    """Conditions on the raw value. A row that fails one is rejected."""
    optional: bool = False
    """Lets a missing value stay absent from the record."""
    steps: Annotated[list[AnyStep], BeforeValidator(as_list, json_schema_input_type=list[AnyStep] | AnyStep)] = []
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

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if sum(given is not None for given in (self.source, self.compute, self.value)) > 1:
            raise ValueError("give only one of `from`, `compute` and `value`.")
        if (self.compute is not None or self.value is not None) and (self.shape or self.read):
            raise ValueError(
                "`compute` and `value` have a shape of their own, and read no file. Remove `shape` and `read`."
            )
        return self
