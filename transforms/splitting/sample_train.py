"""Thins the classes of train that `sample` lists."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np

from featmill.errors import BadData, counted, listing, show
from featmill.splitting.sampling import Sampler
from featmill.staging.additions import Addition
from featmill.staging.job import Job
from featmill.staging.parts import LEFT_OUT, AssignedPart
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.stage import Stage
from featmill.transforms.splitting.split_parts import AssignedParts


class SampleTrain(Stage):
    """Marks the dropped rows `LEFT_OUT`, and adds what became of each class to the manifest."""

    def expand(self, parts: beam.PCollection[AssignedPart]) -> AssignedParts:
        thinned = parts | "Thin" >> beam.FlatMap(_thin, self.job).with_outputs("counts", main="parts")
        return AssignedParts(thinned.parts, thinned.counts | Gather() | "Add up" >> beam.Map(_add_up, self.job))


def _sampler(job: Job) -> Sampler:
    if job.plan.splits.sample is None:
        raise TypeError("The spec has no `sample`.")
    return job.plan.splits.sample


def _thin(part: AssignedPart, job: Job) -> Iterator[Any]:
    sampler, train = _sampler(job), job.plan.splits.names.index("train")
    if not part.counts[train]:
        yield part
        return
    rows, assignment = part.load_keys(job), part.load_assignment()
    in_train, keeps = assignment == train, sampler.keeps(rows)
    yield part.assigned(job, np.where(in_train & ~keeps, LEFT_OUT, assignment))
    classes = sampler.classes_of(rows) % len(sampler.rates)  # The classes that aren't listed come last.
    counts = [np.bincount(classes[mask], minlength=len(sampler.rates)) for mask in (in_train, in_train & keeps)]
    yield beam.pvalue.TaggedOutput("counts", np.array(counts))


def _add_up(counts: list[np.ndarray], job: Job) -> Addition:
    sampler = _sampler(job)
    rows, kept = sum(counts, np.zeros((2, len(sampler.rates)), np.int64)).tolist()
    if sum(rows) and not sum(kept):
        raise BadData(f"`sample` keeps none of the {counted(sum(rows), 'row')} of train. Raise `sample.rates`.")
    classes = {
        name: {"rate": float(sampler.rates[at]), "rows": rows[at], "kept": kept[at]}
        for at, name in enumerate(sampler.classes)
    }
    absent = [name for name, facts in classes.items() if not facts["rows"]]
    warning = f"`sample.rates` lists {listing(absent)}, which no row of train has as its raw {show(sampler.key.name)}."
    return Addition(manifest={"sample": classes}, warnings=(warning,) if absent else (), topic="split")
