"""`featmill init`: from paths to a spec that builds as it stands."""

import math
import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from featmill.drafting.arguments import find_sources, relative_to
from featmill.drafting.delimited import decimal_mark, layout_of, with_text_options
from featmill.drafting.draft import Draft, Entry, in_force
from featmill.drafting.features import Scope, draft_features
from featmill.drafting.formats import Hints, choose_reading, has_class_folders
from featmill.drafting.labels import draft_label, find_label
from featmill.drafting.markers import number_markers, text_markers
from featmill.drafting.profiles import Profile, profile_columns
from featmill.drafting.samples import SAMPLE_BYTES, Sample, take_sample
from featmill.drafting.vectors import runs, vector_feature
from featmill.errors import DataError, counted, listing
from featmill.files import FileInfo, Files
from featmill.plan.plan import Plan
from featmill.plan.rejects import merge_tallies, tally
from featmill.plan.validation import validate
from featmill.readers.units import WorkUnit
from featmill.spec.model import Spec
from featmill.values.convert import Conventions

_FEWEST_TO_SPLIT = 20
# What a draft allows for the rows that it hasn't seen.
_UNSEEN_REJECTS = 0.01
# In these a row may lack a key, and so may every row of a file.
_KEYS_MAY_BE_ABSENT = ("jsonl", "json", "tfrecord")


def draft_spec(
    arguments: Sequence[str],
    files: Files,
    hints: Hints,
    label: str | None = None,
    folder: str | None = None,
    sample_bytes: int = SAMPLE_BYTES,
) -> Draft:
    """Paths in the draft start from `folder`, where it will be saved. With none they are absolute."""
    sources = find_sources(arguments, files)
    reading = choose_reading(sources, files, hints)
    entries = with_text_options(reading.entries, files, hints.header) if reading.format == "csv" else reading.entries
    entries, sample, profiles = _profiled(reading.format, entries, files, sample_bytes)
    if not profiles or not sample.rows:
        raise DataError(f"{sample.files[0].path} has no rows to draft a spec from.")

    all_train = sources.gives_splits or (sample.is_whole and sample.rows < _FEWEST_TO_SPLIT)
    taken = frozenset(profile.name for profile in profiles)
    scope = Scope(sample.is_whole, sources.gives_splits, all_train, reading.format, taken)
    draft = Draft(_heading(sample, entries, files), {"input": entries})
    profiles = _usable(profiles, reading.format, sources.files)
    if reading.format == "files" and label in (None, "label"):
        label = "folder" if "folder" in [profile.name for profile in profiles] else label
    _add_features(draft, profiles, find_label(label, profiles) if label else None, scope, sample)
    draft.sections["rejects"] = list(_allowance(draft, sample, files))
    if folder is not None:
        entries[0] = replace(entries[0], value=relative_to(folder, entries[0].value))
    return draft


def _profiled(format: str, entries: list[Entry], files: Files, size: int) -> tuple[list[Entry], Sample, list[Profile]]:
    """Adds `missing` to the entries of `input`, and reads the sample as they then say."""
    sample = take_sample(in_force(entries), files, size)
    if format in ("files", "text", "npy"):
        return entries, sample, profile_columns(sample)
    if format == "csv" and (decimal := decimal_mark(sample)):
        entries = [*entries, decimal]
        sample = take_sample(in_force(entries), files, size)
    markers: list[Any] = list(text_markers(sample))
    profiles = profile_columns(_with_markers(sample, markers))
    if sentinels := number_markers(profiles):
        markers += sentinels
        profiles = profile_columns(_with_markers(sample, markers))
    missing = [Entry("missing", markers, "taken for gaps in every column", guessed=True)] if markers else []
    return entries + missing, sample, profiles


def _with_markers(sample: Sample, markers: list[Any]) -> Sample:
    missing = tuple(map(str, markers))

    def marked(conventions: Conventions) -> Conventions:
        return replace(conventions, missing=missing, own=tuple((name, marked(one)) for name, one in conventions.own))

    return replace(sample, batches=[replace(batch, conventions=marked(batch.conventions)) for batch in sample.batches])


def _heading(sample: Sample, entries: list[Entry], files: Files) -> list[str]:
    rows = counted(sample.rows, "row")
    lines = [f"Drafted by `featmill init` from {f'all {rows}' if sample.is_whole else f'a sample of {rows}'}."]
    names = Counter(layout_of(in_force(entries), files, sample.files[0]).columns)
    if unnamed := names.pop("", 0):
        lines.append(f"Left out, for want of a name: {counted(unnamed, 'column')}.")
    if repeated := [name for name, count in names.items() if count > 1]:
        lines.append(f"Left out, as several columns have the name: {listing(repeated)}.")
    return lines


def _usable(profiles: list[Profile], format: str, listed: list[FileInfo]) -> list[Profile]:
    """Without the columns that a format gives beside the data."""
    names = [profile.name for profile in profiles]
    if format == "files":
        extra = {"path", "name"} | (set() if "content" in names and has_class_folders(listed, 1) else {"folder"})
    else:  # An `.npy` file's array also goes by the file's name.
        stems = {posixpath.splitext(posixpath.basename(file.path))[0] for file in listed} - {"array"}
        extra = set() if format != "npy" or "array" not in names else {"array"} if len(listed) == 1 else stems
    return [profile for profile in profiles if profile.name not in extra] or profiles


