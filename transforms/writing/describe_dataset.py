"""Merges the batches' profiles, and adds the statistics, their warnings and the report, if the gate lets it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

import apache_beam as beam

from featmill.errors import GateError
from featmill.manifest.contents import Manifest
from featmill.publishing.failed_build import keep_failure
from featmill.staging.additions import Addition
from featmill.staging.blocks import Block, Group, Key, pack, unpack
from featmill.staging.job import Job
from featmill.staging.observer import ENCODED, HASHES, OWN, RAW
from featmill.staging.parts import NumberedPart
from featmill.staging.stager import read_value
from featmill.staging.worker_processes import heavy
from featmill.statistics import SUMMARY
from featmill.statistics.describe import (
    Description,
    Descriptions,
    describe_encoded,
    describe_own,
    describe_raw,
    vocabulary_lookups,
)
from featmill.statistics.findings import Finding, Twins, find_all, heeded_warnings, warnings_of
from featmill.statistics.gate import NOT_COMPARED, check_gate, failure_message
from featmill.statistics.observe import TRAIN
from featmill.statistics.oov import Lookups
from featmill.statistics.overlap import Overlap, find_overlaps, merge_overlaps
from featmill.statistics.profile import Observation
from featmill.statistics.reused_fits import ReusedFits
from featmill.storage.files import FILES
from featmill.transforms.exchange.exchange import Exchange
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.stage import Stage
from featmill.transforms.fitting.fit_parts import earlier_build
from featmill.transforms.writing.publish import make_manifest

_OF_A_FAILURE = ("gate", "params", "rows", "inputs", "joins", "rejects", "warnings")


@dataclass(frozen=True)
class _Described:
    """A staged list of descriptions, of the features' raw, own or encoded values."""

    side: str
    path: str


class DescribeDataset(Stage):
    """Takes every other stage's additions, which the report shows, and gives them back with its own."""

    def __init__(
        self, job: Job, observed: beam.PCollection[tuple[Key, Block]], parts: beam.PCollection[NumberedPart]
    ) -> None:
        super().__init__(job)
        self.observed = observed
        self.parts = parts

    def expand(self, additions: beam.PCollection[Addition]) -> beam.PCollection[Addition]:
        if not self.job.tuning.statistics:
            return additions
        merged = (
            self.observed
            | "By lane" >> Exchange(self.job)
            | "By group" >> Exchange(self.job, _merge_lane)
            | "Describe" >> beam.FlatMap(_describe, self.job)
        )
        side_inputs = beam.pvalue.AsList(merged), beam.pvalue.AsIter(self.parts)
        return additions | Gather() | "Write" >> beam.FlatMap(_write, self.job, *side_inputs)


@heavy
def _merge_lane(group: Group, job: Job) -> Iterator[tuple[Key, Block]]:
    """The first of two levels, so that no one worker reads a block of every part."""
    (side, index, _), blocks = group
    if side == HASHES:
        overlaps = find_overlaps(map(unpack, blocks), job.plan.splits.names.index(TRAIN))
        yield from pack(job, [((HASHES, 0, 0), list(overlaps))])
        return
    rest, few = iter(blocks), job.tuning.direct_fanout // 8
    firsts = list(islice(rest, few + 1))
    if len(firsts) <= few:  # Merging them here would cost more than it saves.
        yield from (((side, index, 0), block) for block in firsts)
        return
    yield from pack(job, [((side, index, 0), Observation.merge(map(unpack, chain(firsts, rest))))])


@heavy
def _describe(group: Group, job: Job) -> Iterator[Any]:
    (side, _, _), blocks = group
    if side == HASHES:
        yield from merge_overlaps(chain.from_iterable(map(unpack, blocks)))
        return
    describe = {RAW: describe_raw, OWN: describe_own, ENCODED: describe_encoded}[side]
    descriptions = describe(job.plan, Observation.merge(map(unpack, blocks)))
    yield _Described(side, job.stager.write_value("statistics", descriptions))


