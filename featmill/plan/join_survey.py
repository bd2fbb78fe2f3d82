"""Fills in each join's `survey`, so that a plan follows from the spec alone, with no look at a file."""

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress

from featmill.errors import DataError, show
from featmill.joins.base import read_table, round_name
from featmill.joins.keys import inferred_key
from featmill.joins.sampling import SMALL_BYTES, TableSample, given_by
from featmill.plan.plan import Plan
from featmill.plan.planner import Planner
from featmill.readers.base import FILE_COLUMN, InputFile
from featmill.readers.inference import infer_kind
from featmill.readers.input_reader import InputReader
from featmill.readers.limits import mebibytes
from featmill.readers.listing.units import WorkUnit
from featmill.spec.inputs import InferredKey, Input, Join, Survey
from featmill.spec.model import Spec, spec_error
from featmill.spec.overrides import with_input_options
from featmill.storage.base import Files
from featmill.values.kinds import Shape, TypeName


def with_joined_columns(
    spec: Spec, first_file: InputFile | None, files: Files, ordered: Container[str], earlier: Input | None
) -> Spec:
    """Returns the spec with the columns that each join gives, their shapes, and their types in `input.types`.

    Args:
        ordered: the columns whose order the spec uses.
        earlier: the input of the build that this one is fitted to, whose types and shapes hold.
    """
    bare = Planner(with_input_options(spec, types={}, join=[]))
    in_features = dict.fromkeys(bare.named_in_from())
    used = dict.fromkeys([*bare.untyped_columns(), *in_features])
    keys = [name for join in spec.input.join for name in join.keys]
    left = {name: None for name in used if not bare.is_worked_out(name) and name != FILE_COLUMN}
    old_shapes = {name: shape for join in earlier.join for name, shape in _shapes(join).items()} if earlier else {}
    types: dict[str, TypeName] = {}
    surveys: list[Survey] = []
    for index, join in reversed(list(enumerate(spec.input.join))):
        # Without `as`, a join gives only a later one its key, since many a table has the key of another.
        names = dict.fromkeys([*left, *(name for name in keys if join.prefix and not bare.is_worked_out(name))])
        # With `key: {lower_name: name}`, `name` is the input's column, from which the key is derived.
        of_input = [own for name, own in join.keys.items() if bare.is_worked_out(name)]
        given = given_by(files, join, round_name(index), [name for name in names if name not in of_input])
        _require_one_giver(spec, index, given, surveys)
        shapes = {}
        if untyped := [name for name in given if name not in bare.kinds]:
            sample = _sample(files, join, index, map(join.own_name, untyped))
            # One stray cell must fail the build, and not turn a feature of numbers into text.
            by_most = {name: name in ordered or name in in_features for name in untyped}
            kinds = {name: sample.kind(join.own_name(name), by_most[name]) for name in untyped}
            shapes = {name: old_shapes.get(name, list(kind.shape)) for name, kind in kinds.items()}
            types |= {name: kind.type for name, kind in kinds.items() if name in used}
        surveys.insert(0, Survey(columns=given, shapes=shapes, keys=_embedded_keys(join, earlier)))
        left |= {name: None for name in join.keys if given and not bare.is_worked_out(name)}
    for join, survey in zip(spec.input.join, surveys, strict=True):
        for name in filter(left.__contains__, join.keys if survey.columns else ()):
            if first_file and name not in bare.kinds and not _is_given(name, surveys):
                survey.shapes.update(_list_shape(spec.input, name, first_file, files))
    types |= {name: type for name, type in earlier.types.items() if name in types} if earlier else {}
    return _with_surveys(with_input_options(spec, types=types | spec.input.types), surveys)


