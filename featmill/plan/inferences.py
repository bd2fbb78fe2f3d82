"""Fills in what a spec leaves to the input: the types of columns that no feature reads, and how values are spelled.

These are part of the fit. With `fitted` they are the earlier build's, so that equal cells get equal values.
"""

import ast
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice

from featmill.errors import SpecError
from featmill.expressions.syntax import PI, columns_in, parse
from featmill.joins.base import round_name
from featmill.plan.declarations import source_names
from featmill.plan.earlier import EarlierBuild
from featmill.plan.join_survey import with_join_keys, with_joined_columns
from featmill.plan.plan import Plan
from featmill.plan.planner import Planner
from featmill.plan.windows import advice_on_table, column_meant, names_in_events, no_such_column, untyped_in_table
from featmill.readers.base import SAMPLE_BYTES, InputFile, MissingColumnError, RawBatch, missing_column
from featmill.readers.inference import common_type, has_values, infer_type, infer_usual_type
from featmill.readers.input_reader import InputReader
from featmill.readers.listing.units import WorkUnit, list_table
from featmill.readers.spelling.across_files import as_earlier, surveyed
from featmill.spec.features import Feature
from featmill.spec.model import Spec, spec_error
from featmill.spec.overrides import with_input_options
from featmill.spec.yaml_text import Where
from featmill.storage.base import Files
from featmill.values.kinds import Kind, TypeName

# How many samples' worth of rows are searched for a column that the first rows lack, or have no value in.
_SAMPLES_TO_SEARCH = 16
_ROWS_TO_INFER_FROM = 1000
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def with_inferences(spec: Spec, input_files: list[InputFile], files: Files, join_bytes: float) -> Spec:
    """Returns the spec with `input.types`, `input.currency`, `input.inferred` and each join's `survey` complete."""
    in_train_first = sorted(input_files, key=lambda file: file.split != "train")
    spec = with_joined_types(with_earlier_inferences(spec, files), in_train_first[0], files)
    with _blaming_absent_columns(spec, in_train_first, files):
        spec = with_table_types(_with_inferred_types(spec, in_train_first, files), files)
        plan = Plan.of(with_join_keys(spec, files, join_bytes))
    spec, wanted = with_table_spellings(plan, files), plan.reader(in_train_first[0].split, files).wanted
    return spec.model_copy(update={"input": surveyed(spec.input, files, in_train_first, wanted)})


def with_earlier_inferences(spec: Spec, files: Files) -> Spec:
    """Returns the spec with the types and spellings of the build that it is `fitted` to, if there is one."""
    if (earlier := EarlierBuild.of(spec, files)) is None:
        return spec
    old, manifest = earlier.spec.input, earlier.manifest
    types = {name: old.types[name] for name in Planner(spec).untyped_columns() if name in old.types}
    options = as_earlier(spec.input, old, manifest["inputs"])
    for name, window in spec.windows.items():
        if window.files and (old_window := earlier.spec.windows.get(name)) and old_window.files:
            facts = [file for file in manifest.get("joined", []) if file.get("table") == f"windows.{name}"]
            own = {
                column: type for column, type in old_window.types.items() if column in untyped_in_table(name, window)
            }
            found = as_earlier(window, old_window, facts)
            spec = _with_window_options(
                spec, name, types=own | window.types, currency=found.currency, inferred=found.inferred
            )
    joins = []
    for join in spec.input.join:
        alike = [at for at, other in enumerate(old.join) if (other.keys, other.prefix) == (join.keys, join.prefix)]
        tables = {None, *map(round_name, alike)}  # An older manifest doesn't say whose files they are.
        facts = [file for file in manifest.get("joined", []) if file.get("table") in tables]
        joins.append(as_earlier(join, old.join[alike[0]], facts) if alike else join)
    return with_input_options(spec.model_copy(update={"input": options}), types=types | spec.input.types, join=joins)


