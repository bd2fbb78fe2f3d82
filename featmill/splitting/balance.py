"""Tells when a rule that keeps a key's rows together has left a split far from its size, and which key is the cause."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime

import numpy as np

from featmill.columns.rows import Rows
from featmill.errors import counted, listing, show
from featmill.splitting.base import Key, Rule
from featmill.splitting.keys import key_hashes, show_key
from featmill.splitting.sizes import apportion

# A split is far from its size if it is off by this share of all rows or of its own, and by more than a few rows.
_SHARE_OF_ALL = 0.1
_SHARE_OF_OWN = 0.5
_FEW_ROWS = 4
_KEYS_OF_BATCH = 32


def far_from_size(rule: Rule, rows: Mapping[str, int]) -> list[str]:
    """The splits that are, given each one's rows."""
    total = sum(rows[name] for name in rule.names)
    return [
        name
        for name, wanted in apportion(rule.sizes, total).items()
        if abs(rows[name] - wanted) > max(_FEW_ROWS, min(_SHARE_OF_ALL * total, _SHARE_OF_OWN * wanted))
    ]


def largest_keys(keys: list[Key], rows: Rows) -> Counter[str]:
    """The rows of a batch's commonest keys, each spelled for a message."""
    columns = [key.values(rows) for key in keys]
    _, firsts, counts = np.unique(key_hashes(columns), return_index=True, return_counts=True)
    largest = np.argsort(-counts, kind="stable")[:_KEYS_OF_BATCH]
    if [key.source.kind.type for key in keys] == ["timestamp"]:
        shown = [f"{datetime.fromtimestamp(columns[0][firsts[at]].as_py(), UTC):%Y-%m-%d %H:%M:%S}" for at in largest]
    else:
        shown = [show_key(columns, firsts[at]) for at in largest]
    return Counter(dict(zip(shown, counts[largest].tolist(), strict=True)))


def imbalance_warning(rule: Rule, rows: Mapping[str, int], largest: Counter[str]) -> str:
    """`largest` is the sum of `largest_keys` over all batches."""
    total = sum(rows[name] for name in rule.names)
    wanted = apportion(rule.sizes, total)
    shares = ", ".join(
        f"{show(name)} has {rows[name] / total:.1%} in place of {wanted[name] / total:.1%}"
        for name in far_from_size(rule, rows)
    )
    key, count = min(largest.items(), key=lambda item: (-item[1], item[0]))
    columns = listing(key.name for key in rule.kept_together)
    cause = f"Rows with the same {columns} stay together, and {key} has {counted(count, 'row')} or more"
    return f"Splits are far from their sizes: {shares}. {cause} ({count / total:.1%}). {rule.rebalancing_advice}"
