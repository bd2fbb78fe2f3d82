"""Leaves photos where they are until their shard is written.

A file that is stored as it came would be staged twice: among the rows, and again in a run. So where the files and the
workers are on one machine, both hold only its path. For 400 MB of JPEGs that halves the bytes written, from 1.5 GB
to 0.7 GB, and saves an eighth of the CPU time.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.columns.rows import PATH, Rows
from featmill.columns.sources import InputColumn
from featmill.plan.plan import Plan
from featmill.readers.base import RawBatch
from featmill.readers.formats.whole_files import CONTENT, SETTINGS
from featmill.shards.wire import joined
from featmill.staging.job import Job
from featmill.storage.base import FileInfo
from featmill.storage.changes import unchanged
from featmill.storage.paths import is_url
from featmill.storage.store import explained
from featmill.values.arrays import bytes_and_offsets, cut_bytes, flags, numbers, offsets_of, plain, whole

# The file that a row has left out. Its size is 0 where there is none.
_FILE = pa.struct([("path", pa.string()), ("size", pa.int64()), ("modified", pa.float64())])
_KEPT, _TAIL, _REST_OF_TAIL = "kept file", "tail", "rest of tail"
# Smaller files are quicker to stage than to open again.
_LEAST_BYTES = 16 << 10


@dataclass(frozen=True)
class KeptFiles:
    """
    Attributes:
        key: the staged column that holds the files.
        feature: one that is written as just that column, if there is any.
    """

    key: str
    feature: str | None

    @staticmethod
    def of(job: Job) -> "KeptFiles | None":
        return job.cache.get("kept files", lambda: _planned(job.plan)) if job.tuning.by_reference else None

    def left_out(self, rows: Rows, batch: RawBatch) -> Rows:
        """Returns the accepted rows of a batch, less the values that can be read again."""
        are_local_files = all(tally.settings == SETTINGS and not is_url(tally.file.path) for tally in batch.tallies)
        if self.key not in rows.arrays or not (batch.tallies and are_local_files):
            return rows
        values, given, paths = rows.arrays[self.key], batch.cells[CONTENT], plain(rows.arrays[PATH])
        if len(rows) < len(batch):
            given = given.take(pc.index_in(paths, plain(whole(batch.places[PATH]))))
        sizes = numbers(pc.binary_length(values)).astype(np.int64)
        sizes *= flags(whole(pc.equal(values, given))) & (sizes >= _LEAST_BYTES)
        modified = {tally.file.path: tally.file.modified for tally in batch.tallies}
        times = pa.array(map(modified.get, paths.to_pylist()), pa.float64())
        files = pa.StructArray.from_arrays([paths, pa.array(sizes), times], fields=_FILE)
        return replace(rows, arrays=rows.arrays | {self.key: pc.if_else(sizes > 0, b"", values), _KEPT: files})

    def read_back(self, rows: Rows, needed: Collection[str] | None) -> None:
        """Puts the values back, or takes their column away if it is not among those `needed`."""
        if _KEPT not in rows.arrays:
            return
        values, files = rows.arrays.pop(self.key), rows.arrays[_KEPT]
        if needed is None or self.key in needed:
            contents, is_kept = _contents(files).cast(values.type), _sizes(files) > 0
            rows.arrays[self.key] = contents if is_kept.all() else pc.if_else(is_kept, contents, values)


def without_files(run: pa.Table, rows: Rows, order: np.ndarray, bytes_after: np.ndarray) -> pa.Table:
    """Returns the run with each file's bytes replaced by its path.

    `run` holds the records of `rows` in that order. In each row's tail, `bytes_after` follow those of its file.
    """
    files = rows.arrays[_KEPT].take(order) if _KEPT in rows.arrays else pa.repeat(pa.scalar({}, _FILE), len(order))
    data, offsets = bytes_and_offsets(whole(run[_TAIL]))
    ends = offsets[1:] - bytes_after[order]
    thirds = cut_bytes(data, np.append(np.stack([offsets[:-1], ends - _sizes(files), ends], axis=1), len(data)))
    before, after = (thirds.take(np.arange(first, len(thirds), 3)) for first in (0, 2))
    cut = {_TAIL: before, _KEPT: files, _REST_OF_TAIL: after}
    return pa.table({name: run[name] for name in run.column_names} | cut)


def with_files(records: pa.Table) -> pa.Table:
    """Returns the records with their files read in: the inverse of `without_files`."""
    if _KEPT not in records.column_names:
        return records
    tail = joined(whole(records[_TAIL]), _contents(whole(records[_KEPT])), whole(records[_REST_OF_TAIL]))
    return records.drop_columns([_TAIL, _KEPT, _REST_OF_TAIL]).append_column(_TAIL, tail)


def _planned(plan: Plan) -> KeptFiles | None:
    keys = {
        feature: source.columns()[0].key
        for feature in plan.features
        if isinstance(source := feature.source, InputColumn) and (source.name, source.folder) == (CONTENT, None)
        if source.kind.type in ("image", "bytes") and not source.kind.shape
    }
    if not keys:
        return None
    key = next(iter(keys.values()))
    as_read = (feature.name for feature, its_key in keys.items() if its_key == key and not feature.steps)
    return KeptFiles(key, None if plan.expanding or plan.spec.preprocessing_fn else next(as_read, None))


def _sizes(files: pa.Array) -> np.ndarray:
    return numbers(files.field("size"))


def _contents(files: pa.Array) -> pa.Array:
    offsets = offsets_of(_sizes(files))
    data = np.empty(offsets[-1], np.uint8)
    listed = {row: FileInfo(name="", **file) for row, file in enumerate(files.to_pylist()) if file["size"]}
    with unchanged(listed.values()):
        for row, info in listed.items():
            with explained("read", info.path), open(info.path, "rb") as file:
                file.readinto(data[offsets[row] : offsets[row + 1]].data)
    return cut_bytes(data, offsets)
