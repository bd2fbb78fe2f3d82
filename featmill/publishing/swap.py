"""Puts staged files in the place of a data set, in steps that anyone can undo after a failure or a kill.

1. The journal appears. It lists every file that goes and every file that comes.
2. The earlier manifest moves into the folder `EARLIER`, and then its files do.
3. The new manifest moves to `_NEXT`. From here on, any file under a name that comes is a new one.
4. The new files move in, and last `_NEXT` becomes the manifest.
5. `EARLIER` goes, and then the journal.

Nothing is removed before step 4 is done, and until then `DatasetFiles` reads the earlier data set wherever it lies.
On a local disk each step is flushed before the next, so the same holds after a power cut.
Every change is preceded by a call of `go_ahead`, which raises once the folder's `swap_lock` is lost.
"""

import contextlib
import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import PurePosixPath
from typing import Self

from featmill.errors import DataError
from featmill.manifest.contents import EARLIER, MANIFEST, Manifest, parse_manifest
from featmill.storage.files import FILES
from featmill.storage.paths import is_url
from featmill.storage.store import STAGING_NAME, STAGING_PREFIX, GoAhead, MissingFile, explained

_JOURNAL = f"{STAGING_PREFIX}swap.json"
_NEXT = f"{STAGING_PREFIX}next.json"


def published(output: str) -> Manifest | None:
    """The manifest that a reader of the folder finds."""
    # The first place again, since a swap may have ended between the two looks.
    for name in (MANIFEST, f"{EARLIER}/{MANIFEST}", MANIFEST):
        with contextlib.suppress(MissingFile):
            return parse_manifest(FILES.read(f"{output}/{name}"), output)
    return None


def standing_build(output: str) -> str | None:
    """The id of the build whose data set the folder holds."""
    return (published(output) or {}).get("build_id")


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
        try:
            swap = cls(**json.loads(FILES.read(path)))
            names = [swap.manifest, *swap.going, *swap.coming, *(staged for staged, _ in swap.coming.values())]
            if STAGING_NAME.fullmatch(swap.staging) and not any({"", ".."} & set(name.split("/")) for name in names):
                return swap
        except MissingFile:
            return None
        except (ValueError, TypeError, AttributeError):
            pass
        raise DataError(f"{path} is damaged, so featmill can't tell which files are its own. Give another folder.")

    @property
    def staging(self) -> str:
        return f"{STAGING_PREFIX}{self.build}"

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    def begin(self, output: str, staged_journal: str, go_ahead: GoAhead) -> None:
        """Harms nothing yet, and fails if a staged file is not as it was written."""
        staged = dict(FILES.sizes(output, self.staging))
        for name, (path, size) in self.coming.items():
            if staged.get(path) != size:
                cause = "Another build at the same folder has removed it, or someone has"
                raise DataError(f"The staged {name} is gone or changed. {cause}. Nothing is published.")
        below = [self.manifest, *(path for path, _ in self.coming.values())]
        FILES.flush([staged_journal, *(f"{output}/{path}" for path in below)])
        if not is_url(output):  # The build may have made these folders.
            FILES.flush([str(folder) for folder in PurePosixPath(output).parents])
        _move(output, [(staged_journal.removeprefix(f"{output}/"), _JOURNAL)], go_ahead)

    def finish(self, output: str, go_ahead: GoAhead) -> None:
        """Returns once the new manifest is in place."""
        present = dict(FILES.sizes(output))
        for names in ([MANIFEST], self.going):
            _move(output, [(name, f"{EARLIER}/{name}") for name in names if name in present], go_ahead)
        _remove_empty_folders(output, self.going)
        _move(output, [(self.manifest, _NEXT)], go_ahead)
        _move(output, [(path, name) for name, (path, _) in self.coming.items()], go_ahead)
        arrived = dict(FILES.sizes(output))
        for name, (_, size) in self.coming.items():
            if arrived.get(name) != size:
                cause = "Does another file's name differ from it only in case?"
                raise DataError(f"{output}/{name} did not arrive as it was written. {cause} Nothing is published.")
        _move(output, [(_NEXT, MANIFEST)], go_ahead)

    def take_back(self, output: str, go_ahead: GoAhead) -> None:
        """Moves the new files back to their staged paths, where a retry finds them. There must be no manifest."""
        present = dict(FILES.sizes(output))
        if FILES.info(f"{output}/{_NEXT}"):
            _move(output, [(name, path) for name, (path, _) in self.coming.items() if name in present], go_ahead)
            _remove_empty_folders(output, self.coming)
            FILES.delete([f"{output}/{_NEXT}"], go_ahead)
            FILES.flush([output])
        elif not published(output):  # Someone has removed `EARLIER`, so what is left of its data set is of no use.
            FILES.delete([f"{output}/{name}" for name in self.going if name in present], go_ahead)
            _remove_empty_folders(output, self.going)


def settle(output: str, go_ahead: GoAhead) -> None:
    """Undoes a swap whose manifest is not in place, and removes what any swap has left. Call it under `swap_lock`."""
    swap = Swap.begun(output)
    aside = [name for name, _ in FILES.sizes(f"{output}/{EARLIER}")]
    if not FILES.info(f"{output}/{MANIFEST}"):
        if swap:
            swap.take_back(output, go_ahead)
        if MANIFEST in aside:
            _move(output, [(f"{EARLIER}/{name}", name) for name in aside if name != MANIFEST], go_ahead)
            _move(output, [(f"{EARLIER}/{MANIFEST}", MANIFEST)], go_ahead)
    if swap or aside:
        FILES.delete([f"{output}/{EARLIER}/{MANIFEST}"], go_ahead)
        FILES.delete_folder(f"{output}/{EARLIER}", go_ahead)
        for name in (_NEXT, _JOURNAL):
            FILES.delete([f"{output}/{name}"], go_ahead)


def _move(output: str, moves: list[tuple[str, str]], go_ahead: GoAhead) -> None:
    """Moves files between paths below the output, and flushes the folders that change."""
    if not moves:
        return
    with explained("write to", output):
        for folder in [] if is_url(output) else parents(target for _, target in moves):
            os.makedirs(f"{output}/{folder}", exist_ok=True)
    FILES.rename([(f"{output}/{source}", f"{output}/{target}") for source, target in moves], go_ahead)
    FILES.flush([output, *(f"{output}/{folder}" for folder in parents(name for move in moves for name in move))])


def _remove_empty_folders(output: str, names: Iterable[str]) -> None:
    for folder in [] if is_url(output) else sorted(parents(names), reverse=True):
        with contextlib.suppress(OSError):  # The user has put something there.
            os.rmdir(f"{output}/{folder}")
