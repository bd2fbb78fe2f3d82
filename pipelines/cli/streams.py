"""Standard output and standard error that are full or closed."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from featmill.errors import DataError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_STDOUT, _STDERR = 1, 2


class OutputError(DataError):
    """A command's result can't be written."""


class _Stream(io.FileIO):
    """After its first failure it drops what it is given, so that the flush at exit doesn't fail again."""

    has_failed = False

    def write(self, data: "ReadableBuffer") -> int:
        try:
            if not self.has_failed:
                return super().write(data)
        except OSError as error:
            self.has_failed = True
            if self.fileno() == _STDOUT:  # A message that can't be shown is no reason to fail a build.
                raise OutputError(f"Can't write to standard output: {error.strerror}.") from error
        return memoryview(data).nbytes


@contextmanager
def guarded_streams() -> Iterator[None]:
    """A failed write to standard output raises `OutputError`. Streams that a caller has replaced are left alone."""
    earlier = sys.stdout, sys.stderr
    if earlier == (sys.__stdout__, sys.__stderr__):
        _occupy_closed_descriptors()
        sys.stdout, sys.stderr = _guarded(_STDOUT, sys.stdout), _guarded(_STDERR, sys.stderr)
    try:
        yield
    finally:
        sys.stdout, sys.stderr = earlier


def _occupy_closed_descriptors() -> None:
    """Or the next file to be opened would get one of their numbers, and with it whatever a library prints."""
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= _STDERR:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _guarded(descriptor: int, original: TextIO | None) -> TextIO:
    buffer = io.BufferedWriter(_Stream(descriptor, "w", closefd=False))
    encoding = original.encoding if original else "utf-8"
    return io.TextIOWrapper(buffer, encoding, errors="backslashreplace", line_buffering=True)
