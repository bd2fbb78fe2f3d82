"""Puts a SavedModel in its folder so that a server which watches there never loads a part of it."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from featmill.errors import SpecError
from featmill.manifest.contents import MANIFEST
from featmill.storage.files import FILES
from featmill.storage.paths import absolute, is_url
from featmill.storage.store import STAGING_PREFIX, explained

_GRAPH = "saved_model.pb"


class ModelFolder:
    """Raises `SpecError` unless the folder is new or empty, or holds a SavedModel that may be overwritten."""

    def __init__(self, path: str | os.PathLike[str], overwrite: bool) -> None:
        path = absolute(os.fspath(path), ".").rstrip("/")
        self.path = path if is_url(path) else os.path.realpath(path)
        if FILES.info(self.path):
            raise SpecError(f"{self.path} is a file. Give a folder for the model.")
        if FILES.info(f"{self.path.rpartition('/')[0]}/{MANIFEST}") and self.path.endswith("/transform_fn"):
            raise SpecError(f"{self.path} is a part of a data set. Export to another folder.")
        if FILES.info(f"{self.path}/{_GRAPH}"):
            if not overwrite:
                advice = "Export to a new folder, or replace it with --overwrite (in Python, overwrite=True)."
                raise SpecError(f"{self.path} holds a model already. {advice}")
        elif found := next(FILES.sizes(self.path), None):
            raise SpecError(f"{self.path} holds {found[0]}, and no SavedModel. Export to a new or an empty folder.")

    def write(self, save: Callable[[str], None]) -> None:
        """`save` writes the model to a temporary folder: TensorFlow reaches no S3, and takes `[1]` for a pattern."""
        with explained("write", self.path), tempfile.TemporaryDirectory(prefix="featmill-model-") as private:
            saved = Path(private, "model")  # Unlike its parent, it gets the usual permissions.
            save(str(saved))
            (self._upload if is_url(self.path) else self._swap_in)(saved)

    def _swap_in(self, saved: Path) -> None:
        parent = os.path.dirname(self.path)
        os.makedirs(parent, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f"{STAGING_PREFIX}model-", dir=parent) as beside:
            new = shutil.copytree(saved, f"{beside}/new")
            if os.path.exists(self.path):
                os.rename(self.path, f"{beside}/old")
            os.rename(new, self.path)

    def _upload(self, saved: Path) -> None:
        """The graph is the first to go and the last to come, since without it there is no model."""
        FILES.delete([f"{self.path}/{_GRAPH}"])
        FILES.delete_folder(self.path)
        for file in sorted(filter(Path.is_file, saved.rglob("*")), key=lambda file: file == saved / _GRAPH):
            with file.open("rb") as source, FILES.create(f"{self.path}/{file.relative_to(saved)}") as target:
                shutil.copyfileobj(source, target)
