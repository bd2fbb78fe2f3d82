"""Lengths of time, such as `90m`, and distances between plain numbers."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Self

from pydantic import AfterValidator, WithJsonSchema

from featmill.errors import OptionError, show
from featmill.options import Text

_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"((?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][-+]?\d{1,2})?) ?([smhdw]?)", re.ASCII)


@dataclass(frozen=True)
class Duration:
    """An exact `length`: in seconds if it was written with a unit, and else in the units of a column of numbers."""

    length: Fraction
    has_unit: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.startswith("-"):
            raise OptionError(f"{show(text)} is negative. Remove the sign; to look ahead, give a column `next`.")
        found = _DURATION.fullmatch(text)
        if not found:
            raise OptionError(
                f"{show(text)} is not a duration. Write one number with s, m (minutes), h, d or w, such as 0.5s, 90m "
                "or 30d; or a plain number where `order_by` is one."
            )
        length = Fraction(found[1]) * _SECONDS.get(found[2], 1)
        if length >= 2**63:
            raise OptionError(f"{show(text)} is too long. For no limit, leave this key out.")
        return cls(length, bool(found[2]))


def _check_duration(text: str) -> str:
    Duration.parse(text)
    return text


def _check_positive(text: str) -> str:
    if not Duration.parse(text).length:
        raise ValueError("this must be more than 0. For no limit, leave this key out.")
    return text


_SCHEMA = WithJsonSchema({"type": ["string", "number"]})
DurationText = Annotated[Text, AfterValidator(_check_duration), _SCHEMA]
PositiveDurationText = Annotated[Text, AfterValidator(_check_positive), _SCHEMA]