def _write(additions: list[Addition], job: Job, merged: list[Any], parts: Iterable[NumberedPart]) -> Iterator[Addition]:
    from featmill.statistics.storage import statistics_files

    plan, gate = job.plan, job.plan.spec.gate
    if gate and gate.against == "":
        additions = [*additions, Addition(warnings=(NOT_COMPARED,), topic="gate")]
    files = {name: file for addition in additions for name, file in addition.files.items()}
    manifest = make_manifest(job, additions, files)
    rows, records = ({name: split[unit] for name, split in manifest["splits"].items()} for unit in ("rows", "records"))
    names = [feature.name for feature in plan.features]
    described = Descriptions(
        _descriptions(merged, RAW, names),
        _descriptions(merged, OWN, names),
        _descriptions(merged, ENCODED, manifest["features"]),
    )
    twins = _twins(job, [result for result in merged if isinstance(result, Overlap)], parts)
    earlier = earlier_build(job)
    reused = ReusedFits.of(plan, earlier.manifest if earlier else None)
    findings = find_all(plan, described, twins, rows, reused)

    contents = statistics_files(plan, described, findings, rows, records)
    sections: dict[str, Any] = {
        "also_in_train": {found.split: _without_split(found) for found in twins},
        "vocabularies": _oov_facts(manifest, described, reused),
    }
    every_finding = [*findings, *_findings_in(additions)]
    sections["findings"] = [
        asdict(one) | {"ignored": plan.spec.warnings.ignores(one.topic, one.feature)} for one in every_finding
    ]
    verdicts = check_gate(plan, manifest, described.raw, json.loads(contents[SUMMARY]), every_finding) if gate else []
    if gate:
        sections["gate"] = [{key: value for key, value in asdict(one).items() if key != "found"} for one in verdicts]
    failure = failure_message(verdicts)
    shown = make_manifest(job, [*additions, Addition(manifest=sections)], files)
    shown["warnings"] = heeded_warnings(shown)
    if plan.spec.output.report:
        from featmill.report.page import REPORT, render

        heeded = [one for one in findings if not plan.spec.warnings.ignores(one.topic, one.feature)]
        contents[REPORT] = render(
            plan, shown, described.raw, described.encoded, heeded, lambda name: FILES.open(files[name].path), failure
        )
    if failure:
        kept = {name: partial(bytes, content) for name, content in contents.items()}
        kept |= {name: partial(FILES.read, files[name].path) for name in sorted(files) if name.startswith("rejects/")}
        raise GateError(keep_failure(job, failure, {key: shown[key] for key in _OF_A_FAILURE if key in shown}, kept))
    yield from additions
    staged = {name: job.stager.write_for_dataset([content]) for name, content in contents.items()}
    yield Addition(staged, sections, tuple(warnings_of(findings)))


def _findings_in(additions: list[Addition]) -> list[Finding]:
    """Returns the other stages' warnings, in an order that doesn't depend on that in which they arrived."""
    found = (Finding(one.topic, one.feature, message) for one in additions for message in one.warnings)
    return sorted(found, key=lambda finding: finding.message)


def _oov_facts(manifest: Manifest, described: Descriptions, reused: ReusedFits) -> dict[str, Any]:
    """What the manifest says of each vocabulary's look-ups in this build's rows."""
    lookups, facts = vocabulary_lookups(described.raw.values()), dict[str, Any]()
    for name in manifest["vocabularies"]:
        of_splits = lookups.get(name, {})
        facts[name] = {"oov": {split: found.facts() for split, found in of_splits.items()}}
        if name in reused.oov_rates:
            counted = of_splits.get(TRAIN) or sum(of_splits.values(), Lookups())
            known = counted.tokens - counted.unseen
            facts[name] |= {"token_count": known, "oov_count": counted.unseen, "missing_count": counted.missing}
    return facts


def _without_split(twins: Twins) -> dict[str, Any]:
    return {key: value for key, value in asdict(twins).items() if key != "split"}


def _descriptions(merged: list[Any], side: str, order: Iterable[str]) -> dict[str, Description]:
    staged = (result.path for result in merged if isinstance(result, _Described) and result.side == side)
    found = {description.name: description for path in staged for description in read_value(path)}
    return {name: found[name] for name in order if name in found}


def _twins(job: Job, overlaps: list[Overlap], parts: Iterable[NumberedPart]) -> list[Twins]:
    wanted = {number for found in overlaps for number in (found.first, found.twin)}
    places: dict[int, str] = {}
    for part in parts if wanted else ():
        if inside := [number for number in wanted if 0 <= number - part.first_number < part.rows]:
            rows = part.load(job, needed=())
            places |= {number: rows.place(number - part.first_number) for number in inside}
    return [
        Twins(job.plan.splits.names[found.split], found.rows, places[found.first], places[found.twin])
        for found in overlaps
    ]