def _add_features(draft: Draft, profiles: list[Profile], target: Profile | None, scope: Scope, sample: Sample) -> None:
    features = list(_features([profile for profile in profiles if profile is not target], scope))
    split = [Entry("sizes", {"train": 0.8, "val": 0.1, "test": 0.1})]
    if target is not None:
        label = draft_label(target, scope)
        features.insert(0, _renamed(label.entry, scope))
        unlabeled = _unlabeled(target, sample)
        draft.sections["labels"] = Entry("labels", [features[0].key], left_out=label.entry.left_out)
        if unlabeled:
            draft.sections["unlabeled"] = Entry("unlabeled", unlabeled, "these files have no label")
        elif target.gaps:
            note = f"leaves out {counted(target.gaps, 'row')} with no label"
            draft.sections["filter"] = [Entry(target.name, {"present": True}, note)]
        split += [Entry("stratify_by", target.name)] * label.has_classes
    if not scope.gives_splits:
        too_few = Entry("sizes", {"train": 1.0}, "too few rows to split")
        draft.sections["split"] = [too_few] if scope.all_train else split + list(_other_rules(profiles, features))
    draft.sections["features"] = features if in_force(features) else _with_one_in_force(features, profiles)


def _features(profiles: list[Profile], scope: Scope) -> Iterator[Entry]:
    for pattern, run in runs(profiles):
        if pattern:
            entry = vector_feature(pattern, run, scope)
            scope = replace(scope, taken=scope.taken | {entry.key})
            yield entry
            continue
        for profile in run:
            for entry in draft_features(profile, scope):
                if profile.absent_from and scope.format not in _KEYS_MAY_BE_ABSENT:
                    note = f"not in {posixpath.basename(profile.absent_from[0])}"
                    entry = replace(entry, note=note, left_out=True)
                yield _renamed(entry, scope)


def _renamed(entry: Entry, scope: Scope) -> Entry:
    """The columns of `format: files` get the names that a model would use."""
    names = {"folder": "label", "content": {"image": "image", "string": "text"}.get(entry.value["type"])}
    if scope.format != "files" or not (name := names.get(entry.key)):
        return entry
    return replace(entry, key=name, value={"from": entry.key} | entry.value)


def _with_one_in_force(features: list[Entry], profiles: list[Profile]) -> list[Entry]:
    """A spec needs a feature, so where every column has a reason to be left out, those that can be read stay."""
    readable = {one.name for one in profiles if one.kind and not one.absent_from and "{" not in one.name}
    if not readable:
        raise DataError(f"No feature can hold any of the columns {listing(one.name for one in profiles)}.")
    return [replace(entry, left_out=entry.value.get("from", entry.key) not in readable) for entry in features]


def _unlabeled(target: Profile, sample: Sample) -> list[str]:
    splits = dict.fromkeys(file.split for file in sample.files if file.split != "train")
    return [split for split in splits if not len(target.of_split(split))]


def _other_rules(profiles: list[Profile], features: list[Entry]) -> Iterator[Entry]:
    """A random split can leak, and only the user knows whether it would."""
    drafted = in_force(features)
    times = [name for name, feature in drafted.items() if feature["type"] == "timestamp" and "from" not in feature]
    for name in times[:1]:
        yield Entry("order_by", name, "to predict the future; in place of any other rule", left_out=True)
    people = ("user", "customer", "patient", "client", "account", "member", "subject", "session")
    keys = [one.name for one in profiles if one.name in drafted and one.name.lower().startswith(people)]
    for name in [name for name in keys if name.lower().endswith(("id", *people))][:1]:
        yield Entry("group_by", [name], "to test on unseen ones; in place of any other rule", left_out=True)


def _allowance(draft: Draft, sample: Sample, files: Files) -> Iterator[Entry]:
    """Checks the sample as a build would, and allows for the rejects that it finds."""
    content = draft.to_dict()
    plan = Plan.of(Spec.load(content))
    read, reasons = 0, []
    for file in sample.files:
        batch = next(plan.reader(file.split, files).batches(WorkUnit((file,)), sample.bytes_of_each))
        read += len(batch)
        reasons += tally(validate(plan, file.split, batch, files).rejects)
    rejected = sum(reason.count for reason in reasons)
    if not rejected:
        if not sample.is_whole:
            yield Entry("max_fraction", _UNSEEN_REJECTS, "for rows beyond the sample; 0 allows none")
        return
    commonest = merge_tallies(reasons)[0]
    found = replace(commonest, file=posixpath.basename(commonest.file)).describe()
    if rejected == read:
        raise DataError(f"No row can be read: {found}. Check --format, --encoding and --header.")
    share = rejected / read * (1 if sample.is_whole else 2) + (0 if sample.is_whole else _UNSEEN_REJECTS)
    note = f"{rejected:,} of {counted(read, 'row')} would be rejected: {found}"
    yield Entry("max_fraction", min(1.0, math.ceil(share * 1000) / 1000), note, guessed=True)
