"""Goes once featmill/plan imports from the new place."""

from featmill.readers.base import SAMPLE_BYTES

__all__ = ["SAMPLE_BYTES"]
