"""One hash of all that a data set is made from, by which `--if-changed` knows that a build would make the same."""

import contextlib
import hashlib
import json
from collections.abc import Iterable, Sequence

from featmill.dataset.dataset import Dataset
from featmill.errors import DataError
from featmill.manifest.contents import listed_files
from featmill.manifest.versions import versions
from featmill.pipelines.runners.package import code_digest
from featmill.plan.step_files import file_digest
from featmill.publishing.swap import standing_build
from featmill.readers.base import InputFile
from featmill.readers.listing.units import list_files
from featmill.spec.function_path import FROM_PYTHON
from featmill.spec.model import Spec
from featmill.spec.overrides import with_input_options
from featmill.storage.base import FileInfo
from featmill.storage.files import FILES, Storage


def fingerprint(spec: Spec, output: str, input_files: Sequence[InputFile] | None = None) -> str | None:
    """Returns the hash of the spec, the files that it names and the code, or None if a change could go unseen.

    A build that has its `input_files` gives them, and then spares itself the listing of the folders of `read`.
    """
    files, module = Storage(output), (spec.preprocessing_fn or "").rpartition(":")[0]
    reads_folders = any(feature.read for feature in (*spec.derive.values(), *spec.features.values()))
    if module.startswith(FROM_PYTHON) or (input_files and reads_folders):
        return None
    inputs = input_files or list_files(spec, files)
    named = dict.fromkeys(with_input_options(spec, files=None).named_paths())
    builds = {spec.fitted and spec.fitted.dataset, spec.gate and spec.gate.against} - {None, ""}
    try:
        states = [
            _build_id(path, output) if path in builds else _named_state(path, is_glob, files) for path, is_glob in named
        ]
    except DataError:  # Such as a broken link that no row names. What matters to the build, it reports.
        return None
    parts = [
        spec.to_dict(),
        [[*_states([file, *(partner for _, partner in file.partners)]), repr(file.delta)] for file in inputs],
        states,
        file_digest(module, files) if module and files.info(module) else None,
        code_digest(),
        versions(),
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _states(files: Iterable[FileInfo]) -> list[tuple[str, int, float]]:
    return [(file.path, file.size, file.modified) for file in files]


def _build_id(dataset: str, output: str) -> str | None:
    """Returns None for the output folder itself, whose id changes with every build."""
    return None if dataset.rstrip("/") == output else standing_build(dataset.rstrip("/"))


def _named_state(path: str, is_glob: bool, files: Storage) -> object:
    """Returns the state of the files that a path of the spec stands for."""
    if is_glob:  # A Delta table's log says which of the matches count, and no wildcard matches that.
        return _states([*files.match(path), *files.match(f"{path.rstrip('/')}/_delta_log/*")])
    return _states([file] if (file := files.info(path)) else files.all_below(path))


def built_from(output: str, fingerprint: str | None) -> Dataset | None:
    """Returns the folder's data set if it has this fingerprint, and all its files are there at their sizes."""
    with contextlib.suppress(DataError):
        data = Dataset(output)
        if fingerprint and data.manifest.get("fingerprint") == fingerprint and not data.stored.is_in_swap():
            sizes = dict(FILES.sizes(output))
            if all(sizes.get(name) == file["bytes"] for name, file in listed_files(data.manifest).items()):
                return data
    return None
