"""Adds up what became of the rows, and gives each accepted row its number."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import apache_beam as beam

from featmill.errors import DataError, counted, show
from featmill.plan.absent_columns import check_after_reading
from featmill.plan.rejects import Reason, json_lines, merge_tallies, require_few_rejects
from featmill.readers.spelling.across_files import require_alike
from featmill.staging.additions import Addition
from featmill.staging.job import FILES, Job
from featmill.staging.parts import Outcome
from featmill.transforms.exchange.gather import Gather
from featmill.values.arrays import from_ipc


@dataclass(frozen=True)
class Totals:
    """What became of the `rows` read; those accepted in each given split; the bytes and number of their parts."""

    rows: dict[str, int]
    accepted: dict[str, int]
    size: int
    parts: int


class NumberRows(beam.PTransform):
    """Gives `parts` that know their rows' numbers, their `totals`, and the `additions`: the inputs and the rejects.

    One worker sees a description of every batch, some hundred bytes for each 32 MB of input, and no row.
    """

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def expand(self, outcomes: beam.PCollection[Outcome]) -> Any:
        results = (
            outcomes
            | Gather()
            | "Count" >> beam.FlatMap(_count, self.job).with_outputs("totals", "parts", "rejects", main="ledger")
        )
        rejects = (
            results.rejects
            | "Spread rejects" >> beam.Reshuffle()
            | "Write rejects" >> beam.Map(_write_rejects, self.job)
        )
        return {
            "parts": results.parts | "Spread parts" >> beam.Reshuffle(),
            "totals": results.totals,
            "additions": (results.ledger, rejects) | beam.Flatten(),
        }


def _count(unordered: list[Outcome], job: Job) -> Iterator[Any]:
    outcomes = list(_numbered(sorted(unordered, key=lambda outcome: outcome.part.order)))
    reasons = merge_tallies(reason for outcome in outcomes for reason in outcome.reasons)
    ledger = _ledger(outcomes, reasons)
    rows = {
        "read": sum(facts["rows"] for facts in ledger.manifest["inputs"]),
        "accepted": sum(outcome.part.rows for outcome in outcomes),
        "rejected": sum(reason.count for reason in reasons),
        "filtered": sum(outcome.filtered for outcome in outcomes),
    }
    if not rows["read"]:
        files = [file["path"] for file in ledger.manifest["inputs"]]
        which = f"{files[0]} has" if len(files) == 1 else f"The input's {counted(len(files), 'file')} have"
        raise DataError(f"{which} no rows. Check `input.files`, and `skip_rows` and `comment` if you set them.")
    require_alike(ledger.manifest["inputs"])
    absent = check_after_reading(job.plan, (tally for outcome in outcomes for tally in outcome.tallies), job.files)
    try:
        require_few_rejects(reasons, rows["read"], job.plan.spec.rejects.max_fraction)
    except DataError as error:
        raise DataError("\n".join([str(error), *absent])) from None
    yield replace(ledger, warnings=(*ledger.warnings, *absent))
    if job.plan.spec.input.join:
        joined = job.plan.reader(job.plan.splits.given[0], job.files).joined_files()
        yield Addition(manifest={"joined": joined}, warnings=tuple(_totals_warnings(joined, "joined file")))

    parts = [outcome.part for outcome in outcomes]
    accepted = {split: sum(part.rows for part in parts if part.given_split == split) for split in job.plan.splits.given}
    yield beam.pvalue.TaggedOutput("totals", Totals(rows, accepted, sum(part.size for part in parts), len(parts)))
    yield from (beam.pvalue.TaggedOutput("parts", part) for part in parts if part.rows)
    with_rejects = [(outcome.rejects, outcome.part.record_offset) for outcome in outcomes if outcome.rejects]
    yield from (beam.pvalue.TaggedOutput("rejects", (index, *one)) for index, one in enumerate(with_rejects))


def _numbered(outcomes: list[Outcome]) -> Iterator[Outcome]:
    read: Counter[int] = Counter()
    accepted: Counter[str] = Counter()
    unit, offset = None, 0
    for index, outcome in enumerate(outcomes):
        part = outcome.part
        if part.order[:2] != unit:  # Records are counted from the start of a unit's piece.
            unit, offset = part.order[:2], read[part.order[0]]
        numbered = replace(
            part,
            record_offset=offset,
            index=index,
            first_number=accepted.total(),
            first_in_given_split=accepted[part.given_split],
        )
        reasons = tuple(replace(reason, record=reason.record + offset) for reason in outcome.reasons)
        yield replace(outcome, part=numbered, reasons=reasons)
        accepted[part.given_split] += part.rows
        for tally in outcome.tallies:
            read[tally.file.index] += tally.rows


def _ledger(outcomes: list[Outcome], reasons: list[Reason]) -> Addition:
    inputs: dict[int, dict[str, Any]] = {}
    for tally in (tally for outcome in outcomes for tally in outcome.tallies):
        file = tally.file
        blank = {"path": file.path, "split": file.split, "bytes": file.size, "modified": file.modified}
        facts = inputs.setdefault(file.index, blank | {"rows": 0, "empty_rows": 0, "settings": tally.settings})
        facts["rows"] += tally.rows
        facts["empty_rows"] += tally.empty_rows
        if tally.footer:
            facts["footer"] = list(tally.footer)
    rejects = [{key: value for key, value in asdict(reason).items() if key != "cure"} for reason in reasons]
    sections = {"inputs": list(inputs.values()), "rejects": rejects}
    return Addition(manifest=sections, warnings=tuple(_input_warnings(list(inputs.values()))))


def _input_warnings(inputs: list[dict[str, Any]]) -> Iterator[str]:
    if empty := [facts["path"] for facts in inputs if not facts["rows"]]:
        yield f"No rows in {counted(len(empty), 'input file')}, such as {empty[0]}."
    if gappy := [facts for facts in inputs if facts["empty_rows"]]:
        lines = counted(sum(facts["empty_rows"] for facts in gappy), "line")
        yield f"Passed over {lines} of nothing but separators, first in {gappy[0]['path']}."
    yield from _totals_warnings(inputs, "input file")


def _totals_warnings(inputs: list[dict[str, Any]], noun: str) -> Iterator[str]:
    if with_totals := [facts for facts in inputs if "footer" in facts]:
        first = f"{show(with_totals[0]['footer'][0])} in {with_totals[0]['path']}"
        yield f"Passed over the totals at the end of {counted(len(with_totals), noun)}, such as {first}."


def row_counts(totals: Totals, sampled_out: Iterable[int]) -> Addition:
    """The manifest's `rows`. Those that `sample` drops were accepted at first, and end as filtered."""
    rows, dropped = totals.rows, sum(sampled_out)
    return Addition(
        manifest={"rows": rows | {"accepted": rows["accepted"] - dropped, "filtered": rows["filtered"] + dropped}}
    )


def _write_rejects(staged: Any, job: Job) -> Addition:
    index, path, record_offset = staged
    lines = json_lines(from_ipc(FILES.read(path)), record_offset)
    return Addition({f"rejects/rejects-{index:05}.jsonl": job.stage_for_dataset([lines])})
