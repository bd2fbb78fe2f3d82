"""Holds a spec against the first of its input, so that a mistake shows before any work starts."""

from collections.abc import Iterator
from contextlib import contextmanager

from featmill.files import Files
from featmill.plan.plan import Plan
from featmill.plan.planner import Planner
from featmill.readers.base import InputFile, MissingColumnError
from featmill.readers.batches import InputReader
from featmill.readers.inference import infer_type
from featmill.readers.units import WorkUnit, list_files
from featmill.spec.model import Spec, spec_error
from featmill.spec.overrides import with_input_options
from featmill.spec.yaml_text import Where

_SAMPLE_BYTES = 4 << 20


def preflight(spec: Spec, files: Files) -> tuple[Plan, list[InputFile]]:
    """The plan, whose spec has the inferred types filled in, and the input's files."""
    input_files = list_files(spec, files)
    plan = Plan.of(_with_inferred_types(spec, input_files, files))
    for split in plan.splits.given:
        reader = plan.reader(split, files)
        with _blaming_the_spec(spec, {use.column.name: use.where for use in reversed(plan.columns_of(split))}):
            any(reader.whole(file).layout.columns for file in input_files if file.split == split)
    return plan, input_files


def _with_inferred_types(spec: Spec, input_files: list[InputFile], files: Files) -> Spec:
    untyped = Planner(spec).untyped_columns()
    if not untyped:
        return spec
    reader = InputReader(files, spec.input, dict.fromkeys(untyped, (None,)))
    in_train_first = sorted(input_files, key=lambda file: file.split != "train")
    with _blaming_the_spec(spec, untyped):
        samples = (next(reader.batches(WorkUnit((file,)), _SAMPLE_BYTES)) for file in in_train_first)
        sample = next(filter(len, samples), None)
    inferred = {name: infer_type(sample.cells[name], sample.conventions) if sample else "string" for name in untyped}
    return with_input_options(spec, types=spec.input.types | inferred)


@contextmanager
def _blaming_the_spec(spec: Spec, places: dict[str, Where]) -> Iterator[None]:
    try:
        yield
    except MissingColumnError as error:
        raise spec_error(spec, places.get(error.column, ()), str(error)) from None
