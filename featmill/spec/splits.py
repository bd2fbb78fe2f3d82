"""The `split` section."""

from fractions import Fraction
from typing import Annotated, Any

from pydantic import Field, PlainValidator, WithJsonSchema, field_validator

from featmill.errors import show
from featmill.spec.options import Options, SplitName
from featmill.values.literals import literal_text

REST = "rest"
DEFAULT_SIZES = {"train": 0.8, "val": 0.1, "test": 0.1}


def _size(size: Any) -> int | float | str:
    if size == REST:
        return REST
    if isinstance(size, bool) or not isinstance(size, int | float) or not 0 < size < 2**63:
        raise ValueError(f"{show(literal_text(size))} is not a fraction above 0, a count of rows, or rest.")
    return float(size) if (size <= 1 and isinstance(size, float)) or size % 1 else int(size)


Size = Annotated[Any, PlainValidator(_size), WithJsonSchema({"anyOf": [{"type": "number"}, {"const": REST}]})]


class Split(Options):
    """How the accepted rows are divided. Where `input.files` gives the splits, it divides `train` further."""

    sizes: Annotated[dict[SplitName, Size], Field(min_length=1)] = DEFAULT_SIZES
    """Each split's fraction of the rows; or its count of rows, with `rest` for one split."""
    in_order: bool = False
    """Gives the first rows to the first split, and so on, in place of a seeded permutation."""

    @field_validator("sizes")
    @classmethod
    def _check_sizes(cls, sizes: dict[str, Any]) -> dict[str, Any]:
        if list(sizes.values()) == [1]:
            return dict.fromkeys(sizes, 1.0)
        rests = list(sizes.values()).count(REST)
        total = sum(Fraction(str(size)) for size in sizes.values() if isinstance(size, float))
        if rests > 1:
            raise ValueError("only one split can take the rest.")
        if not rests and any(isinstance(size, int) for size in sizes.values()):
            raise ValueError("counts of rows need one split whose size is rest. Or use fractions, such as 0.8.")
        if rests and total >= 1:
            raise ValueError(f"the fractions add up to {float(total):g}, which leaves no rest. Make them smaller.")
        if not rests and abs(float(total) - 1) > 1e-9:
            raise ValueError(f"the fractions add up to {float(total):g}. Make that 1, or give one split the rest.")
        return sizes