def with_join_keys(spec: Spec, files: Files, small_bytes: float) -> Spec:
    """Returns the spec with each join's inferred keys, and with whether its table is within `small_bytes`."""
    if not spec.input.join:
        return spec
    planner, surveys = Planner(spec), []
    for index, join in enumerate(spec.input.join):
        survey = join.survey or Survey()
        untyped = [name for name in join.keys if name not in survey.keys and not planner.joins.has_key_type(name)]
        if untyped and survey.columns:
            sample = _sample(files, join, index, (join.keys[name] for name in untyped))
            keys = {name: inferred_key(sample.batches, join.keys[name], sample.is_whole) for name in untyped}
            survey = survey.model_copy(update={"keys": survey.keys | keys})
        surveys.append(survey)
    for index, one in Plan.of(_with_surveys(spec, surveys)).joins.items():
        join, embeds = spec.input.join[index], spec.input.join[index].serving == "embed"
        sample = TableSample.of(read_table(files, join, one.name, one.joined.to_read), counts_text=not embeds)
        if embeds:
            _require_fit_to_embed(spec, index, surveys[index], sample)
        elif sample.size > small_bytes:
            match_bytes = sample.match_bytes(list(join.keys.values()), join.many)
            surveys[index] = surveys[index].model_copy(update={"in_memory": False, "match_bytes": match_bytes})
    return _with_surveys(spec, surveys)


def _require_one_giver(spec: Spec, index: int, given: list[str], of_later_joins: list[Survey]) -> None:
    for later, survey in enumerate(of_later_joins, index + 1):
        for name in filter(survey.columns.__contains__, given):
            tables = " and ".join(spec.input.join[at].files[0] for at in (index, later))
            advice = "Give each join a name of its own with `as`; its columns are then NAME.column."
            raise spec_error(spec, ("input", "join", later), f"{tables} both have the column {show(name)}. {advice}")


def _require_fit_to_embed(spec: Spec, index: int, survey: Survey, sample: TableSample) -> None:
    where = ("input", "join", index, "serving")
    if not sample.is_whole:
        found = f"the key and the columns in use are over {mebibytes(SMALL_BYTES)} or two million rows"
        advice = "Remove this, and give the graph the joined columns."
        raise spec_error(spec, where, f"{found}, the most that goes into a graph. {advice}")
    for name in (name for name, key in survey.keys.items() if key.has_words):
        found = f"the graph takes {show(name)} as one type, but the table has words beside {survey.keys[name].type}s"
        raise spec_error(spec, where, f"{found}. To compare all keys as text, make it a string in `input.types`.")


def _sample(files: Files, join: Join, index: int, own_names: Iterable[str]) -> TableSample:
    return TableSample.of(read_table(files, join, round_name(index), dict.fromkeys(own_names, (None,))))


def _shapes(join: Join) -> dict[str, list[int | None]]:
    return join.survey.shapes if join.survey else {}


def _embedded_keys(join: Join, earlier: Input | None) -> dict[str, InferredKey]:
    """Returns how the earlier build's graph took the key, which its callers go on sending."""
    for old in earlier.join if earlier and join.serving == "embed" else ():
        if old.survey and (old.keys, old.prefix, old.serving) == (join.keys, join.prefix, join.serving):
            return old.survey.keys
    return {}


def _is_given(name: str, surveys: Iterable[Survey]) -> bool:
    return any(name in survey.columns for survey in surveys)


def _list_shape(options: Input, name: str, file: InputFile, files: Files) -> dict[str, list[int | None]]:
    """Returns the shape of the input's column, by its name, if its first rows hold lists."""
    shape: Shape = ()
    with suppress(DataError):  # The build reports it, with what the spec has to do with it.
        batch = next(InputReader(files, options, {name: [None]}).batches(WorkUnit((file,)), 1))
        kind = infer_kind(batch.cells[name], batch.conventions.of(name))
        shape = kind.shape if kind else ()
    return {name: [None] * len(shape)} if shape else {}


def _with_surveys(spec: Spec, surveys: Sequence[Survey]) -> Spec:
    pairs = zip(spec.input.join, surveys, strict=True)
    return with_input_options(spec, join=[join.model_copy(update={"survey": survey}) for join, survey in pairs])
