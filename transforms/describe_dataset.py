"""Merges the batches' profiles, and adds the statistics, their warnings and the report to the data set."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import apache_beam as beam

from featmill.statistics.describe import Description, describe_encoded, describe_raw
from featmill.statistics.findings import Twins, find_all, warnings_of
from featmill.statistics.observe import TRAIN
from featmill.statistics.overlap import Overlap, find_overlaps, merge_overlaps
from featmill.transforms.additions import Addition
from featmill.transforms.gather import Gather
from featmill.transforms.job import FILES, Job
from featmill.transforms.observe_batches import ENCODED, HASHES, RAW, Block
from featmill.transforms.parts import Part
from featmill.transforms.publish import make_manifest
from featmill.transforms.shuffle import Key


@dataclass(frozen=True)
class _Described:
    """A staged list of descriptions, of raw features or of encoded ones."""

    side: str
    path: str


class DescribeDataset(beam.PTransform):
    """Takes every other stage's additions, which the report shows, and gives them back with its own."""

    def __init__(self, job: Job, observed: beam.PCollection[Any], parts: beam.PCollection[Part]) -> None:
        super().__init__()
        self.job = job
        self.observed = observed
        self.parts = parts

    def expand(self, additions: beam.PCollection[Addition]) -> beam.PCollection[Addition]:
        if not self.job.tuning.statistics:
            return additions
        # A tagged output has no type of its own, and a runner needs the key's to encode it.
        keyed = self.observed | "Typed" >> beam.Map(_same).with_output_types(tuple[Key, Any])
        merged = keyed | beam.GroupByKey() | "Merge" >> beam.FlatMap(_merge, self.job)
        side_inputs = beam.pvalue.AsList(merged), beam.pvalue.AsIter(self.parts)
        return additions | Gather() | "Write" >> beam.FlatMap(_write, self.job, *side_inputs)


def _same(element: Any) -> Any:
    return element


def _merge(group: tuple[Key, Iterable[Block]], job: Job) -> Iterator[Any]:
    ((side, _), blocks), plan = group, job.plan
    if side == HASHES:
        yield from find_overlaps((block.read() for block in blocks), plan.splits.names.index(TRAIN))
        return
    batches = (pickle.loads(block.read()) for block in blocks)
    descriptions = describe_raw(plan, batches) if side == RAW else describe_encoded(plan, batches)
    yield _Described(side, job.stage("statistics", [pickle.dumps(descriptions)]))


def _write(additions: list[Addition], job: Job, merged: list[Any], parts: Iterable[Part]) -> Iterator[Addition]:
    from featmill.statistics.storage import statistics_files

    plan = job.plan
    files = {name: file for addition in additions for name, file in addition.files.items()}
    manifest = make_manifest(job, additions, files)
    rows, records = ({name: one[unit] for name, one in manifest["splits"].items()} for unit in ("rows", "records"))
    raw = _descriptions(merged, RAW, [feature.name for feature in plan.features])
    encoded = _descriptions(merged, ENCODED, manifest["features"])
    twins = _twins(job, merge_overlaps(one for one in merged if isinstance(one, Overlap)), parts)
    findings = find_all(plan, raw, encoded, twins, rows)
    warnings = warnings_of(findings)

    contents = statistics_files(raw, encoded, findings, rows, records)
    sections = {"also_in_train": {one.split: _without_split(one) for one in twins}}
    if plan.spec.output.report:
        from featmill.report.page import REPORT, render

        shown = manifest | sections | {"warnings": [*warnings, *manifest["warnings"]]}
        contents[REPORT] = render(plan, shown, raw, encoded, findings, lambda name: FILES.open(files[name].path))
    yield from additions
    yield Addition({name: job.stage_for_dataset([one]) for name, one in contents.items()}, sections, tuple(warnings))


def _without_split(twins: Twins) -> dict[str, Any]:
    return {key: value for key, value in asdict(twins).items() if key != "split"}


def _descriptions(merged: list[Any], side: str, order: Iterable[str]) -> dict[str, Description]:
    staged = (one.path for one in merged if isinstance(one, _Described) and one.side == side)
    found = {one.name: one for path in staged for one in pickle.loads(FILES.read(path))}
    return {name: found[name] for name in order if name in found}


def _twins(job: Job, overlaps: list[Overlap], parts: Iterable[Part]) -> list[Twins]:
    wanted, places = {number for one in overlaps for number in (one.first, one.twin)}, {}
    for part in parts if wanted else ():
        if inside := [number for number in wanted if 0 <= number - part.first_number < part.rows]:
            rows = part.load(job)
            places |= {number: rows.place(number - part.first_number) for number in inside}
    return [Twins(job.plan.splits.names[one.split], one.rows, places[one.first], places[one.twin]) for one in overlaps]
