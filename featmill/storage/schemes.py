"""Chooses the store for a URL. Each client is imported only when it is needed, and Beam only for its own schemes."""

import dataclasses
import re
import sys
from collections.abc import Mapping
from typing import Any, TypeVar

from featmill.errors import SpecError
from featmill.storage.object_store import ObjectStore
from featmill.storage.store import Store

S = TypeVar("S", bound=ObjectStore[Any])


def store_of(url: str) -> Store:
    """Returns the store, set up by the flags of the latest Beam pipeline in this process, if there has been one."""
    scheme = url.partition("://")[0]
    if scheme not in ("s3", "gs"):
        from featmill.storage.beam_store import BeamStore

        return BeamStore()
    if not re.match(r"\w+://[^/*?[]+(/|$)", url):
        raise SpecError(f"{url} names no bucket. Write {scheme}://BUCKET/PATH, with no wildcard in the bucket.")
    if scheme == "s3":
        from featmill.storage.s3 import S3Store

        return _with_flags(S3Store)
    from featmill.storage.gcs import GcsStore

    return _with_flags(GcsStore)


def _with_flags(kind: type[S]) -> S:
    if not sys.modules.get("apache_beam"):
        return kind()
    from featmill.internals import storage_flags

    flags = storage_flags()
    given = (field.name for field in dataclasses.fields(kind) if flags.get(field.name))
    return kind(**{name: _hashable(flags[name]) for name in given})


def _hashable(value: object) -> object:
    return tuple(value.items()) if isinstance(value, Mapping) else tuple(value) if isinstance(value, list) else value
