"""Leaves out the rows whose `next` window reaches into a later split, and warns of splits that let a label leak."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import numpy as np

from featmill.columns.rows import Rows
from featmill.errors import BadData, counted, show
from featmill.rounds.hashed import runs
from featmill.splitting.edges import Spans, merged_spans
from featmill.staging.additions import Addition
from featmill.staging.blocks import Block, Group, Key, pack, unpack
from featmill.staging.job import Job
from featmill.staging.parts import LEFT_OUT, AssignedPart
from featmill.transforms.exchange.exchange import Exchange
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.stage import Stage
from featmill.transforms.splitting.split_parts import AssignedParts

_BYTES_FOR_EACH_KEY = 64
_WHY = "whose `next` window reaches into a later split"
_ADVICE = "Shorten `next` or `within`, or make the split longer."

# A part, and how many rows of each split it has lost.
_Trimmed = tuple[AssignedPart, np.ndarray]


@dataclass(frozen=True)
class _Surveyed:
    """A part; for each window, the edge of each split; and over how many buckets the keys of `split.per` are spread."""

    part: AssignedPart
    edges: list[np.ndarray]
    buckets: int


class TrimEdges(Stage):
    """Marks such rows `LEFT_OUT`, and adds their number to the manifest."""

    def expand(self, parts: beam.PCollection[AssignedPart]) -> AssignedParts:
        job = self.job
        surveyed = (
            parts
            | "Spans" >> beam.Map(_spans, job)
            | "All spans" >> Gather()
            | "Edges" >> beam.FlatMap(_find_edges, job).with_outputs("warnings", main="parts")
        )
        if not job.plan.edges.leaves_rows_out:
            return AssignedParts(parts, surveyed.warnings)
        spread = surveyed.parts | beam.Reshuffle()
        if job.plan.edges.per_key:
            answered = spread | "To keys" >> Exchange(job, _send) | "To parts" >> Exchange(job, _answer)
            trimmed = answered | "Trim" >> beam.Map(_trim_by_key, job)
        else:
            trimmed = spread | "Trim" >> beam.Map(_trim, job)
        added = trimmed | "All parts" >> Gather() | beam.FlatMap(_add_up, job).with_outputs("counts", main="parts")
        return AssignedParts(added.parts, (surveyed.warnings, added.counts) | beam.Flatten())


def _load(part: AssignedPart, job: Job) -> Rows:
    sources = (*job.plan.edge_sources(part.given_split), *job.plan.splits.sources_of(part.given_split))
    return part.load(job, {column.key for source, _ in sources for column in source.columns()})


def _spans(part: AssignedPart, job: Job) -> tuple[AssignedPart, dict[str, Spans]]:
    if not (windows := job.plan.timed_windows(part.given_split)):
        return part, {}
    rows, assignment = _load(part, job), part.load_assignment()
    return part, {window.name: window.spans(rows, assignment) for window in windows}


def _find_edges(found: list[tuple[AssignedPart, dict[str, Spans]]], job: Job) -> Iterator[Any]:
    edges = job.plan.edges
    spans = [merged_spans([of_part.get(window.name, {}) for _, of_part in found]) for window in edges.windows]
    warnings = (warning for pair in zip(edges.windows, spans, strict=True) for warning in edges.warnings(*pair))
    yield beam.pvalue.TaggedOutput("warnings", Addition(warnings=tuple(warnings), topic="leak"))
    of_splits = list(map(edges.of_splits, edges.windows, spans))
    buckets = math.ceil(sum(part.rows for part, _ in found) * _BYTES_FOR_EACH_KEY / job.tuning.bucket_bytes)
    yield from (_Surveyed(part, of_splits, buckets) for part, _ in found)


def _send(surveyed: _Surveyed, job: Job) -> Iterator[tuple[Key, Block]]:
    """Sends the part's keys to the buckets of their hashes. The part itself passes through a bucket of its own."""
    part = surveyed.part
    values: list[tuple[Key, object]] = [(("part", part.index, 0), surveyed)]
    if job.plan.splits.divides(part.given_split):
        starts, _ = job.plan.edges.key_starts(_load(part, job), part.load_assignment())
        bucket_of = (starts.hashes % np.uint64(surveyed.buckets)).astype(np.int64)
        order = np.argsort(bucket_of, kind="stable")
        for bucket, run in runs(bucket_of[order]):
            values.append((("keys", bucket, 0), (part.index, order[run], starts.take(order[run]))))
    yield from pack(job, values)


