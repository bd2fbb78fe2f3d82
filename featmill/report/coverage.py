"""How much of the data each vocabulary covers."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow.parquet

from featmill.dataset.manifest import Manifest
from featmill.plan.plan import Plan
from featmill.statistics.describe import Description

_SHARES = (0.5, 0.9, 0.99)


@dataclass(frozen=True)
class Coverage:
    """
    Attributes:
        needed: how many tokens make up each of 50%, 90% and 99% of train, or None where all of them don't.
        tokens: for each split, how many were looked up; of those, `unseen` were out of vocabulary.
    """

    name: str
    size: int
    ids: int
    needed: list[int | None]
    tokens: Counter[str]
    unseen: Counter[str]


def coverage(
    plan: Plan, manifest: Manifest, raw: Mapping[str, Description], open_file: Callable[[str], BinaryIO]
) -> list[Coverage]:
    found = {}
    for name, facts in manifest["vocabularies"].items():
        with open_file(facts["parquet"]) as file:
            counts = pyarrow.parquet.ParquetFile(file).read(["count"], use_threads=False)["count"].to_numpy()
        covered = np.cumsum(np.sort(counts)[::-1])
        total = int(counts.sum()) + facts.get("oov_count", 0)
        places = [int(covered.searchsorted(share * total)) for share in _SHARES]
        needed = [place + 1 if total and place < len(counts) else None for place in places]
        found[name] = Coverage(name, facts["size"], facts["num_ids"], needed, Counter(), Counter())
    for feature in (one for one in plan.features if one.name in raw):
        fits = (manifest["fitted"].get(key, {}) for planned in feature.steps for key in planned.fit_keys)
        name = next((fit["vocabulary"] for fit in fits if "vocabulary" in fit), None)
        for split, figures in raw[feature.name].splits.items():
            if name in found and "oov" in figures:
                found[name].tokens[split] += figures["oov"]["tokens"]
                found[name].unseen[split] += figures["oov"]["unseen"]
    return list(found.values())
