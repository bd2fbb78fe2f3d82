"""Reads the files of a data set, local or on an object store, through Arrow's file systems."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, BinaryIO

import pyarrow.fs

from featmill.errors import DataError, SpecError
from featmill.storage.base import require_utf8
from featmill.storage.paths import absolute, is_url

_S3_SETTINGS: dict[str, dict[str, str]] = {}


def use_s3_settings(bucket: str, **settings: str | None) -> None:
    """Lets a build that reached a bucket by Beam's flags open its result in the same way."""
    _S3_SETTINGS[bucket] = {name: value for name, value in settings.items() if value}


def _s3(bucket: str) -> Any:
    from_environment = {
        "endpoint_override": os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"),
        "region": os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"),
    }
    settings = from_environment | _S3_SETTINGS.get(bucket, {})
    if settings["endpoint_override"]:
        return pyarrow.fs.S3FileSystem(**settings | {"region": settings["region"] or "us-east-1"})
    # Unlike boto3, Arrow doesn't follow a bucket to its region.
    return pyarrow.fs.S3FileSystem(**settings | {"region": pyarrow.fs.resolve_s3_region(bucket)})


def _system_and_root(path: str) -> tuple[Any, str]:
    """The path is not read as a URI, in which a space, a ? or a % would mean something else."""
    if not is_url(path):
        return pyarrow.fs.LocalFileSystem(), path
    scheme, root = path.split("://", 1)
    if scheme == "s3":
        return _s3(root.split("/")[0]), root
    if scheme == "gs":
        return pyarrow.fs.GcsFileSystem(retry_time_limit=timedelta(seconds=30)), root
    try:
        return pyarrow.fs.FileSystem.from_uri(path)
    except ValueError:
        raise SpecError(f"{path}: there is no file system for {scheme}://. Use a local path, s3:// or gs://.") from None


@contextmanager
def explained(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise DataError(f"{path} is missing.") from None
    except (OSError, pyarrow.ArrowInvalid) as error:
        raise DataError(f"{path} can't be read ({error}).") from None


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = absolute(os.fspath(path), ".").rstrip("/")
        require_utf8(self.path)
        with explained(self.path):
            self._system, self._root = _system_and_root(self.path)

    def path_of(self, name: str) -> str:
        return f"{self.path}/{name}"

    def open(self, name: str) -> BinaryIO:
        with explained(self.path_of(name)):
            return self._system.open_input_file(f"{self._root}/{name}")

    def read(self, name: str) -> bytes:
        with explained(self.path_of(name)), self.open(name) as file:
            return file.read()

    def size(self, name: str) -> int | None:
        """None if there is no such file."""
        with explained(self.path_of(name)):
            return self._system.get_file_info(f"{self._root}/{name}").size

    def names(self, folder: str) -> list[str]:
        """The files right inside one of the data set's folders, which is "" for its own."""
        if not is_url(self.path):  # Arrow fails on a name that is not UTF-8.
            with explained(self.path_of(folder)):
                _, _, files = next(os.walk(self.path_of(folder)), ("", [], []))
            return sorted(os.path.join(folder, name) for name in files)
        selector = pyarrow.fs.FileSelector(f"{self._root}/{folder}".rstrip("/"), allow_not_found=True)
        with explained(self.path_of(folder)):
            found = self._system.get_file_info(selector)
        return sorted(info.path.removeprefix(f"{self._root}/") for info in found if info.is_file)
