"""What a cell can't say for itself, and so is decided for its file or its column."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Conventions:
    """How one file spells its values.

    Attributes:
        grouped: the decimal mark is known for certain, so the other mark can only group thousands.
        own: the columns that have conventions of their own: a time format, a currency, or those of a joined file.
        century_from: the first year that two digits can mean.
        currency: the one sign that numbers may have. With "" they may have none, and with None any.
        checks_unit: the unit in `time_format` was inferred, so a count that looks like another unit's is bad.
    """

    missing: tuple[str, ...] = ()
    empty_is_missing: bool = False
    trim: bool = False
    decimal: str = "."
    grouped: bool = False
    time_format: str | None = None
    own: tuple[tuple[str, "Conventions"], ...] = ()
    century_from: int | None = None
    currency: str | None = None
    checks_unit: bool = False

    def of(self, column: str) -> "Conventions":
        """Returns the conventions to convert one column by."""
        return next((own for name, own in self.own if name == column), self)
