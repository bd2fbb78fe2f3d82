"""Goes once featmill/plan imports from the new places."""

from featmill.joins.reader import input_reader
from featmill.readers.base import FILE_COLUMN
from featmill.readers.input_reader import InputReader as _InputReader

InputReader = input_reader
__all__ = ["FILE_COLUMN", "InputReader", "_InputReader"]
