"""What the first rows of a joined table tell: which columns it has, their kinds, and whether it fits in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from featmill.errors import BadData
from featmill.readers.base import RawBatch, loose_name, missing_column
from featmill.readers.inference import common_type, has_values, infer_kind, infer_usual_type
from featmill.readers.input_reader import InputReader
from featmill.readers.listing.units import list_table
from featmill.spec.inputs import Join
from featmill.storage.base import Files
from featmill.values.kinds import Kind

# Up to this size a table is held in memory, and may be embedded. Of a larger one, this much decides the types.
SMALL_BYTES = 64 << 20
# What a row takes in an index beside its cells. It makes `SMALL_BYTES` some two million rows at most.
_LEAST_ROW_BYTES = 32
# Each worker parses all the text of a small table, so that counts too, at this fraction of its size.
_TEXT_TO_CELLS = 8


@dataclass(frozen=True)
class TableSample:
    """The first batches that have rows, with nothing but their cells; and their size."""

    batches: list[RawBatch]
    size: int

    @classmethod
    def of(cls, batches: Iterable[RawBatch], counts_text: bool = True) -> Self:
        """Takes just over `SMALL_BYTES`. Raises `DataError` for a table with no rows."""
        kept, size, path = [], 0, ""
        for batch in batches:
            path = path or batch.tallies[0].file.path
            text = batch.places["raw"].nbytes // _TEXT_TO_CELLS if counts_text else 0
            size += max(batch.cells.nbytes, _LEAST_ROW_BYTES * len(batch), text)
            kept += [replace(batch, places=batch.places.select(["record"]))] if len(batch) else []
            if size > SMALL_BYTES:
                break
        if not kept:
            raise BadData(f"{path} has no rows to join. Check `input.join`.")
        return cls(kept, size)

    @property
    def is_whole(self) -> bool:
        return self.size <= SMALL_BYTES

    def kind(self, name: str, by_most: bool) -> Kind:
        """Returns the kind that reads all the column's cells, or with `by_most` most of them."""
        kinds = []
        for batch in filter(lambda batch: has_values(batch, name), self.batches):
            cells, conventions = batch.cells[name], batch.conventions.of(name)
            kind = infer_kind(cells, conventions) or Kind("string")
            kinds.append(Kind(infer_usual_type(cells, conventions)) if by_most and not kind.shape else kind)
        sizes = map(set, zip(*(kind.shape for kind in kinds), strict=False))
        return Kind(
            common_type(kind.type for kind in kinds), tuple(one.pop() if len(one) == 1 else None for one in sizes)
        )

    def match_bytes(self, keys: Sequence[str], many: bool) -> int:
        """Returns about the size of one key's match, given the table's names for the key's columns."""
        first = self.batches[0].cells
        if many and not any(pa.types.is_nested(first[name].type) for name in keys):
            return first.nbytes // len(first.group_by(list(dict.fromkeys(keys)), use_threads=False).aggregate([]))
        return first.nbytes // len(first)


def given_by(files: Files, join: Join, round_name: str, names: Iterable[str]) -> list[str]:
    """Returns those of the spec's names that the table gives. Raises `MissingColumnError` for one that it should."""
    file = max(list_table(join.files, join, files, round_name), key=lambda file: file.size)

    def columns_with(own_names: Iterable[str]) -> set[str]:
        layout = InputReader(files, join, dict.fromkeys(own_names, ())).whole(file).layout
        for name in layout.unseen:
            raise missing_column(name, layout.columns, file.path, layout.unseen[1:])
        return set(map(loose_name, [*layout.columns, *layout.from_folders]))

    has, others = columns_with(join.keys.values()), [name for name in names if name not in join.keys]
    if join.prefix is None:
        return [name for name in others if loose_name(name) in has]
    given = [name for name in others if name.startswith(f"{join.prefix}.")]
    columns_with(map(join.own_name, given))
    return given
