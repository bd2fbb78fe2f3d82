"""What changed between two builds."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.dataset.dataset import Dataset
from featmill.dataset.folder import Folder
from featmill.dataset.manifest import kind_from_facts
from featmill.errors import DataError, SpecError, show, suggest
from featmill.statistics import SUMMARY
from featmill.statistics.charts import number_text
from featmill.statistics.distances import jensen_shannon, l_infinity, missing_share
from featmill.statistics.figures import Figures
from featmill.values.arrays import flags, numbers
from featmill.vocabulary.storage import read_token_ids
from featmill.vocabulary.tokens import TokenIds, token_bytes

Entry = dict[str, Any]


@dataclass(frozen=True)
class Limits:
    """What may change before a comparison fails. None allows anything."""

    l_infinity: float
    jensen_shannon: float
    new_tokens: float | None = None
    size_change: float | None = None
    allow_schema_change: bool = False
    ignored: tuple[str, ...] = ()


def compare(old: Dataset, new: Dataset, split: str, limits: Limits) -> dict[str, Any]:
    """Four lists of entries, each of which says whether it has `failed`; and whether any has."""
    for data in (old, new):
        if split not in data.splits:
            raise SpecError(f"{data.path} has no split {show(split)}. {suggest(split, data.splits)} Set --split.")
    before, after = _raw_figures(old), _raw_figures(new)
    known = {*before, *after, *(name for data in (old, new) for name in data.manifest["features"])}
    known |= {name for data in (old, new) for name in data.manifest["vocabularies"]}
    for name in set(limits.ignored) - known:
        raise SpecError(f"--ignore: neither data set has a feature {show(name)}. {suggest(name, sorted(known))}")
    sections = {
        "schema": list(_schema_changes(old, new, before, after, limits)),
        "splits": list(_size_changes(old, new, limits)),
        "vocabularies": list(_vocabulary_changes(old, new, limits)),
        "drift": sorted(
            _drifts(before, after, split, limits), key=lambda entry: (not entry["failed"], -entry["distance"])
        ),
    }
    failed = any(entry["failed"] for entries in sections.values() for entry in entries)
    return {"old": old.path, "new": new.path, "split": split, "failed": failed} | sections


def _raw_figures(data: Dataset) -> dict[str, Figures]:
    try:
        return json.loads(Folder(data.path).read(SUMMARY))["raw"]
    except (ValueError, KeyError):
        raise DataError(f"The {SUMMARY} in {data.path} is damaged. Copy it again, or rebuild the data set.") from None


def _exceeds(value: float, limit: float | None) -> bool:
    return limit is not None and value > limit


def _schema_changes(
    old: Dataset, new: Dataset, before: Mapping[str, Figures], after: Mapping[str, Figures], limits: Limits
) -> Iterator[Entry]:
    first, second = old.manifest["features"], new.manifest["features"]
    for name in first | second:
        facts = [_schema_facts(data, name, raw) for data, raw in ((old, before), (new, after))]
        changes = [key for key in facts[0] | facts[1] if facts[0].get(key) != facts[1].get(key)]
        if name not in first or name not in second:
            changes = ["type"]
        for key in changes:
            change = key if name in first and name in second else "added" if name in second else "removed"
            # The range of learned ids follows the data, and the vocabularies have a limit of their own.
            failed = not limits.allow_schema_change and name not in limits.ignored and key != "range"
            yield {
                "feature": name,
                "change": change,
                "old": facts[0].get(key),
                "new": facts[1].get(key),
                "failed": failed,
            }


def _schema_facts(data: Dataset, name: str, raw: Mapping[str, Figures]) -> dict[str, Any]:
    if name not in data.manifest["features"]:
        return {}
    kind = kind_from_facts(data.manifest["features"][name])
    return {
        "type": str(kind),
        "raw type": raw[name]["type"] if name in raw else None,
        "optional": kind.optional,
        "categorical": kind.categorical,
        "label": name in data.manifest["labels"],
        "classes": kind.classes and list(kind.classes),
        "range": None if kind.classes else kind.bounds and list(kind.bounds),
        "item shape": kind.item_shape and list(kind.item_shape),
        "item format": kind.item_format,
    }


def _size_changes(old: Dataset, new: Dataset, limits: Limits) -> Iterator[Entry]:
    for name in old.splits | new.splits:
        first, second = old.splits.get(name), new.splits.get(name)
        change = second / first - 1 if first and second is not None else None
        failed = (
            limits.size_change is not None and first != second and (change is None or abs(change) > limits.size_change)
        )
        yield {"split": name, "old": first, "new": second, "change": change, "failed": failed}


def _token_ids(data: Dataset, name: str) -> TokenIds:
    facts = data.manifest["vocabularies"][name]
    with Folder(data.path).open(facts["parquet"]) as file:
        return read_token_ids(name, facts, file)


def _vocabulary_changes(old: Dataset, new: Dataset, limits: Limits) -> Iterator[Entry]:
    in_old, in_new = old.manifest["vocabularies"], new.manifest["vocabularies"]
    for name in in_old | in_new:
        first = _token_ids(old, name) if name in in_old else None
        second = _token_ids(new, name) if name in in_new else None
        before, after = (token_bytes(one.tokens) if one else pa.array([], pa.binary()) for one in (first, second))
        old_ids = pc.index_in(after, before)
        is_added = flags(old_ids.is_null())
        counts = second.counts if second else np.zeros(0)
        total = counts.sum() + in_new.get(name, {}).get("oov_count", 0)
        share = float(counts[is_added].sum() / total) if total else 0.0
        yield {
            "vocabulary": name,
            "old": len(before) if first else None,
            "new": len(after) if second else None,
            "added": int(is_added.sum()),
            "removed": len(before) - int((~is_added).sum()),
            "moved": int(((numbers(old_ids) != np.arange(len(after))) & ~is_added).sum()),
            "new_token_share": share,
            "failed": name not in limits.ignored and _exceeds(share, limits.new_tokens),
        }


def _drifts(before: Mapping[str, Figures], after: Mapping[str, Figures], split: str, limits: Limits) -> Iterator[Entry]:
    for name in before:
        if name not in after or before[name]["role"] != after[name]["role"]:
            continue
        old, new = before[name]["splits"].get(split), after[name]["splits"].get(split)
        if old is None or new is None:
            continue
        is_time = after[name]["type"].startswith("timestamp")
        for part, measure, distance, detail in _distances(old, new, after[name]["role"], is_time):
            limit: float | None = limits.l_infinity if measure == "L-infinity" else limits.jensen_shannon
            if name in limits.ignored or (is_time and part == "values"):  # Newer data has later times.
                limit = None
            entry = {"feature": name, "part": part, "measure": measure, "distance": distance, "limit": limit}
            yield entry | {"detail": detail, "failed": _exceeds(distance, limit)}


def _distances(old: Figures, new: Figures, role: str, is_time: bool) -> Iterator[tuple[str, str, float, str]]:
    gaps = f"missing: {missing_share(old):.1%} -> {missing_share(new):.1%}"
    if role == "category":
        distance, token, first, second = l_infinity(old, new)
        yield "values", "L-infinity", distance, gaps if token is None else f"{show(token)}: {first:.1%} -> {second:.1%}"
    elif role == "number":
        more = [gaps] if abs(missing_share(old) - missing_share(new)) >= 0.01 else []
        yield "values", "Jensen-Shannon", jensen_shannon(old, new), ", ".join([_means(old, new, is_time), *more])
    else:
        yield "values", "L-infinity", abs(missing_share(old) - missing_share(new)), gaps
    for part in ("length", "bytes", "width", "height", "elements"):
        if part in old and part in new:
            yield part, "Jensen-Shannon", jensen_shannon(old[part], new[part]), _means(old[part], new[part], False)


def _means(old: Figures, new: Figures, is_time: bool) -> str:
    def change(key: str, is_time: bool) -> str:
        return f"{key}: " + " -> ".join(number_text(one[key], is_time) if key in one else "none" for one in (old, new))

    return change("mean", True) if is_time else f"{change('mean', False)}, {change('deviation', False)}"
