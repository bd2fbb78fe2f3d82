"""Merges the batches' profiles, and adds the statistics, their warnings and the report to the data set."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import chain, islice
from typing import Any

import apache_beam as beam

from featmill.manifest.contents import Manifest
from featmill.staging.additions import Addition
from featmill.staging.job import Job
from featmill.staging.observer import ENCODED, HASHES, OWN, RAW, Block, BlockKey, Staged, pickled, read_block
from featmill.staging.parts import NumberedPart
from featmill.staging.worker_processes import heavy
from featmill.statistics.describe import (
    Description,
    Descriptions,
    describe_encoded,
    describe_own,
    describe_raw,
    vocabulary_lookups,
)
from featmill.statistics.findings import Twins, find_all, warnings_of
from featmill.statistics.observe import TRAIN
from featmill.statistics.oov import Lookups
from featmill.statistics.overlap import Overlap, find_overlaps, merge_overlaps
from featmill.statistics.profile import Observation
from featmill.statistics.reused_fits import ReusedFits
from featmill.storage.beam_files import FILES
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.shuffle import Key
from featmill.transforms.exchange.stage import Stage
from featmill.transforms.fitting.fit_parts import earlier_build
from featmill.transforms.writing.publish import make_manifest


@dataclass(frozen=True)
class _Described:
    """A staged list of descriptions, of the features' raw, own or encoded values."""

    side: str
    path: str


class DescribeDataset(Stage):
    """Takes every other stage's additions, which the report shows, and gives them back with its own."""

    def __init__(self, job: Job, observed: beam.PCollection[Any], parts: beam.PCollection[NumberedPart]) -> None:
        super().__init__(job)
        self.observed = observed
        self.parts = parts

    def expand(self, additions: beam.PCollection[Addition]) -> beam.PCollection[Addition]:
        if not self.job.tuning.statistics:
            return additions
        # A tagged output has no type of its own, and a runner needs the key's to encode it.
        merged = (
            self.observed
            | "Typed" >> beam.Map(_same).with_output_types(tuple[BlockKey, Any])
            | "By run" >> beam.GroupByKey()
            | "Merge runs" >> beam.FlatMap(_merge_run, self.job)
            | "By group" >> beam.GroupByKey()
            | "Describe" >> beam.FlatMap(_describe, self.job)
        )
        side_inputs = beam.pvalue.AsList(merged), beam.pvalue.AsIter(self.parts)
        return additions | Gather() | "Write" >> beam.FlatMap(_write, self.job, *side_inputs)


def _same(element: Any) -> Any:
    return element


def _merged(blocks: Iterable[Block]) -> Observation:
    return Observation.merge(pickle.loads(read_block(block)) for block in blocks)


@heavy
def _merge_run(group: tuple[BlockKey, Iterable[Block]], job: Job) -> Iterator[tuple[Key, Any]]:
    """The first of two levels, so that no one worker reads a block of every part."""
    (side, index, _), blocks = group
    if side == HASHES:
        overlaps = find_overlaps(map(read_block, blocks), job.plan.splits.names.index(TRAIN))
        yield from (((HASHES, 0), overlap) for overlap in overlaps)
        return
    rest = iter(blocks)
    firsts = list(islice(rest, job.tuning.direct_fanout // 8 + 1))
    if len(firsts) <= job.tuning.direct_fanout // 8:  # Too few to be worth staging again.
        yield from (((side, index), block) for block in firsts)
        return
    block = pickled(_merged(chain(firsts, rest)))
    yield (side, index), Staged(job.stager.write("statistics", [block]), 0, len(block))


@heavy
def _describe(group: tuple[Key, Iterable[Any]], job: Job) -> Iterator[Any]:
    (side, _), found = group
    if side == HASHES:
        yield from merge_overlaps(found)
        return
    describe = {RAW: describe_raw, OWN: describe_own, ENCODED: describe_encoded}[side]
    yield _Described(side, job.stager.write("statistics", [pickled(describe(job.plan, _merged(found)))]))


def _write(additions: list[Addition], job: Job, merged: list[Any], parts: Iterable[NumberedPart]) -> Iterator[Addition]:
    from featmill.statistics.storage import statistics_files

    plan = job.plan
    files = {name: file for addition in additions for name, file in addition.files.items()}
    manifest = make_manifest(job, additions, files)
    rows, records = ({name: one[unit] for name, one in manifest["splits"].items()} for unit in ("rows", "records"))
    names = [feature.name for feature in plan.features]
    described = Descriptions(
        _descriptions(merged, RAW, names),
        _descriptions(merged, OWN, names),
        _descriptions(merged, ENCODED, manifest["features"]),
    )
    twins = _twins(job, [one for one in merged if isinstance(one, Overlap)], parts)
    earlier = earlier_build(job)
    reused = ReusedFits.of(plan, earlier.manifest if earlier else None)
    findings = find_all(plan, described, twins, rows, reused)
    warnings = warnings_of(findings)

    contents = statistics_files(plan, described, findings, rows, records)
    sections = {
        "also_in_train": {one.split: _without_split(one) for one in twins},
        "vocabularies": _oov_facts(manifest, described, reused),
    }
    if plan.spec.output.report:
        from featmill.report.page import REPORT, render

        shown = make_manifest(job, [*additions, Addition(manifest=sections)], files)
        shown["warnings"] = [*warnings, *manifest["warnings"]]
        contents[REPORT] = render(
            plan, shown, described.raw, described.encoded, findings, lambda name: FILES.open(files[name].path)
        )
    yield from additions
    yield Addition(
        {name: job.stager.write_for_dataset([one]) for name, one in contents.items()}, sections, tuple(warnings)
    )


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
    staged = (one.path for one in merged if isinstance(one, _Described) and one.side == side)
    found = {one.name: one for path in staged for one in pickle.loads(FILES.read(path))}
    return {name: found[name] for name in order if name in found}


def _twins(job: Job, overlaps: list[Overlap], parts: Iterable[NumberedPart]) -> list[Twins]:
    wanted = {number for one in overlaps for number in (one.first, one.twin)}
    places: dict[int, str] = {}
    for part in parts if wanted else ():
        if inside := [number for number in wanted if 0 <= number - part.first_number < part.rows]:
            rows = part.load(job, needed=())
            places |= {number: rows.place(number - part.first_number) for number in inside}
    return [Twins(job.plan.splits.names[one.split], one.rows, places[one.first], places[one.twin]) for one in overlaps]
