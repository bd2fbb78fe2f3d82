"""Values that a spec writes down, read as the type of the feature that they belong to."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal, InvalidOperation
from typing import Any

import pyarrow as pa

from featmill.errors import OptionError, show
from featmill.values.kinds import ARROW_TYPES, INT64_RANGE, TypeName

TRUE_WORDS = ("true", "t", "yes", "y", "on", "1", "1.0")
FALSE_WORDS = ("false", "f", "no", "n", "off", "0", "0.0")


class SpelledFloat(float):
    """A number that remembers its spelling (`1.10`, `1e3`), in case it turns out to be text."""

    spelling: str

    def __new__(cls, spelling: str) -> "SpelledFloat":
        number = super().__new__(cls, spelling)
        number.spelling = str(spelling)
        return number


def literal_text(value: object) -> str:
    """A literal as the spec spelled it."""
    if isinstance(value, bool):
        return str(value).lower()
    return value.spelling if isinstance(value, SpelledFloat) else str(value)


def exact_integer(text: str) -> int | None:
    """The 64-bit integer that `text` spells in any notation, or None. It never passes through a float."""
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    if not number.is_finite() or not INT64_RANGE[0] <= number <= INT64_RANGE[1]:
        return None
    return int(number) if number == number.to_integral_value() else None


def _finite_float(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _seconds(value: object) -> int | None:
    if isinstance(value, int):
        return value
    try:
        time = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else str(value))
    except ValueError:
        return None
    return math.floor(time.replace(tzinfo=time.tzinfo or UTC).timestamp())


def parse_literal(value: object, type: TypeName) -> Any:
    """The Python value of a literal in a feature of this type."""
    text = literal_text(value)
    parsed: object
    match type:
        case "int":
            parsed = exact_integer(text)
        case "float":
            parsed = _finite_float(text)
        case "bool":
            parsed = text.lower() in TRUE_WORDS if text.lower() in TRUE_WORDS + FALSE_WORDS else None
        case "timestamp":
            parsed = _seconds(value)
        case "string":
            parsed = text
        case _:
            parsed = text.encode()
    if parsed is None:
        advice = "Write it as 2019-01-20 or 2019-01-20T12:00:00Z." if type == "timestamp" else "Change one of the two."
        raise OptionError(f"{show(text)} is not of type {type}, which the values here have. {advice}")
    return parsed


def literal_array(values: Any, type: TypeName) -> pa.Array:
    return pa.array([parse_literal(value, type) for value in values], ARROW_TYPES[type])
