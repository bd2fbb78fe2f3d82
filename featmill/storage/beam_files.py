"""The earlier names of what is now in files.py and store.py."""

from featmill.storage.files import FILES
from featmill.storage.files import Storage as BeamFiles
from featmill.storage.store import STAGING_NAME, STAGING_PREFIX, explained

__all__ = ["FILES", "STAGING_NAME", "STAGING_PREFIX", "BeamFiles", "explained"]
