"""Chooses the folders and files of the input that `input.partitions` keeps."""

import posixpath
from collections.abc import Mapping
from functools import cache

from featmill.errors import BadData, OptionError, SpecError, show, suggest
from featmill.readers.base import loose_name
from featmill.readers.listing.folders import folder_values
from featmill.spec.model import Spec, spec_error

_WHERE = ("input", "partitions")


class Partitions:
    """A `FolderChoice`. `left_out` are the folders that it has turned down."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._tests = {name: cache(partition.test()) for name, partition in spec.input.partitions.items()}
        self.left_out: list[str] = []

    def enters(self, folder: str) -> bool:
        return self._meets(folder_values(f"{posixpath.basename(folder)}/"), folder)

    def takes_all_of(self, folder: str) -> bool:
        return set(map(loose_name, self._tests)) <= set(map(loose_name, folder_values(f"{folder}/")))

    def keeps(self, path: str, logged: Mapping[str, str | None]) -> bool:
        """Whether a file is read. `logged` is its partition by a Delta table's log."""
        if not self._tests:
            return True
        values = {**folder_values(path), **logged}
        if not self._meets(values, posixpath.dirname(path)):
            return False
        keys = set(map(loose_name, values))
        for name in (name for name in self._tests if loose_name(name) not in keys):
            advice = suggest(name, values) if values else "Narrow `input.files`, or use `filter` for a file's column."
            raise spec_error(self._spec, (*_WHERE, name), f"{path} is in no folder named {name}=VALUE. {advice}")
        return True

    def nothing_kept(self) -> SpecError:
        conditions = {name: one.model_dump(exclude_none=True) for name, one in self._spec.input.partitions.items()}
        found = f"no file is in a folder that meets {conditions}. The last folder left out is {max(self.left_out)}"
        return spec_error(self._spec, _WHERE, f"{found}. Has the data arrived?")

    def _meets(self, values: Mapping[str, str | None], folder: str) -> bool:
        """Whether none of these values fails."""
        by_loose_name = {loose_name(key): value for key, value in values.items()}
        for name, accepts in self._tests.items():
            if loose_name(name) not in by_loose_name:
                continue
            value = by_loose_name[loose_name(name)]
            try:
                if value is None or not accepts(value):
                    self.left_out.append(folder)
                    return False
            except OptionError as error:
                found = f"{folder}: {show(value)} is not {error}, so `input.partitions` can't tell whether to read it"
                raise BadData(f"{found}. Rename the folder, or add a `pattern` that it doesn't match.") from None
        return True