def with_joined_types(spec: Spec, first_file: InputFile | None, files: Files) -> Spec:
    """Returns the spec with the columns that its joins give, and their kinds."""
    if not spec.input.join:
        return spec
    earlier, untyped = EarlierBuild.of(spec, files), Planner(spec).untyped_columns()
    with blaming_the_spec(spec, untyped):
        ordered = _ordered_columns(spec, untyped)
        return with_joined_columns(spec, first_file, files, ordered, earlier.spec.input if earlier else None)


def with_table_types(spec: Spec, files: Files) -> Spec:
    """Returns the spec with the `types` of each window's `files` complete."""
    for name, window in spec.windows.items():
        if not window.files:
            continue
        table_files = list_table(window.files, window.reader, files, f"windows.{name}")
        _require_table_columns(spec, name, table_files[0], files)
        untyped, types = untyped_in_table(name, window), dict(window.types)
        if window.event_time in untyped and Planner(spec).kinds.get(window.order_by) == Kind("timestamp"):
            types[window.event_time] = "timestamp"
            del untyped[window.event_time]
        if untyped:
            reader = InputReader(files, window.reader, dict.fromkeys(untyped, (None,)), allows_absent=True)
            types |= _inferred_types(spec, untyped, reader, table_files)
        spec = _with_window_options(spec, name, types=types)
    return spec


def _require_table_columns(spec: Spec, name: str, first_file: InputFile, files: Files) -> None:
    """An absent column would be taken for text, and the mistake would then be about its type."""
    window = spec.windows[name]
    places = names_in_events(name, window)
    try:
        InputReader(files, window.reader, dict.fromkeys(places, (None,))).whole(first_file)
    except MissingColumnError as error:
        raise spec_error(spec, places[error.column], f"{error}{advice_on_table(window, error.column)}") from None


def with_table_spellings(plan: Plan, files: Files) -> Spec:
    """Returns the plan's spec with `currency` and `inferred` complete for each window's `files`."""
    spec = plan.spec
    for name, window in plan.windows.items():
        if table := window.table:
            table_files = list_table(table.patterns, table.options, files, f"windows.{name}")
            found = surveyed(table.options, files, table_files, table.wanted)
            spec = _with_window_options(spec, name, currency=found.currency, inferred=found.inferred)
    return spec


def _with_window_options(spec: Spec, name: str, **options: object) -> Spec:
    return spec.model_copy(update={"windows": spec.windows | {name: spec.windows[name].model_copy(update=options)}})


def _with_inferred_types(spec: Spec, input_files: list[InputFile], files: Files) -> Spec:
    untyped = Planner(spec).untyped_columns()
    if not untyped:
        return spec
    reader = InputReader(files, spec.input, dict.fromkeys(untyped, (None,)), allows_absent=True)
    return with_input_options(spec, types=spec.input.types | _inferred_types(spec, untyped, reader, input_files))


def _inferred_types(
    spec: Spec, untyped: dict[str, Where], reader: InputReader, input_files: list[InputFile]
) -> dict[str, TypeName]:
    ordered = _ordered_columns(spec, untyped)
    found: defaultdict[str, set[TypeName]] = defaultdict(set)
    rows = 0
    with blaming_the_spec(spec, untyped):
        for batch in islice(_samples(reader, input_files, found), _SAMPLES_TO_SEARCH + 1):
            for name in filter(partial(has_values, batch), untyped):
                infer = infer_usual_type if name in ordered else infer_type
                found[name].add(infer(batch.cells[name], batch.conventions.of(name)))
            rows += len(batch)
            if len(found) == len(untyped) and rows >= _ROWS_TO_INFER_FROM:
                break
        types = {name: common_type(found.get(name, ())) for name in untyped}
        for name, features in _handed_on(spec).items():
            if name in untyped and name not in ordered and any(feature.type == "string" for feature in features):
                types[name] = "string"
        for name in (name for name in untyped if name not in found):
            layout = reader.whole(input_files[0]).layout
            if name == PI and PI not in layout.columns:
                del types[PI]  # It is the constant.
            elif name in _added_up(spec) or no_such_column(spec, name):
                if name in (*layout.absent, *layout.unseen):  # Or the error would be about its type.
                    raise missing_column(name, layout.columns, input_files[0].path)
                types[name] = "float" if name in _added_up(spec) else types[name]
    return types


