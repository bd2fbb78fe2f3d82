"""Chooses the feature, and its steps, for each column."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.drafting.draft import Entry
from featmill.drafting.images import image_feature
from featmill.drafting.profiles import Profile, share_matching
from featmill.errors import counted, show
from featmill.spec.options import is_range
from featmill.values.arrays import leaves
from featmill.values.convert import EXACT_IN_FLOAT
from featmill.values.kinds import Kind

# With fewer rows than this, a column of one value, or of no repeated one, may be so by chance.
_FEWEST_TO_JUDGE = 20
# With fewer values than this, train may get none to learn from.
_FEWEST_TO_FIT = 10
_ID_LIKE = 0.95
_MOST_UNREADABLE = 0.05
_MANY_TOKENS = 1000
_SKEWED = 3
_ID_WORDS = {"id", "uuid", "guid", "key", "sk", "index", "idx", "rowid", "unnamed"}
_CODE_WORDS = _ID_WORDS | {"code", "zip", "zipcode", "postcode", "tract", "sku"}
_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "epoch", "at"}
_EPOCH_SECONDS = (3e8, 4e9)  # 1979 to 2096.
_DAY = 86_400
# Dates that stayed text, as the day or the month could be first.
_DATE_IN_DOUBT = r"^\d\d?([/-]\d\d?[/-]\d\d|\.\d\d?\.\d{4})"


@dataclass(frozen=True)
class Scope:
    """What holds for all columns.

    Attributes:
        is_whole: the sample is the whole input, so a column with no gap in it has none.
        all_train: no row that is given for train goes to another split.
    """

    is_whole: bool
    gives_splits: bool
    all_train: bool
    format: str
    taken: frozenset[str]


def draft_features(profile: Profile, scope: Scope) -> Iterator[Entry]:
    name, kind = profile.name, profile.kind
    if kind is None:
        yield Entry(name, {"type": "string"}, "holds records, or lists in only some rows", left_out=True)
        return
    is_time = (kind == Kind("timestamp") and len(profile.present) > 0) or _is_epoch(profile)
    feature, note = _time(profile, scope) if is_time else describe(profile, scope)
    reason = _reason_to_leave_out(profile, feature)
    entry = named(profile, feature, reason or note, scope)
    yield replace(entry, left_out=entry.left_out or bool(reason))
    if is_time and not reason and not entry.left_out:
        yield from _date_parts(profile, feature, scope)


def named(profile: Profile, feature: dict[str, Any], note: str, scope: Scope) -> Entry:
    if is_range(profile.name):
        return Entry(profile.name, feature, "a spec would take this name for a range: rename the column", left_out=True)
    if "$row_lengths_" in profile.name:
        return Entry(unused(profile.name.replace("$", "_"), scope), {"from": profile.name} | feature, note)
    return Entry(profile.name, feature, note)


def unused(name: str, scope: Scope) -> str:
    while name in scope.taken:
        name += "_"
    return name


def describe(profile: Profile, scope: Scope) -> tuple[dict[str, Any], str]:
    """The column as a feature, and a note on what the sample showed."""
    kind = profile.kind or Kind("string")
    feature: dict[str, Any] = {"type": kind.type} | ({"shape": list(kind.shape)} if kind.shape else {})
    steps: list[Any] = []
    filler: Any = None
    note = ""
    if not len(profile.present):
        pass
    elif kind.type == "string":
        (steps, note), filler = _text_steps(profile), "<missing>"
    elif kind.type == "bytes" and not kind.shape and (image := image_feature(profile.present)):
        feature, note = image
    elif kind.type in ("int", "float") and scope.format == "npy" and len(kind.shape) > 1:
        feature |= {"type": "tensor", "dtype": np.dtype(profile.stored.to_pandas_dtype()).name}
        note = _span(profile)
    elif kind.type == "int" and _is_code(profile):
        steps, filler = [_vocabulary(profile)], min(-1, max(int(profile.numbers.min()) - 1, -(2**63)))
        note = f"{counted(len(profile.distinct), 'code')}, {_span(profile)}"
    elif kind.type in ("int", "float"):
        (steps, filler), note = _number_steps(profile, scope), _span(profile)

    has_gaps = profile.gaps > 0 or bool(profile.absent_from) or not scope.is_whole
    if kind.shape and leaves(profile.values).null_count:
        steps = [{"fill": {"string": "<missing>", "bytes": "", "bool": False}.get(kind.type, filler or 0)}, *steps]
    elif has_gaps and filler is not None and not kind.shape and not is_prose(profile):
        steps = [{"fill": filler}, *steps]
    elif has_gaps and (profile.gaps or scope.format not in ("files", "npy", "text")):
        feature["optional"] = True
    notes = [note, counted(profile.gaps, "gap") * bool(profile.gaps)]
    notes.append(f"{profile.unreadable:,} unreadable" * bool(profile.unreadable))
    return feature | ({"steps": steps} if steps else {}), "; ".join(filter(None, notes))


def _span(profile: Profile) -> str:
    low, high = profile.numbers.min().item(), profile.numbers.max().item()
    return f"{low} to {high}" if isinstance(low, int) else f"{low:.6g} to {high:.6g}"


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _is_code(profile: Profile) -> bool:
    too_long = np.abs(profile.numbers.astype(np.float64)).max() >= EXACT_IN_FLOAT
    return bool(too_long or _CODE_WORDS.intersection(_words(profile.name)[-1:]))


def _is_epoch(profile: Profile) -> bool:
    if profile.kind != Kind("int") or not len(profile.present) or not _TIME_WORDS & set(_words(profile.name)[-1:]):
        return False
    return bool(_EPOCH_SECONDS[0] < profile.numbers.min() and profile.numbers.max() < _EPOCH_SECONDS[1])


def is_prose(profile: Profile) -> bool:
    """Sentences, mostly different. Names of a few words that repeat are categories."""
    if profile.kind != Kind("string") or len(profile.distinct) < len(profile.present) / 2:
        return False
    return share_matching(profile.distinct[:10_000], r"\S+\s+\S+\s+\S+\s+\S") > 0.5


def _vocabulary(profile: Profile) -> Any:
    return {"vocabulary": {"min_count": 2}} if len(profile.distinct) > _MANY_TOKENS else "vocabulary"


def _text_steps(profile: Profile) -> tuple[list[Any], str]:
    if is_prose(profile):
        words = pc.count_substring_regex(profile.present[:10_000], r"\S+").to_numpy()
        note = f"text of {np.median(words):.0f} words as a rule, and up to {words.max():,}"
        return ["lower", "split", _vocabulary(profile)], note
    examples = ", ".join(
        show(value if len(value) <= 24 else f"{value[:20]}...") for value in profile.distinct[:2].to_pylist()
    )
    cure = "; for dates, set `type: timestamp` and `input.time_format` (day_first or month_first)"
    note = f"{counted(len(profile.distinct), 'value')}: {examples}{cure * _may_be_dates(profile)}"
    return [_vocabulary(profile)], note


def _may_be_dates(profile: Profile) -> bool:
    return share_matching(profile.distinct, _DATE_IN_DOUBT) == 1


def _number_steps(profile: Profile, scope: Scope) -> tuple[list[Any], Any]:
    """The steps, and what to fill a gap with."""
    kind, values = profile.kind or Kind("float"), profile.numbers.astype(np.float64)
    in_train = len(leaves(profile.of_split("train")).drop_null())
    if in_train < (1 if scope.all_train else _FEWEST_TO_FIT):
        return [], None
    if np.isin(values, (0, 1)).all():
        return [], {"with": "mode"}
    if kind.type == "int" and None in kind.shape:  # Most often ids already.
        return [], 0
    scaled = values / np.abs(values).max()
    is_skewed = values.min() >= 0 and ((scaled - scaled.mean()) ** 3).mean() > _SKEWED * scaled.std() ** 3 > 0
    return (["log1p", "zscore"] if is_skewed else ["zscore"]), {"with": "median"}


def _time(profile: Profile, scope: Scope) -> tuple[dict[str, Any], str]:
    first, last = (
        np.datetime64(int(one), "s").astype("M8[D]") for one in (profile.numbers.min(), profile.numbers.max())
    )
    optional = {"optional": True} if profile.gaps or profile.absent_from or not scope.is_whole else {}
    gaps = f"; {counted(profile.gaps, 'gap')}" * bool(profile.gaps)
    return {"type": "timestamp"} | optional, f"{first} to {last}, as seconds{gaps}"


def _date_parts(profile: Profile, feature: dict[str, Any], scope: Scope) -> Iterator[Entry]:
    varies = {"hour": np.ptp(profile.numbers % _DAY // 3600) > 0, "weekday": np.ptp(profile.numbers // _DAY % 7) > 0}
    for part in filter(varies.get, varies):
        steps = {"steps": [{"date_part": part}]}
        yield Entry(unused(f"{profile.name}_{part}", scope), {"from": profile.name} | feature | steps, "in UTC")


def _reason_to_leave_out(profile: Profile, feature: dict[str, Any]) -> str:
    rows, present = len(profile.values), profile.present
    if profile.unreadable > _MOST_UNREADABLE * rows:
        return f"{profile.unreadable:,} of {counted(rows, 'row')} would be rejected: {profile.fault}"
    if not len(present):
        return "empty"
    if rows < _FEWEST_TO_JUDGE or "shape" in feature or feature["type"] in ("image", "timestamp"):
        return ""
    if len(profile.distinct) == 1:
        where = f"in {len(present):,} of {counted(rows, 'row')}" if len(present) < rows else "in every row"
        return f"constant: {show(present[0].as_py())} {where}"
    if len(present) >= _FEWEST_TO_JUDGE and len(profile.distinct) >= _ID_LIKE * len(present) and _is_id(profile):
        return f"id-like: {len(profile.distinct):,} different values in {counted(len(present), 'row')}"
    return ""


def _is_id(profile: Profile) -> bool:
    """For a column whose values hardly repeat. A measurement's don't either."""
    if pa.types.is_integer(profile.present.type):
        counts_rows = int(profile.numbers.max()) - int(profile.numbers.min()) < 1.01 * len(profile.present)
        return _is_code(profile) or counts_rows
    return profile.kind == Kind("string") and not is_prose(profile) and not _may_be_dates(profile)