def _answer(group: Group, job: Job) -> Iterator[tuple[Key, Block]]:
    key, blocks = group
    if key[0] == "part":
        yield from ((key, block) for block in blocks)
        return
    parts, places, starts = zip(*map(unpack, blocks), strict=True)
    cuts = np.cumsum([len(one) for one in places])[:-1]
    edges = zip(*(np.split(of_window, cuts) for of_window in job.plan.edges.of_keys(starts)), strict=True)
    answers = zip(parts, places, edges, strict=True)
    yield from pack(job, ((("part", part, 0), (its_places, list(found))) for part, its_places, found in answers))


def _trim_by_key(group: Group, job: Job) -> _Trimmed:
    received = list(map(unpack, group[1]))
    (surveyed,) = (one for one in received if isinstance(one, _Surveyed))
    if not (answers := [one for one in received if one is not surveyed]):
        return _trim(surveyed, job)
    _, entry_of = job.plan.edges.key_starts(_load(surveyed.part, job), surveyed.part.load_assignment())
    place_of = np.argsort(np.concatenate([places for places, _ in answers]))[entry_of]
    of_keys = [np.concatenate(found)[place_of] for found in zip(*(edges for _, edges in answers), strict=True)]
    return _trim(surveyed, job, of_keys)


def _trim(surveyed: _Surveyed, job: Job, of_keys: Sequence[np.ndarray] = ()) -> _Trimmed:
    """A row's edge is the earlier of its split's and, where there are `of_keys`, its key's."""
    plan, part = job.plan, surveyed.part
    assignment, reaching = part.load_assignment(), np.zeros(part.rows, bool)
    if part.given_split not in plan.spec.unlabeled:
        rows = _load(part, job)
        for at, window in enumerate(plan.edges.windows):
            edges = surveyed.edges[at][assignment]
            reaching |= window.reaching(rows, np.minimum(edges, of_keys[at]) if of_keys else edges)
        reaching &= ~np.isin(plan.splits.names, plan.spec.unlabeled)[assignment]
    lost = np.bincount(assignment[reaching], minlength=len(part.counts))
    return (part.assigned(job, np.where(reaching, LEFT_OUT, assignment)) if reaching.any() else part), lost


def _add_up(trimmed: list[_Trimmed], job: Job) -> Iterator[Any]:
    names, warnings = job.plan.splits.names, []
    all_lost = sum((lost for _, lost in trimmed), np.zeros(len(names), np.int64)).tolist()
    all_kept = sum((np.array(part.counts) for part, _ in trimmed), np.zeros(len(names), np.int64)).tolist()
    for name, lost, kept in zip(names, all_lost, all_kept, strict=True):
        if lost and not kept:
            raise BadData(f"The split {show(name)} gets no rows: it has only {counted(lost, 'row')} {_WHY}. {_ADVICE}")
        if lost > kept:
            warnings.append(f"{show(name)} lost {lost:,} of its {lost + kept:,} rows, {_WHY}. {_ADVICE}")
    by_split = {name: lost for name, lost in zip(names, all_lost, strict=True) if lost}
    manifest = {"filtered": {"split_edge": sum(all_lost)}, "split_edges": by_split}
    yield beam.pvalue.TaggedOutput("counts", Addition(manifest=manifest, warnings=tuple(warnings), topic="split"))
    yield from (part for part, _ in trimmed)
