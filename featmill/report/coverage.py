"""How much of the data each vocabulary covers."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow.parquet

from featmill.manifest.contents import Manifest

_SHARES = (0.5, 0.9, 0.99)


@dataclass(frozen=True)
class Coverage:
    """
    Attributes:
        needed: how many tokens make up each of 50%, 90% and 99% of the rows fitted on, or None where all don't.
        tokens: for each split, how many were looked up; of those, `unseen` were out of vocabulary.
    """

    name: str
    size: int
    ids: int
    needed: list[int | None]
    tokens: Counter[str]
    unseen: Counter[str]


def coverage(manifest: Manifest, open_file: Callable[[str], BinaryIO]) -> list[Coverage]:
    fits = {fit["vocabulary"]: fit for fit in manifest["fitted"].values() if "vocabulary" in fit}
    found = []
    for name, facts in manifest["vocabularies"].items():
        with open_file(facts["parquet"]) as file:
            counts = pyarrow.parquet.ParquetFile(file).read(["count"], use_threads=False)["count"].to_numpy()
        covered = np.cumsum(np.sort(counts)[::-1])
        total = int(counts.sum()) + fits[name]["oov_count"]
        places = [int(covered.searchsorted(share * total)) for share in _SHARES]
        needed = [place + 1 if total and place < len(counts) else None for place in places]
        tokens = Counter({split: lookups["tokens"] for split, lookups in facts["oov"].items()})
        unseen = Counter({split: lookups["unseen"] for split, lookups in facts["oov"].items()})
        found.append(Coverage(name, facts["size"], facts["num_ids"], needed, tokens, unseen))
    return found
