"""Paths on a disk, and URLs of object stores."""

import glob
import os
import re

GCS_EMULATOR = "STORAGE_EMULATOR_HOST"


def is_url(path: str) -> bool:
    return re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", path) is not None


def absolute(path: str, folder: str, is_glob: bool = False) -> str:
    """A path that means the same on a worker. In a glob, `folder` is escaped so that it matches only itself."""
    path = path.removeprefix("file://")
    if is_url(path):
        return path
    folder = os.path.abspath(folder)
    return os.path.normpath(os.path.join(glob.escape(folder) if is_glob else folder, os.path.expanduser(path)))
