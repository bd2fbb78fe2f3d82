"""The first example of docs/windows.md, as it is written there."""

import re
from pathlib import Path

import featmill
from tests.building import ROOT, command, records

GUIDE = (ROOT / "docs/windows.md").read_text()


def block(language):
    return re.search(f"```{language}\n(.*?)```", GUIDE, re.DOTALL)[1]


def test_the_guide_s_table_is_what_its_spec_builds_and_its_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("purchases.csv").write_text(block("csv"))
    Path("spec.yaml").write_text(block("yaml"))
    done = command("build", "spec.yaml", "-o", "out")
    assert done.exit_code == 0, done.output

    def as_cell(values):
        return " ".join(value.decode() if isinstance(value, bytes) else f"{value:g}" for value in values)

    data, names = featmill.open("out"), ["amount", "spend", "shops", "idle", "next"]
    built = [
        [*(as_cell(one.get(name, [])) for name in names), split]
        for split in data.splits
        for one in records(data, split)
    ]
    table = [
        [cell.strip() for cell in line.split("|")[3:-1]] for line in re.findall(r"^\| [AB] .*", GUIDE, re.MULTILINE)
    ]
    assert sorted(built) == sorted(row for row in table if row[-1] != "left out")
    assert len(table) - len(built) == 2
    for shown in (done.output, re.sub("<[^>]*>", " ", Path("out/report.html").read_text())):
        assert re.search(r"at a split's edge\s+2\b", shown.replace("&#39;", "'"))
        assert re.search(r"card\.spend\s+sum of amount, within 1h", shown)
    exec(block("python"), {})
