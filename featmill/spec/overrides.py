"""Changes that the command line, or a look at the input, makes to a spec."""

import os
import re
from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from featmill.errors import SpecError, show
from featmill.options import SplitName
from featmill.spec.model import Spec
from featmill.spec.outputs import Earlier
from featmill.storage.paths import absolute


def given_params(arguments: Sequence[str]) -> dict[str, str]:
    """Reads each `--set NAME=VALUE`."""
    params: dict[str, str] = {}
    for argument in arguments:
        name, is_pair, value = argument.partition("=")
        if not is_pair:
            raise SpecError(f"--set takes NAME=VALUE, as in --set day=2013-12-04, but is given {show(argument)}.")
        if params.setdefault(name, value) != value:
            raise SpecError(f"--set gives {show(name)} both {show(params[name])} and {show(value)}. Remove one.")
    return params


def with_input_options(spec: Spec, **options: Any) -> Spec:
    return spec.model_copy(update={"input": spec.input.model_copy(update=options)})


def with_inputs(spec: Spec, arguments: Sequence[str]) -> Spec:
    """Applies `--input [SPLIT=]FILES`. A split that is named replaces only that split's files.

    With `fitted`, names for which the spec gives no files, such as `new`, stand for all the splits there are.
    """
    by_split: dict[str, list[str]] = {}
    unnamed: list[str] = []
    for argument in arguments:
        named = re.fullmatch(r"([\w-]+)=(.+)", argument, re.DOTALL)
        globs = by_split.setdefault(_split_name(named[1]), []) if named else unnamed
        globs.append(absolute(named[2] if named else argument, ".", is_glob=True))
    if by_split and unnamed:
        raise SpecError("Give every --input a split (--input train=FILES), or none. For a folder a=b, write ./a=b.")
    if not by_split:
        return with_input_options(spec, files=unnamed) if unnamed else spec
    if spec.fitted and by_split.keys().isdisjoint(spec.input.files_by_split):
        return _with_only(with_input_options(spec, files=by_split), set(by_split))
    return with_input_options(spec, files=(spec.input.files_by_split if spec.input.gives_splits else {}) | by_split)


def _with_only(spec: Spec, splits: set[str]) -> Spec:
    """The spec without what it says of any other split."""
    by_split = {
        key: {split: value for split, value in option.items() if split in splits}
        for key, option in spec.output
        if isinstance(option, dict)
    }
    unlabeled = [split for split in spec.unlabeled if split in splits]
    output = spec.output.model_copy(update=by_split)
    return spec.model_copy(update={"split": None, "sample": None, "unlabeled": unlabeled, "output": output})


def with_fitted(spec: Spec, dataset: str | os.PathLike[str] | None, extend: bool) -> Spec:
    """Applies `--fitted DIR` and `--extend`."""
    if dataset is None and not extend:
        return spec
    folder = dataset or (spec.fitted and spec.fitted.dataset)
    if not folder:
        raise SpecError("--extend needs --fitted DIR, the data set whose vocabularies it extends.")
    return spec.model_copy(update={"fitted": Earlier(dataset=os.fspath(folder), extend=extend)})


def _split_name(name: str) -> str:
    try:
        return TypeAdapter(SplitName).validate_python(name)
    except ValidationError as error:
        raise SpecError(f"--input: {error.errors()[0]['ctx']['error']}") from None
