"""Runs a spec's `preprocessing_fn`: tf.Transform's analysis on `train`, and then its transform on every split."""

import atexit
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow_transform.beam as tft_beam

from featmill.errors import FeatmillError, SpecError, show
from featmill.internals import CopiedGroupByKey
from featmill.loading.tensor_records import tensorflow_opens
from featmill.manifest.stored import DatasetFiles
from featmill.plan.execution import bounded_batches, encode, weights, written
from featmill.plan.plan import Plan
from featmill.runtime import progress
from featmill.serving.fitted_function import (
    LoadedFunction,
    adapter_config,
    copy_kept,
    input_kinds,
    kept_function,
    record_batch,
    small_batches,
)
from featmill.serving.function_trace import trace
from featmill.serving.request import FittedFunction
from featmill.serving.user_function import UserFunction, one_line
from featmill.shards.schema import schema_text
from featmill.spec.model import spec_error
from featmill.staging.job import Job
from featmill.staging.observer import OBSERVED, Observer
from featmill.staging.parts import AssignedPart, PlacedPart, SplitSizes
from featmill.storage.files import FILES
from featmill.storage.paths import is_url
from featmill.transforms.exchange.stage import Stage
from featmill.transforms.fitting.fit_parts import Fitted, load_fits
from featmill.transforms.writing.encode_parts import Encoded, RecordKinds, RunWriter


class AnalyzeFunction(Stage):
    """Gives one `FittedFunction`."""

    def __init__(self, job: Job, fitted: beam.PCollection[Fitted]) -> None:
        super().__init__(job)
        self.fitted = fitted

    def expand(self, parts: beam.PCollection[AssignedPart]) -> beam.PCollection[FittedFunction]:
        job = self.job
        _require_suitable(job.plan)
        function = UserFunction.read(job.plan.spec.preprocessing_fn or "", FILES)
        with _explained(function):
            traced = trace(function, input_kinds(job.plan))
        for op in traced.unportable if job.plan.spec.output.serving else ():
            raise SpecError(f"{function.place_of(op.node)}: {op.complaint}")
        if earlier := job.plan.spec.fitted:
            stored = DatasetFiles.through(FILES, earlier.dataset)
            kept = kept_function(stored, function, traced.digest)
            if earlier.extend and kept.assets:
                message = "--extend can't add tokens to its own vocabularies. Make them `vocabulary` steps, or omit it."
                raise spec_error(job.plan.spec, ("preprocessing_fn",), message)
            once = parts.pipeline | beam.Impulse()
            return once | "Describe" >> beam.Map(_describe_earlier, job, stored, kept, _scratch(job))
        # Each phase of analysis gets its own copy of these steps, and reads train again. Were the batches shared,
        # a runner would keep them all between the phases, and Beam's local engine would stall.
        batches = (
            parts.pipeline
            | beam.Impulse()
            | "Parts" >> beam.FlatMap(_by_index, beam.pvalue.AsIter(parts))
            | "Spread" >> CopiedGroupByKey()
            | "Train" >> beam.FlatMap(_train_batches, job, beam.pvalue.AsList(self.fitted))
        )
        with _explained(function), tft_beam.Context(_scratch(job), use_deep_copy_optimization=True):
            folder, metadata = (batches, adapter_config(input_kinds(job.plan))) | tft_beam.AnalyzeDataset(function)
        analyzed = beam.pvalue.AsSingleton(metadata.deferred_metadata)
        known = FittedFunction("", "", dict(metadata.asset_map or {}), function.digest, traced.digest)
        return folder | "Describe" >> beam.Map(_describe, job, analyzed, known)


