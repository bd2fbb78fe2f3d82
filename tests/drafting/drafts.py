"""Drafts a spec, and reads its text back as a user's build would."""

from featmill.drafting.drafter import draft_spec
from featmill.drafting.formats import Hints
from featmill.spec.yaml_text import parse_yaml
from featmill.storage.files import FILES
from tests.building import write

ROWS = range(60)


def draft(*arguments, label=None, folder=None, sample_bytes=1 << 26, **hints):
    """The spec as plain values, and its text."""
    made = draft_spec(list(map(str, arguments)), FILES, Hints(**hints), label, folder, sample_bytes)
    text = made.to_yaml()
    return parse_yaml(text, "the draft")[0], text


def checks(text):
    """The lines at the top that the user is asked to check."""
    return "\n".join(line for line in text.splitlines() if line.startswith("# Check:"))


def csv_of(tmp_path, name="table.csv", **columns):
    lines = [columns, *zip(*columns.values(), strict=True)]
    return write(tmp_path / name, "".join(",".join(map(str, line)) + "\n" for line in lines))


def left_out(text):
    """The features that are commented out, each with its reason."""
    lines = text[text.index("\nfeatures:") :].split("\n\n")[0].splitlines()
    entries = [(line[4:], parse_yaml(line[4:], "a line")[0]) for line in lines if line.startswith("  # ")]
    return {name: (feature, line.rpartition("  # ")[2]) for line, entry in entries for name, feature in entry.items()}
