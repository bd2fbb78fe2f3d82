"""Takes a spec's rows through its rounds with no Beam job, in batches and ranges so small that every key is cut."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import pyarrow as pa

from featmill import Spec
from featmill.columns.rows import Problems
from featmill.manifest.contents import merged
from featmill.plan.preflight import preflight
from featmill.plan.validation import validate
from featmill.readers.batch_cuts import cut_batch
from featmill.readers.listing.units import WorkUnit, list_table
from featmill.rounds.base import POSITION, Range
from featmill.rounds.passes import counts_of
from featmill.rounds.typed_batch import PART_BITS, TypedBatch
from featmill.storage.files import FILES
from tests.reading.tables import feature

SMALL, LARGE = 1 << 30, 0
_PART = (1 << PART_BITS) - 1


@dataclass
class Result:
    """Each accepted row's raw values by its given split, and the most entries that a range had."""

    plan: object
    by_split: dict = field(default_factory=lambda: defaultdict(list))
    reasons: dict = field(default_factory=dict)
    filtered: int = 0
    manifest: dict = field(default_factory=dict)
    warnings: list = field(default_factory=list)
    largest_range: int = 0

    @property
    def rows(self):
        return self.by_split["train"]


def run(files, features, join_bytes=SMALL, batch_rows=7, range_bytes=300, sections=None, **options):
    features = {name: feature(declared) for name, declared in features.items()}
    spec = Spec.load({"input": {"files": files, **options}, "features": features, **(sections or {})})
    plan, input_files = preflight(spec, FILES, join_bytes)
    plan = plan.of(Spec.load(plan.spec.to_dict()))  # As a worker has it.
    result, counts = Result(plan), Counter()

    def read(its_files):
        for file in its_files:
            for batch in plan.reader(file.split, FILES).batches(WorkUnit((file,)), 1 << 20):
                yield from (TypedBatch(part, FILES, file.split) for _, part in cut_batch(batch, 1.0, batch_rows))

    def applied(rounds, batch, answers=None):
        def typed(raw):
            return TypedBatch(raw, FILES, batch.given_split, 0, batch._part, batch._first_number)

        for raw, own in plan.rounds.apply(rounds, batch.raw, typed, answers):
            counts.update(own)
            yield typed(raw)

    batches = [one for batch in read(input_files) for one in applied(plan.rounds.first, batch)]
    for each in plan.rounds.passes:
        answers = defaultdict(dict)
        for one in each.exchanged:
            table = list(read(list_table(one.table.patterns, one.table.options, FILES, one.name))) if one.table else []
            numbered = list(_numbered([*batches, *table]))
            batches, table = numbered[: len(batches)], numbered[len(batches) :]
            asking = [batch for batch in batches if plan.rounds.runs_on(one, batch.given_split)]
            for part, rows in _exchange(one, asking, table, range_bytes, result, counts).items():
                answers[part][one.name] = pa.concat_tables(rows)
        rounds = [*each.exchanged, *each.local]
        batches = [one for part, batch in enumerate(batches) for one in applied(rounds, batch, answers[part])]
    for batch in batches:
        validated = validate(plan, batch.given_split, batch.raw, FILES)
        rows, features = validated.accepted, plan.features_of(batch.given_split)
        columns = [one.source.evaluate(rows, Problems(len(rows))).to_pylist() for one in features]
        result.by_split[batch.given_split] += zip(*columns, strict=True)
        result.reasons |= {reject["record"]: reject["reason"] for reject in validated.rejects.to_pylist()}
        result.filtered += validated.filtered
    reports = list(plan.rounds.reports(counts))
    result.manifest = merged(report.manifest for report in reports)
    result.warnings = [warning for report in reports for warning in report.warnings]
    return result


def _numbered(batches):
    first = 0
    for part, batch in enumerate(batches):
        yield TypedBatch(batch.raw, FILES, batch.given_split, 0, part, first)
        first += len(batch)


def _exchange(one, batches, table, range_bytes, result, counts):
    """Returns the answers for each batch, by its index. Entries and answers arrive in the reverse of their order."""
    by_part = {batch._part: batch for batch in (*batches, *table)}
    sides = [list(map(one.send, batches)), list(map(one.send_table, table))]
    borders = one.borders([one.sample(sent, range_bytes) for side in sides for sent in side], range_bytes)
    ranges, answers = defaultdict(lambda: [[side[0][:0]] if side else [] for side in sides]), defaultdict(list)
    for at, side in enumerate(sides):
        for index, entries in (piece for sent in side for piece in one.cut(sent, borders)):
            ranges[index][at].insert(0, entries)

    def place(position):
        batch = by_part[position & _PART]
        return batch.rows.place((position >> PART_BITS) - batch._first_number)

    for index, received in ranges.items():
        result.largest_range = max(result.largest_range, sum(len(table) for side in received for table in side))
        entries = Range(index, borders, *(pa.concat_tables(side) if side else None for side in received), place)
        for rows, own in one.answer(entries):
            counts.update(counts_of(one.name, own))
            parts = rows[POSITION].to_numpy() & _PART
            for part in set(parts.tolist()):
                answers[part].insert(0, rows.filter(parts == part))
    return answers
