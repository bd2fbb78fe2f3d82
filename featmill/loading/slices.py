"""From `train[:80%]+val` to the runs of records that it stands for. Nothing here opens a file."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from featmill.errors import SpecError, show
from featmill.manifest.contents import shards_of, split_sizes
from featmill.manifest.stored import DatasetFiles

_BOUND = r"-?\d+(?:(?:\.\d+)?%|/[1-9]\d*)?"
_TERM = re.compile(rf"\s*([\w-]+)\s*(?:\[\s*({_BOUND})?\s*:\s*({_BOUND})?\s*\])?\s*", re.ASCII)
_FORMS = "train, train[:1000], train[10%:20%], train[1/5:2/5], train[:80%]+val or all"


@dataclass(frozen=True)
class Piece:
    """`count` records of one shard, after its first `skip`. `shard` is its entry in the manifest of `build`."""

    build: DatasetFiles
    split: str
    shard: Mapping[str, Any]
    skip: int
    count: int


def total(pieces: Sequence[Piece]) -> int:
    return sum(piece.count for piece in pieces)


def cut(pieces: Sequence[Piece], start: int, stop: int) -> list[Piece]:
    """The records from `start` to before `stop`, counted through the pieces. No piece of the result is empty."""
    kept, first = [], 0
    for piece in pieces:
        low, high = max(start - first, 0), min(stop - first, piece.count)
        if low < high:
            kept.append(replace(piece, skip=piece.skip + low, count=high - low))
        first += piece.count
    return kept


def worker_share(pieces: Sequence[Piece], index: int, workers: int) -> list[Piece]:
    """Shares are runs of records, not of shards, so they differ by one record at most however many shards there are."""
    records = total(pieces)
    return cut(pieces, records * index // workers, records * (index + 1) // workers)


def sliced(builds: Sequence[DatasetFiles], expression: str) -> list[Piece]:
    """A split runs through the builds in order. One term of a sum may be empty, as in the first of k folds."""
    splits = split_sizes(build.manifest for build in builds)
    there_is = "The data set has " + ", ".join(f"{name} ({records:,})" for name, records in splits.items())
    pieces = []
    for term in str(expression).split("+"):
        if not isinstance(expression, str) or not (match := _TERM.fullmatch(term)):
            raise SpecError(f"{show(expression)} is not a split or a slice. Write it like {_FORMS}. {there_is}.")
        name, start, stop = match.groups()
        if name != "all" and name not in splits:
            raise SpecError(f"There is no split {show(name)}. {there_is}.")
        names = list(splits) if name == "all" else [name]
        whole = [
            Piece(build, split, shard, 0, shard["records"])
            for split in names
            for build in builds
            for shard in shards_of(build.manifest, split)
        ]
        records = total(whole)
        pieces += cut(whole, _position(start or "0", records, term), _position(stop or "100%", records, term))
    if not pieces:
        raise SpecError(f"{show(expression)} has no records. {there_is}.")
    return pieces


def _position(bound: str, records: int, term: str) -> int:
    """A share is rounded to the nearest record, so that slices which meet at a bound leave out and repeat nothing."""
    if bound.lstrip("-").isdigit():
        return int(bound) + (records if int(bound) < 0 else 0)
    share = Fraction(bound.removesuffix("%")) / (100 if bound.endswith("%") else 1)
    if abs(share) > 1:
        raise SpecError(f"In {show(term.strip())}, {bound} is more than the whole split.")
    return math.floor((share + (share < 0)) * records + Fraction(1, 2))
