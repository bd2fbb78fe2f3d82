"""What the report and the closing summary say of windows, joins and the rows that are left out for others' sake."""

from featmill.manifest.contents import Manifest

_FILTERED = {"copies": "copies (dedup)", "split_edge": "at a split's edge"}


def window_columns(manifest: Manifest) -> list[tuple[str, str, str]]:
    """Returns each window column's name, what it works out, and over which events."""
    return [
        (f"{name}.{column}", meaning, facts["events"])
        for name, facts in sorted(manifest.get("windows", {}).items())
        for column, meaning in facts["columns"].items()
    ]


def join_matches(manifest: Manifest) -> list[tuple[str, int, int, str]]:
    """Returns each join's name, how many keys it was asked for, how many it matched, and that share."""
    joins = manifest.get("joins", {}).items()
    return [(name, facts["keys"], facts["matched"], _match_rate(facts["match_rate"])) for name, facts in joins]


def filtered_by_cause(manifest: Manifest) -> list[tuple[str, int]]:
    """Returns the filtered rows that have a figure of their own."""
    return [(_FILTERED.get(cause, cause), rows) for cause, rows in sorted(manifest.get("filtered", {}).items())]


def _match_rate(rate: float) -> str:
    """Only all keys are 100%, and only none are 0%."""
    return f"{min(max(rate, 0.001), 0.999) if 0 < rate < 1 else rate:.1%}"
