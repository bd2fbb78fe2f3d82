"""Which features are parsed, and how a flat dict of them becomes what the training loop is given."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from featmill.errors import SpecError, show, suggest
from featmill.loading.options import Reading, Target

MASK = "_mask"


def _names(target: Target | None) -> list[str]:
    return [target] if isinstance(target, str) else list(target.values() if isinstance(target, dict) else target or [])


def asked_for(options: Reading) -> list[str]:
    return [*(options.features or []), *_names(options.label), *_names(options.weight)]


def check_known(names: Iterable[str], known: Collection[str], option: str) -> None:
    for name in names:
        if name not in known:
            raise SpecError(f"`{option}` names {show(name)}, but there is no such feature. {suggest(name, known)}")


def to_parse(stored: Collection[str], options: Reading) -> list[str]:
    """`features` may name a group, as `a` does `a/x` and `a/y`. Labels and weights need not be in it."""
    if options.features is None:
        return list(stored)
    chosen = set(asked_for(options))
    for name in options.features:
        group = [one for one in stored if one.startswith(f"{name}/")]
        check_known(group or [name], stored, "features")
        chosen.update(group)
    return [name for name in stored if name in chosen]


def check_names(names: Collection[str], options: Reading) -> None:
    """`names` are those of an example, after any hook."""
    check_known(_names(options.label), names, "label")
    check_known(_names(options.weight), names, "weight")
    check_known(options.pad_value if isinstance(options.pad_value, dict) else [], names, "pad_value")
    if options.pad_last_batch and MASK in names:
        raise SpecError(f"`pad_last_batch` adds {MASK!r}, but that is a feature's name. Leave it out with `features`.")


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in flat.items():
        *groups, last = name.split("/")
        inner = nested
        for depth, group in enumerate(groups, 1):
            if (prefix := "/".join(groups[:depth])) in flat:
                raise SpecError(f"`nested` can't hold both {show(prefix)} and {show(name)}. Leave one out.")
            inner = inner.setdefault(group, {})
        inner[last] = value
    return nested


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        flat |= flatten(value, f"{prefix}{name}/") if isinstance(value, Mapping) else {f"{prefix}{name}": value}
    return flat


def hook_result(result: object) -> dict[str, Any]:
    """Returns what `map` returned, as a flat dict."""
    if not isinstance(result, Mapping):
        raise SpecError("`map` must return the example as a dict. To take a label out of it, name that in `label`.")
    return flatten(result)


def no_length_error(name: str) -> SpecError:
    return SpecError(f"`bucket_by` takes a list, or an integer that is a length, but {show(name)} is neither.")


def padding(name: str, dtype: Any, options: Reading) -> Any:
    """What fills out a feature of this NumPy type. A lone `pad_value` is for numbers only, or for text only."""
    is_text, value = np.dtype(dtype) == object, options.pad_value
    if isinstance(value, dict):
        value = value.get(name)
    elif isinstance(value, str | bytes) != is_text:
        value = None
    if value is None:
        return b"" if is_text else np.zeros((), dtype)
    if isinstance(value, str | bytes):
        if is_text:
            return value.encode() if isinstance(value, str) else value
    elif not is_text:
        with np.errstate(invalid="ignore"):
            cast = np.array(value).astype(dtype)
        if cast.dtype.kind == "f" or cast == value:
            return cast
    holds = "text" if is_text else np.dtype(dtype).name
    raise SpecError(f"{show(name)} holds {holds}, so {show(value)} can't pad it. Give `pad_value` for each feature.")


def arranged(flat: Mapping[str, Any], options: Reading, mask_weights: Any = None) -> Any:
    """Features, `(features, label)` or `(features, label, weight)`.

    `mask_weights` is a function that zeroes the weight of rows that only fill a batch. It is given None for no weight.
    """
    targets = {*_names(options.label), *_names(options.weight)}
    features = {name: value for name, value in flat.items() if name not in targets}
    if options.nested:
        features = nest(features)
    if options.label is None:
        return features
    label = _picked(flat, options.label)
    if options.weight is None:
        return (features, label, mask_weights(None)) if mask_weights else (features, label)
    weights = {name: mask_weights(flat[name]) for name in _names(options.weight)} if mask_weights else flat
    return features, label, _picked(weights, options.weight)


def _picked(flat: Mapping[str, Any], target: Target) -> Any:
    if isinstance(target, dict):
        return {head: flat[name] for head, name in target.items()}
    return flat[target] if isinstance(target, str) else tuple(flat[name] for name in target)
