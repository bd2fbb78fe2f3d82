"""What code without Beam asks of a file system. A build passes it Beam's FileSystems."""

from dataclasses import dataclass
from typing import BinaryIO, Protocol

from featmill.errors import DataError


@dataclass(frozen=True)
class FileInfo:
    """A file that a pattern matched. `name` is its path below the pattern's fixed folder."""

    path: str
    name: str
    size: int
    modified: float


class Files(Protocol):
    """Read access to local files and object stores."""

    def open(self, path: str) -> BinaryIO:
        """The file's bytes as they are stored, seekable and never decompressed."""

    def match(self, pattern: str) -> list[FileInfo]:
        """The files that a glob, a folder or a plain path stands for, sorted by path."""


def require_utf8(path: str) -> None:
    """Raises `DataError` for a path that Arrow, TensorFlow and the manifest can't hold."""
    try:
        path.encode()
    except UnicodeEncodeError:
        shown = path.encode(errors="surrogateescape").decode(errors="backslashreplace")
        raise DataError(f"The name of {shown} is not UTF-8. Rename it.") from None
