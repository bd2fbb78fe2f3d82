"""What the round of a small table and that of a large one share."""

from collections.abc import Iterator, Mapping

from featmill.columns.rows import Column, Problems
from featmill.columns.sources import InputColumn
from featmill.errors import counted, listing
from featmill.joins.asking import Asked
from featmill.joins.table import JoinedTable
from featmill.readers.base import RawBatch, Wanted
from featmill.readers.input_reader import InputReader
from featmill.readers.listing.units import WorkUnit, list_table
from featmill.rounds.base import Report, Round, Table
from featmill.rounds.typed_batch import TypedBatch
from featmill.spec.inputs import Join
from featmill.storage.base import Files
from featmill.values.convert import Conventions

_BATCH_BYTES = 32 << 20


class JoinRound(Round):
    """Both kinds make an `Index` of the same entries and add its matches in the same way, so their records are alike.

    `label` is its name in the manifest and in messages.
    """

    def __init__(self, joined: JoinedTable, index: int, label: str) -> None:
        self.joined, self.label = joined, label
        self.name, self.where, self.gives = round_name(index), ("input", "join", index), list(joined.wanted)
        self.files = Table(joined.join.files, joined.join, joined.to_read, self.where)

    def columns(self) -> list[Column]:
        return [column for part in self.joined.key for column in part.columns()]

    def check(self, batch: TypedBatch, problems: Problems) -> None:
        key = self.joined.key
        for part in key:
            if not isinstance(part.source, InputColumn):
                batch.evaluate(part.source, part.name, problems)
        if len(key) > 1 or key[0].is_only_key or key[0].whole_seconds:
            for reason, mask in Asked.of(batch, key).bad.items():
                problems.add(mask, None, reason)

    def report(self, counts: Mapping[str, int]) -> Report:
        keys, matched, names = counts["keys"], counts["matched"], [part.name for part in self.joined.key]
        facts = {"key": names, "keys": keys, "matched": matched, "match_rate": matched / keys if keys else 0.0}
        found = f"The join {self.label} matches none of {counted(keys, 'key')} in {listing(names)}"
        advice = "Check its `key`, and that both sides spell it alike."
        return Report({"joins": {self.label: facts}}, () if matched else (f"{found}. {advice}",), "join")

    def _read(self, files: Files, batch_bytes: int = _BATCH_BYTES) -> Iterator[RawBatch]:
        return read_table(files, self.joined.join, self.name, self.joined.to_read, batch_bytes)

    def _spelling(self, first_rows: RawBatch) -> dict[str, Conventions]:
        """Returns how the table spells each column, which is how the serving function will be given it."""
        return {name: first_rows.conventions.of(column.own) for name, column in self.joined.columns.items()}


def round_name(index: int) -> str:
    return f"input.join[{index}]"


def read_table(
    files: Files, join: Join, name: str, wanted: Wanted, batch_bytes: int = _BATCH_BYTES
) -> Iterator[RawBatch]:
    """Yields all the table's rows in order."""
    unit = WorkUnit(tuple(list_table(join.files, join, files, name)))
    return InputReader(files, join, wanted).batches(unit, batch_bytes)
