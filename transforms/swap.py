"""Puts staged files in the place of a data set, in steps that anyone can take up again after a kill.

1. The journal appears. It lists every file that goes and every file that comes.
2. The old manifest goes, and then the old files.
3. The new manifest moves to `_NEXT`. From here on, any file under a listed name is a new one.
4. The new files move in, and last `_NEXT` becomes the manifest.
5. The journal goes.

So a manifest always describes a whole data set, and where there is none the journal says whose each file is.
"""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import PurePosixPath
from typing import Any, Self

from featmill.dataset.manifest import MANIFEST, Manifest, parse_manifest
from featmill.errors import DataError
from featmill.spec.options import is_url
from featmill.transforms.files import FILES, STAGING_NAME, STAGING_PREFIX, explained

_JOURNAL = f"{STAGING_PREFIX}swap.json"
_NEXT = f"{STAGING_PREFIX}next.json"
# On an object store a move is a copy, which takes seconds for a shard.
_MOVES_AT_ONCE, _MOVES_IN_BATCH = 32, 4


def published(output: str) -> Manifest | None:
    path = f"{output}/{MANIFEST}"
    return parse_manifest(FILES.read(path), output) if FILES.info(path) else None


def standing_build(output: str) -> str | None:
    """The id of the build whose data set the folder holds, or will hold once a swap has been taken up again."""
    if manifest := published(output):
        return manifest.get("build_id")
    swap = Swap.begun(output)
    return swap.build if swap and swap.going else None


def parents(names: Iterable[str]) -> set[str]:
    return {str(parent) for name in names for parent in PurePosixPath(name).parents} - {"."}


@dataclass(frozen=True)
class Swap:
    """The journal. Its paths are below the output folder. Call its methods under the folder's `swap_lock`.

    Attributes:
        manifest: where the new manifest is staged.
        going: the files of the earlier data set.
        coming: each new file's staged path and size.
    """

    build: str
    manifest: str
    going: list[str]
    coming: dict[str, tuple[str, int]]

    @classmethod
    def begun(cls, output: str) -> Self | None:
        path = f"{output}/{_JOURNAL}"
        if not FILES.info(path):
            return None
        try:
            swap = cls(**json.loads(FILES.read(path)))
            names = [swap.manifest, *swap.going, *swap.coming, *(staged for staged, _ in swap.coming.values())]
            if STAGING_NAME.fullmatch(swap.staging) and not any({"", ".."} & set(name.split("/")) for name in names):
                return swap
        except (ValueError, TypeError, AttributeError):
            pass
        raise DataError(f"{path} is damaged, so featmill can't tell which files are its own. Give another folder.")

    @property
    def staging(self) -> str:
        return f"{STAGING_PREFIX}{self.build}"

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    def begin(self, output: str, staged_journal: str) -> None:
        """Harms nothing yet, and fails if a staged file is not as it was written."""
        if lost := self._lost(output, moving=False):
            cause = "Another build at the same folder has removed it, or someone has"
            raise DataError(f"The staged {lost[0]} is gone or changed. {cause}. Nothing is published.")
        FILES.rename([(staged_journal, f"{output}/{_JOURNAL}")])

    def can_finish(self, output: str) -> bool:
        return not self._lost(output, moving=FILES.info(f"{output}/{_NEXT}") is not None)

    def finish(self, output: str, require_lock: Callable[[], None]) -> None:
        staged = dict(FILES.sizes(output, self.staging))
        require_lock()
        if not FILES.info(f"{output}/{_NEXT}"):
            FILES.delete([f"{output}/{MANIFEST}"])
            self._remove(output, self.going, require_lock)
            FILES.rename([(f"{output}/{self.manifest}", f"{output}/{_NEXT}")])
        if not is_url(output):
            with explained("write to", output):
                for folder in parents(self.coming):
                    os.makedirs(f"{output}/{folder}", exist_ok=True)
        moves = [(f"{output}/{path}", f"{output}/{name}") for name, (path, _) in self.coming.items() if path in staged]
        _in_batches(output, FILES.rename, moves, require_lock)
        FILES.rename([(f"{output}/{_NEXT}", f"{output}/{MANIFEST}")])
        self.close(output)

    def discard(self, output: str, require_lock: Callable[[], None]) -> None:
        """Removes what there is of either data set. There must be no manifest."""
        self._remove(output, [*self.going, *self.coming], require_lock)
        self.close(output)

    def close(self, output: str) -> None:
        FILES.delete([f"{output}/{_NEXT}"])
        FILES.delete([f"{output}/{_JOURNAL}"])

    def _lost(self, output: str, moving: bool) -> list[str]:
        staged = dict(FILES.sizes(output, self.staging))
        arrived = dict(FILES.sizes(output)) if moving else {}
        lost = [name for name, (path, size) in self.coming.items() if staged.get(path, arrived.get(name)) != size]
        return lost if moving or self.manifest in staged else [*lost, MANIFEST]

    def _remove(self, output: str, names: list[str], require_lock: Callable[[], None]) -> None:
        paths = [f"{output}/{name}" for name in sorted(dict(FILES.sizes(output)).keys() & names)]
        if not is_url(output) and os.path.isdir(staging := f"{output}/{self.staging}"):
            # Freeing a large file's blocks takes time, which can wait until the manifest is back.
            FILES.rename([(path, f"{staging}/gone-{index}") for index, path in enumerate(paths)])
        else:
            _in_batches(output, FILES.delete, paths, require_lock)
        for folder in [] if is_url(output) else sorted(parents(names), reverse=True):
            with contextlib.suppress(OSError):  # The user has put something there.
                os.rmdir(f"{output}/{folder}")


def _in_batches(
    output: str, act: Callable[[Any], None], items: Sequence[Any], require_lock: Callable[[], None]
) -> None:
    def batch(start: int) -> None:
        require_lock()
        act(items[start : start + _MOVES_IN_BATCH])

    if is_url(output):
        with ThreadPoolExecutor(_MOVES_AT_ONCE) as threads:
            list(threads.map(batch, range(0, len(items), _MOVES_IN_BATCH)))
    else:
        act(items)
    require_lock()
