"""Holds a spec against the first of its input, so that a mistake shows before any work starts."""

import difflib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from featmill.errors import show, suggest
from featmill.files import Files
from featmill.plan.plan import Plan
from featmill.plan.planner import Planner
from featmill.readers.base import InputFile, Layout, MissingColumnError, missing_column
from featmill.readers.batches import InputReader
from featmill.readers.inference import infer_type
from featmill.readers.sample import SAMPLE_BYTES
from featmill.readers.units import WorkUnit, list_files
from featmill.spec.model import Spec, spec_error
from featmill.spec.overrides import with_input_options
from featmill.spec.yaml_text import Where
from featmill.values.kinds import TypeName

# How many samples' worth of rows are searched for a column that the first rows lack, or have no value in.
_SAMPLES_TO_SEARCH = 16


def preflight(spec: Spec, files: Files) -> tuple[Plan, list[InputFile]]:
    """The plan, whose spec has the inferred types filled in, and the input's files."""
    input_files = list_files(spec, files)
    plan = Plan.of(_with_inferred_types(spec, input_files, files))
    for split in plan.splits.given:
        places = {column.name: one.where for one in plan.filters for column in one.source.columns()}
        places |= {use.column.name: use.where for use in reversed(plan.columns_of(split))}
        with _blaming_the_spec(spec, places):
            _check_split(plan, split, [file for file in input_files if file.split == split], files)
    _check_time_formats(plan, files)
    return plan, input_files


def _check_split(plan: Plan, split: str, its_files: list[InputFile], files: Files) -> None:
    reader = plan.reader(split, files)
    reader.joined_files()
    first = next((piece for piece in map(reader.whole, its_files) if piece.layout.columns), None)
    if first is None:
        return
    for name in filter(first.layout.columns.__contains__, plan.spec.derive):
        found = f"{first.file.path} has a column {show(name)} too"
        raise spec_error(plan.spec, ("derive", name), f"{found}. Give the derived column another name.")
    for name in first.layout.unseen:
        is_doubtful = _is_required(plan, split, name) or _looks_misspelled(name, first.layout)
        if is_doubtful and _is_nowhere(replace(reader, wanted={name: reader.wanted.get(name, ())}), name, its_files):
            raise missing_column(name, first.layout.columns, first.file.path)


def _is_required(plan: Plan, split: str, name: str) -> bool:
    """Whether the spec makes no sense without this column. In JSON, a key that is optional may be in no row at all."""
    if name in plan.spec.filter:
        return plan.spec.filter[name].present is not False
    users = [one for one in plan.features_of(split) if any(column.name == name for column in one.columns())]
    return not users or not all(one.kind.optional for one in users)


def _looks_misspelled(name: str, layout: Layout) -> bool:
    return bool(difflib.get_close_matches(name, layout.columns, n=1, cutoff=0.8))


def _is_nowhere(reader: InputReader, name: str, its_files: list[InputFile]) -> bool:
    """False also where the input is too large to search before the build."""
    for count, batch in enumerate(reader.batches(WorkUnit(tuple(its_files)), SAMPLE_BYTES)):
        if batch.cells[name].null_count < len(batch) or count >= _SAMPLES_TO_SEARCH:
            return False
    return True


def _check_time_formats(plan: Plan, files: Files) -> None:
    if isinstance(formats := plan.spec.input.time_format, dict):
        wanted = (found for split in plan.splits.given for found in plan.reader(split, files).wanted.items())
        times = {name: None for name, kinds in wanted if any(kind and kind.type == "timestamp" for kind in kinds)}
        for name in formats.keys() - times.keys():
            found = f"the spec reads no column {show(name)} as a timestamp. {suggest(name, times)}"
            raise spec_error(plan.spec, ("input", "time_format", name), found)


def _with_inferred_types(spec: Spec, input_files: list[InputFile], files: Files) -> Spec:
    untyped = Planner(spec).untyped_columns()
    if not untyped:
        return spec
    reader = InputReader(files, spec.input, dict.fromkeys(untyped, (None,)))
    in_train_first = sorted(input_files, key=lambda file: file.split != "train")
    samples = (batch for file in in_train_first for batch in reader.batches(WorkUnit((file,)), SAMPLE_BYTES))
    inferred: dict[str, TypeName] = {}
    with _blaming_the_spec(spec, untyped):
        for count, batch in enumerate(filter(len, samples)):
            for name in untyped:
                if name not in inferred and batch.cells[name].null_count < len(batch):
                    inferred[name] = infer_type(batch.cells[name], batch.conventions.of(name))
            if len(inferred) == len(untyped) or count >= _SAMPLES_TO_SEARCH:
                break
    return with_input_options(spec, types=spec.input.types | {name: inferred.get(name, "string") for name in untyped})


@contextmanager
def _blaming_the_spec(spec: Spec, places: dict[str, Where]) -> Iterator[None]:
    try:
        yield
    except MissingColumnError as error:
        raise spec_error(spec, places.get(error.column, ("input",)), str(error)) from None
