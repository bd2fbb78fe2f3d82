"""The `CASES` of every file named `cases_*.py` in this folder, each with a name."""

import importlib
from pathlib import Path

CASES = {
    f"{path.stem.removeprefix('cases_')}-{number}": case
    for path in sorted(Path(__file__).parent.glob("cases_*.py"))
    for number, case in enumerate(importlib.import_module(f"tests.contract.{path.stem}").CASES)
}