def _added_up(spec: Spec) -> set[str]:
    """Returns the columns that windows take for numbers, or for times."""
    columns = (column for window in spec.windows.values() for column in window.columns.values())
    return {name for one in columns for name in (one.sum, one.mean, one.std, one.min, one.max) if name}


def _handed_on(spec: Spec) -> dict[str, list[Feature]]:
    """Returns the columns whose values windows hand on as they are, each with the features that take them."""
    sources = {
        f"{name}.{key}": source
        for name, window in spec.windows.items()
        for key, column in window.columns.items()
        if (source := column.newest or column.oldest or column.list)
    }
    found: dict[str, list[Feature]] = {source: [] for source in sources.values()}
    for name, feature in (*spec.derive.items(), *spec.features.items()) if sources else ():
        for column in filter(sources.__contains__, source_names(feature, name)):
            found[sources[column]].append(feature)
    return found


def _takes_tokens(feature: Feature) -> bool:
    return feature.type == "string" or any("float" not in step.accepts for step in feature.steps)


def _samples(reader: InputReader, input_files: list[InputFile], found: Container[str]) -> Iterator[RawBatch]:
    """Yields batches of the first split, and of the others only while a column is not in `found`."""
    for file in input_files:
        sought = {name for name in reader.wanted if name not in found}
        if file.split != input_files[0].split and not sought:
            return
        piece = reader.whole(file)
        if not sought or not sought <= set(piece.layout.absent):
            yield from filter(len, reader.batches(WorkUnit((file,), piece), SAMPLE_BYTES))


def _ordered_columns(spec: Spec, untyped: dict[str, Where]) -> set[str]:
    """Returns the columns for which taking numbers or times for text would go unseen, as where order matters."""
    ordered = {name for name, where in untyped.items() if where in (("split", "order_by"), ("dedup", "order_by"))}
    ordered |= {name for name, condition in spec.filter.items() if (condition.min, condition.max) != (None, None)}
    ordered |= _added_up(spec)
    ordered |= {name for name, features in _handed_on(spec).items() if not any(map(_takes_tokens, features))}
    expressions = [feature.compute for feature in (*spec.derive.values(), *spec.features.values())]
    for window in spec.windows.values():
        ordered |= {window.order_by, window.event_time}
        expressions += [window.where, *(column.where for column in window.columns.values())]
    for expression in filter(None, expressions):
        for node in ast.walk(parse(expression)):
            if isinstance(node, ast.Compare) and any(isinstance(operator, _ORDERINGS) for operator in node.ops):
                ordered |= set(columns_in(node))
    return ordered


@contextmanager
def _blaming_absent_columns(spec: Spec, input_files: list[InputFile], files: Files) -> Iterator[None]:
    """Replaces a mistake with one that names all absent columns, if one with no declared type is among them.

    Such a column is taken for text, so the mistake would be about its type.
    """
    try:
        yield
    except SpecError:
        planner = Planner(spec)
        untyped = {name: where for name, where in planner.untyped_columns().items() if name != PI}
        typed = (name for name in planner.named_in_from() if not planner.is_worked_out(name))
        names = [name for name in dict.fromkeys([*untyped, *typed]) if not planner.joins.gives(name)]
        reader = InputReader(files, spec.input, dict.fromkeys(names, (None,)), allows_absent=True)
        first, last = (reader.whole(file).layout for file in (input_files[0], input_files[-1]))
        lacking = {*first.absent, *first.unseen} & {*last.absent, *last.unseen}
        absent = [name for name in names if name in lacking]
        if not absent or absent[0] not in untyped:
            raise
        with blaming_the_spec(spec, untyped):
            raise missing_column(absent[0], first.columns, input_files[0].path, absent[1:]) from None


@contextmanager
def blaming_the_spec(spec: Spec, places: dict[str, Where]) -> Iterator[None]:
    """Turns a missing column into a mistake of the spec, at the place that names the column."""
    try:
        yield
    except MissingColumnError as error:
        found = no_such_column(spec, error.column) or f"{error}{column_meant(spec, error.column)}"
        raise spec_error(spec, places.get(error.column, ("input",)), found) from None
