"""Holds a spec against the first of its input, so that a mistake shows before any work starts."""

import difflib
from dataclasses import replace

from featmill.errors import show, suggest
from featmill.files import Files
from featmill.plan.inferences import SAMPLES_TO_SEARCH, blaming_the_spec, with_inferences
from featmill.plan.plan import Plan
from featmill.readers.base import InputFile, Layout, missing_column
from featmill.readers.batches import InputReader
from featmill.readers.sample import SAMPLE_BYTES
from featmill.readers.units import WorkUnit, list_files
from featmill.spec.model import Spec, spec_error


def preflight(spec: Spec, files: Files) -> tuple[Plan, list[InputFile]]:
    """Returns the plan, whose spec has the inferred types and spellings filled in, and the input's files."""
    input_files = list_files(spec, files)
    plan = Plan.of(with_inferences(spec, input_files, files))
    for split in plan.splits.given:
        places = {column.name: one.where for one in plan.filters for column in one.source.columns()}
        places |= {use.column.name: use.where for use in reversed(plan.columns_of(split))}
        with blaming_the_spec(spec, places):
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
    if split == plan.splits.given[0]:
        _check_marked_columns(plan, first.layout, first.file.path, files)
    for name in first.layout.unseen:
        is_doubtful = _is_required(plan, split, name) or _looks_misspelled(name, first.layout)
        if is_doubtful and _is_nowhere(replace(reader, wanted={name: reader.wanted.get(name, ())}), name, its_files):
            raise missing_column(name, first.layout.columns, first.file.path)


def _check_marked_columns(plan: Plan, layout: Layout, path: str, files: Files) -> None:
    """Raises for a misspelled column in `missing_in`, whose markers would otherwise be read as values."""
    known = {*layout.columns, *(name for split in plan.splits.given for name in plan.reader(split, files).wanted)}
    for name in plan.spec.input.missing_in.keys() - known:
        raise spec_error(plan.spec, ("input", "missing_in", name), str(missing_column(name, layout.columns, path)))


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
        if batch.cells[name].null_count < len(batch) or count >= SAMPLES_TO_SEARCH:
            return False
    return True


def _check_time_formats(plan: Plan, files: Files) -> None:
    if isinstance(formats := plan.spec.input.time_format, dict):
        wanted = (found for split in plan.splits.given for found in plan.reader(split, files).wanted.items())
        times = {name: None for name, kinds in wanted if any(kind and kind.type == "timestamp" for kind in kinds)}
        times |= {name: None for join in plan.spec.input.join for name in join.keys}
        for name in formats.keys() - times.keys():
            found = f"the spec reads no column {show(name)} as a timestamp. {suggest(name, times)}"
            raise spec_error(plan.spec, ("input", "time_format", name), found)