def _scratch(job: Job) -> str:
    """Returns a folder for tf.Transform: in the staging if TensorFlow can use that, and else on this machine."""
    is_pattern = re.search(r"\[.*\]|\\", job.staging)  # It can't load from such a path.
    if tensorflow_opens(job.staging) and not is_pattern:
        return job.dry_run_folder or f"{job.staging}/tft"
    if is_url(job.output) and not job.tuning.by_reference:
        advice = "a name without brackets or backslashes" if is_pattern else "a shared disk, or gs:// with no emulator"
        message = f"tf.Transform can't work in {job.output} on a cluster. Choose {advice}, or use the direct runner."
        raise spec_error(job.plan.spec, ("preprocessing_fn",), message)
    folder = tempfile.mkdtemp(prefix="featmill-tft-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@contextmanager
def _explained(function: UserFunction) -> Iterator[None]:
    """Turns tf.Transform's complaint about what the function returns into a `SpecError`."""
    try:
        yield
    except FeatmillError:
        raise
    except (ValueError, TypeError) as error:
        raise SpecError(f"{function.path}, {function.name}: {one_line(str(error))}") from None


class ApplyFunction(Stage):
    """Takes the place of `EncodeParts`, and gives what that does."""

    def __init__(
        self,
        job: Job,
        fitted: beam.PCollection[Fitted],
        sizes: beam.PCollection[SplitSizes],
        function: beam.PCollection[FittedFunction],
    ) -> None:
        super().__init__(job)
        self.fitted = fitted
        self.sizes = sizes
        self.function = function

    def expand(self, parts: beam.PCollection[PlacedPart]) -> Encoded:
        sizes, function = map(beam.pvalue.AsSingleton, (self.sizes, self.function))
        kinds = self.function | "Kinds" >> beam.Map(_kinds, self.job, sizes)
        known = (beam.pvalue.AsList(self.fitted), sizes, beam.pvalue.AsSingleton(kinds), function)
        results = parts | "Apply" >> beam.FlatMap(_apply, self.job, *known).with_outputs(OBSERVED, main="runs")
        return Encoded(results.runs, kinds, results[OBSERVED])


def _require_suitable(plan: Plan) -> None:
    for feature in plan.features:
        if not feature.serves:
            message = "a feature that only makes training data can't go into a `preprocessing_fn`. Remove one of them."
            raise spec_error(plan.spec, feature.where, message)
    if "train" not in plan.splits.names and not plan.spec.fitted:
        raise spec_error(plan.spec, ("preprocessing_fn",), "it is analyzed on the split named train. Add one.")


def loaded_function(job: Job, function: FittedFunction) -> LoadedFunction:
    return job.cache.get("function", lambda: LoadedFunction(function, job.plan))


def _by_index(_: bytes, parts: Iterable[AssignedPart]) -> Iterator[tuple[int, AssignedPart]]:
    return ((part.index, part) for part in parts)


def _train_batches(
    group: tuple[int, Iterable[AssignedPart]], job: Job, fitted: list[Fitted]
) -> Iterator[pa.RecordBatch]:
    _, (part,) = group
    plan, fits, kinds = job.plan, load_fits(job, fitted), input_kinds(job.plan)
    train = part.load(job).take(np.flatnonzero(part.load_assignment() == plan.splits.names.index("train")))
    schema = adapter_config(kinds).arrow_schema
    for _, rows in bounded_batches(plan, train, fits):
        for columns in small_batches(written(plan, rows, encode(plan, part.given_split, rows, fits), fits)):
            yield record_batch(columns, kinds, schema)


def _describe(folder: str, job: Job, metadata: Any, known: FittedFunction) -> FittedFunction:
    return LoadedFunction(replace(known, folder=folder, schema=schema_text(metadata.schema)), job.plan).described()


def _describe_earlier(_: bytes, job: Job, stored: DatasetFiles, kept: FittedFunction, scratch: str) -> FittedFunction:
    folder = f"{scratch}/{uuid.uuid4().hex}"
    copy_kept(stored, folder)
    return LoadedFunction(replace(kept, folder=folder), job.plan).described()


def _kinds(function: FittedFunction, job: Job, sizes: SplitSizes) -> RecordKinds:
    plan, kinds = job.plan, function.kinds
    for name in plan.weight_kinds.keys() & kinds.keys():
        raise SpecError(f"The spec's weight and the preprocessing_fn both write {show(name)}. Rename one.")
    kinds = kinds | plan.weight_kinds
    unlabeled = {name: kind for name, kind in kinds.items() if name not in function.labels}
    by_split = {split: unlabeled if split in plan.spec.unlabeled else kinds for split in sizes.rows}
    return RecordKinds(by_split, list(function.labels))


def _apply(
    part: PlacedPart, job: Job, fitted: list[Fitted], sizes: SplitSizes, kinds: RecordKinds, function: FittedFunction
) -> Iterator[Any]:
    plan, fits, assignment = job.plan, load_fits(job, fitted), part.load_assignment()
    writer, observer = RunWriter(job, part, sizes, kinds), Observer(job, part, sizes, kinds.by_split)
    width = sum(kind.values_in_row for kind in function.kinds.values())
    for rows_at, batch in bounded_batches(plan, part.load(job), fits, width):
        for split, rows, splits in plan.by_labeling(part.given_split, batch, assignment[rows_at]):
            stepped = encode(plan, split, rows, fits)
            columns = loaded_function(job, function).apply(written(plan, rows, stepped, fits))
            columns |= weights(plan, rows, splits, fits, stepped)
            yield from observer.raw(rows, splits, fits, stepped)
            yield from writer.runs(rows, columns, splits)
            yield from observer.written(rows, columns, splits)
    progress.count_rows(job.id, progress.ENCODED, part.rows)
