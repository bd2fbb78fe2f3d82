"""Puts rows that came in no order into one that follows from their values alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import apache_beam as beam
import numpy as np
import pyarrow as pa

from featmill.columns.rows import PATH, RECORD
from featmill.plan import content_order
from featmill.plan.rejects import tally
from featmill.readers.base import FileTally, InputFile
from featmill.readers.given_rows import SOURCE, SPLIT, conventions_of, source_column
from featmill.staging.blocks import Group, unpack
from featmill.staging.job import Job
from featmill.staging.parts import Outcome, StagedPart
from featmill.staging.stager import StagedTable
from featmill.transforms.exchange.exchange_rows import ExchangeRows, SortedTables
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.stage import Stage

# The given rows count as one file.
FILE = InputFile(SOURCE, SOURCE, 0, 0.0, SPLIT, 0)
# In the order that their rows are numbered in.
_FATES = ACCEPTED, REJECTED, FILTERED = "accepted", "rejected", "filtered"


@dataclass(frozen=True)
class HashedTable:
    """Staged rows in content order, all accepted or all rejected."""

    fate: str
    table: StagedTable

    @classmethod
    def of(cls, job: Job, fate: str, tables: list[pa.Table]) -> "HashedTable":
        """Stages tables that `content_order.hashed` has made."""
        return cls(fate, job.stager.write_table("given", content_order.merged(tables)))


class OrderTables(Stage):
    """Gives what `ValidateUnits` gives for files. The rejects are numbered after the accepted rows."""

    def expand(self, tables: beam.PCollection[HashedTable]) -> beam.PCollection[Outcome]:
        return (
            tables
            | Gather()
            | "By fate" >> beam.FlatMap(_by_fate, self.job)
            | ExchangeRows(self.job)
            | "Order" >> beam.FlatMap(_order, self.job)
        )


def empty_outcome(job: Job, fate: str, bucket: int, first: int, rows: int) -> Outcome:
    """Returns an outcome that counts `rows` as read, and has none staged. Each bucket is like a piece of one file."""
    order = (FILE.index, _FATES.index(fate) << 32 | bucket, first)
    part = StagedPart(order, SPLIT, "", 0, 0, conventions_of(job.plan.spec.input))
    return Outcome(part, (FileTally(FILE, {}, rows, 0),), 0, (), None)


def _by_fate(hashed: list[HashedTable], job: Job) -> Iterator[SortedTables]:
    for fate in (ACCEPTED, REJECTED):
        tables = [staged.table for staged in hashed if staged.fate == fate]
        buckets = math.ceil(sum(table.size for table in tables) / job.tuning.unit_bytes)
        yield SortedTables(fate, tables, content_order.HashRanges(buckets))


def _order(group: Group, job: Job) -> Iterator[Outcome]:
    (fate, bucket, _), blocks = group
    ordered, first = content_order.merged(list(map(unpack, blocks))), 1
    for count, columns in content_order.with_copies(ordered, 2 * job.tuning.unit_bytes):
        outcome, records = empty_outcome(job, fate, bucket, first, count), pa.array(np.arange(count) + first)
        first += count
        if fate == REJECTED:
            rejects = pa.table(columns | {"record": records})
            yield replace(
                outcome, reasons=tuple(tally(rejects)), rejects=job.stager.write_table("rejects", rejects).path
            )
            continue
        columns = {name: _encoded_if_text(values) for name, values in columns.items()}
        staged = job.stager.write_table("rows", pa.table({PATH: source_column(count), RECORD: records} | columns))
        yield replace(outcome, part=replace(outcome.part, path=staged.path, rows=count, size=staged.size))


def _encoded_if_text(values: pa.Array) -> pa.Array:
    return values.dictionary_encode() if values.type == pa.string() else values
