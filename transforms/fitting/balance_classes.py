"""Counts the classes of train for `weights`, after `sample` has thinned it."""

from collections.abc import Iterator
from typing import NamedTuple

import apache_beam as beam
import numpy as np

from featmill.columns.rows import Problems
from featmill.plan.balance import BALANCE, Balance
from featmill.plan.batch_sizes import batches_to_encode
from featmill.plan.rejects import require_no_problems
from featmill.staging.additions import Addition
from featmill.staging.job import Job
from featmill.staging.parts import AssignedPart
from featmill.summaries.counts import Counts
from featmill.transforms.exchange.gather import Gather
from featmill.transforms.exchange.stage import Stage
from featmill.transforms.fitting.fit_parts import Fitted, load_fits


class Balanced(NamedTuple):
    """`fitted` are the given fits and that of `weights`."""

    fitted: beam.PCollection[Fitted]
    additions: beam.PCollection[Addition]


class BalanceClasses(Stage):
    def __init__(self, job: Job, fitted: beam.PCollection[Fitted]) -> None:
        super().__init__(job)
        self.fitted = fitted

    def expand(self, parts: beam.PCollection[AssignedPart]) -> Balanced:
        fitted = beam.pvalue.AsList(self.fitted)
        counts = parts | "Count" >> beam.FlatMap(_count, self.job, fitted) | Gather()
        results = counts | "Weigh" >> beam.FlatMap(_weigh, self.job, fitted).with_outputs("additions", main="fitted")
        return Balanced(results.fitted, results.additions)


def _balance(job: Job) -> Balance:
    if job.plan.balance is None:
        raise TypeError("The spec has no `weights`.")
    return job.plan.balance


def _count(part: AssignedPart, job: Job, fitted: list[Fitted]) -> Iterator[Counts]:
    balance, names = _balance(job), job.plan.splits.names
    if "train" not in names or not part.counts[names.index("train")]:
        return
    rows, fits = part.load(job, {column.key for column in balance.label.columns()}), load_fits(job, fitted)
    train = rows.take(np.flatnonzero(part.load_assignment() == names.index("train")))
    for _, batch in batches_to_encode([balance.label], train, fits):
        problems = Problems(len(batch))
        classes = balance.label.value(batch, fits, problems)
        require_no_problems(problems, batch)
        yield balance.count(classes)


def _weigh(counts: list[Counts], job: Job, fitted: list[Fitted]) -> Iterator[object]:
    balance = _balance(job)
    fit = balance.fit(counts)
    facts = {"name": balance.name, "balance": balance.label.name} | fit.values
    yield beam.pvalue.TaggedOutput("additions", Addition(manifest={"weights": facts}))
    yield from [*fitted, Fitted(BALANCE, fit)]
