"""Drafts the feature that a model predicts."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from featmill.drafting.draft import Entry
from featmill.drafting.features import Scope, describe, is_prose, named
from featmill.drafting.profiles import Profile
from featmill.errors import DataError, SpecError, show, suggest
from featmill.steps.label import MAX_CLASSES
from featmill.values.kinds import Kind

_MOST_LISTED = 20
_ROWS_FOR_EACH_CLASS = 5


@dataclass(frozen=True)
class Label:
    """`has_classes` says that the split can be stratified by it."""

    entry: Entry
    has_classes: bool


def find_label(name: str, profiles: list[Profile]) -> Profile:
    by_name = {profile.name: profile for profile in profiles}
    loosely = {profile.name.strip().casefold(): profile for profile in profiles}
    found = by_name.get(name) or loosely.get(name.strip().casefold())
    if found is None:
        raise SpecError(f"--label: there is no column {show(name)}. {suggest(name, by_name)}")
    if not len(found.present):
        raise DataError(f"--label: the column {show(found.name)} has no value that a feature can hold. Name another.")
    return found


def draft_label(profile: Profile, scope: Scope) -> Label:
    """Classes get ids. A number stays as it is, so that a model predicts it in its own units."""
    kind, classes = profile.kind or Kind("string"), len(profile.distinct)
    feature, note = describe(profile, scope)
    steps = [step for step in feature.pop("steps", []) if "fill" not in step or kind.shape]
    feature.pop("optional", None)
    repeats = classes * _ROWS_FOR_EACH_CLASS <= len(profile.present)
    has_classes = not kind.shape and kind.type in ("string", "int", "bool") and not is_prose(profile)
    if kind.type == "int":
        has_classes &= classes == 2 or (repeats and classes <= _MOST_LISTED)
    if feature["type"] in ("int", "float", "bool"):
        feature["type"], steps = kind.type, [step for step in steps if "fill" in step]
    if has_classes and kind.type != "bool":
        if classes <= _MOST_LISTED and scope.is_whole:
            options, note = _listed(profile, note)
            steps = [{"label": options}]
        elif repeats and classes <= MAX_CLASSES and _train_has_all(profile):
            steps = ["label"]
    entry = named(profile, feature | ({"steps": steps} if steps else {}), note, scope)
    return Label(entry, has_classes and repeats)


def _train_has_all(profile: Profile) -> bool:
    return len(profile.of_split("train").unique()) == len(profile.distinct)


def _listed(profile: Profile, note: str) -> tuple[dict[str, Any], str]:
    """One split's files may spell the classes otherwise than another's, as with `>50K` and `>50K.`."""
    classes = sorted(profile.distinct.to_pylist())
    if not pa.types.is_string(profile.distinct.type):
        return {"classes": classes}, note
    bare = {name: name.casefold().rstrip(". ") for name in classes}
    in_splits = [profile.of_split(split).unique().to_pylist() for split in set(profile.splits)]
    merged = sorted(set(bare.values()))
    if len(merged) == len(classes) or any(len({bare[name] for name in one}) < len(one) for one in in_splits):
        return {"classes": classes}, note
    return {"map": {name: merged.index(bare[name]) for name in classes}}, "the splits spell the classes differently"
