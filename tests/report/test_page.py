"""The report, read by an HTML parser and by a browser, with markup wherever the data can put it."""

import re
import shutil
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.report.tables import build_frames

SCRIPT = "</script><script>window.ran=1</script>"
IMAGE = "'\"><img src=x.png onerror=window.ran=1>"
TEMPLATE = "{{ 7 * 191 }}<!--"
COLUMN = "<svg onload=window.ran=1>'\""
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    values = [SCRIPT] * 50 + [IMAGE] * 30 + [TEMPLATE] * 20
    frame = pd.DataFrame({COLUMN: values, "y": values, "size": [*range(100)], IMAGE: 1})
    bad = frame[:2].assign(size=[SCRIPT, IMAGE])
    features = {
        COLUMN: {"type": "string", "steps": ["vocabulary"]},
        "y": {"type": "string", "steps": ["label"]},
        "size": {"type": "float"},
        IMAGE: {"type": "int"},
    }
    spec = {"output": {"report": True}, "rejects": {"max_fraction": 0.1}}
    frames = {"train": pd.concat([frame, bad]), "test": frame[:10].assign(size=0.5)}
    data = build_frames(tmp_path_factory.mktemp("page") / "<b>", frames, features, ["y"], spec)
    return Path(data.path, "report.html")


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = Counter(), set(), []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.texts.append(data)


def test_values_stay_text_and_every_section_is_filled(report):
    page = Parsed(report)
    assert (page.tags["script"], page.tags["img"], page.tags["svg"], page.tags["article"]) == (2, 0, 0, 4)
    assert not [name for name in page.attributes if name.startswith("on") or name == "src"]
    text = re.sub(r"\s+", " ", " ".join(page.texts))
    for expected in [
        "Where the 112 rows went",
        "train 100 89.3% 100 1",
        "rejected 2 1.8%",
        f"{COLUMN!r} all but gives away the label 'y'",
        f"size not a finite number 2 {SCRIPT} at",
        f"{IMAGE} at",
        "<b>/train.csv, record 102",
        f"{COLUMN} 3 4 1 3 3 100.0% 100.0%",
        "max_fraction: 0.1",
    ]:
        assert expected in text


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "Chromium is not on the PATH. Run scripts/setup_chromium."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


def opened(browser, path, height):
    """The page, and a list that gets every request, error and dialog."""
    page, events = browser.new_page(viewport={"width": 1280, "height": height}, offline=True), []
    page.set_default_timeout(120_000)
    page.on("request", lambda request: events.append(request.url))
    # A breach of the page's policy is reported on the console, so markup that it alone stopped is seen too.
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(str(what)))
    page.goto(path.as_uri())
    return page, events


@pytest.mark.services
def test_in_chromium_nothing_runs_nothing_is_fetched_and_the_charts_are_drawn(browser, report):
    page, events = opened(browser, report, 3000)
    page.locator("article:last-of-type canvas").wait_for()
    charts = page.evaluate("""() => [...document.querySelectorAll("canvas")].map((canvas) => {
        const image = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const pixels = new Uint32Array(image.data.buffer);
        const { labels, datasets } = Chart.getChart(canvas).data;
        return { labels, series: datasets.map((one) => [one.label, one.data]), blue: pixels.includes(0xffb27200) };
    })""")
    assert len(charts) == 6 and all(chart["blue"] for chart in charts)
    assert charts[0]["labels"] == [SCRIPT, IMAGE, TEMPLATE]
    assert charts[0]["series"] == [["train", [50, 30, 20]], ["test", [100, 0, 0]]]
    page.locator("canvas").first.hover()
    page.fill("#filter", "<SVG")
    assert page.locator("article:visible h3").inner_text().startswith(COLUMN)
    assert page.evaluate("() => window.ran") is None
    assert events == [report.as_uri()]


@pytest.mark.services
@pytest.mark.parametrize("count", [200, pytest.param(2000, marks=pytest.mark.slow)])
def test_a_wide_report_draws_only_the_charts_in_view(browser, tmp_path, count):
    columns = [f"f{index}" for index in range(1, count + 1)]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, count)).round(2), columns=columns)
    features = {f"f{{1..{count}}}": {"type": "float", "steps": ["zscore"]}}
    data = build_frames(tmp_path, frame, features, [], {"output": {"report": True}})
    page, events = opened(browser, Path(data.path, "report.html"), 800)
    page.locator("canvas").first.wait_for()
    assert page.locator("article").count() == count
    assert page.locator("canvas").count() < 20
    page.fill("#filter", f"f{count} zscore")
    page.locator("article:last-of-type canvas").first.wait_for()
    assert page.inner_text("#shown") == f"1 of {count}"
    assert page.locator("canvas").count() == 2
    assert len(events) == 1
