import json
import os
from base64 import b64encode
from io import BytesIO
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image

from support.builder import bundle
from support.data import write
from support.heads import classifier
from support.needs import need_module, need_tool
from support.reports import filled, model, report
from support.repository import commit_all, git
from tflite_gate.core.measurements import (
    AccuracyChange,
    Box,
    ChangedSample,
    MetricChange,
    SampleAnswer,
    Score,
    ScorePart,
)
from tflite_gate.core.report import Memory, TargetReport, Timeline
from tflite_gate.reports import render

_QUIET = "gpu quic background-networking component-update sync"


@pytest.fixture(scope="module")
def browser():
    need_module("playwright")
    from playwright.sync_api import sync_playwright

    flags = ["--no-first-run", *(f"--disable-{feature}" for feature in _QUIET.split())]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need_tool("chromium"), args=flags)


@pytest.fixture
def show(browser):
    """Open a page offline. It may ask for nothing, and the browser may have no complaint."""
    page, noise = browser.new_page(offline=True), []
    page.on("request", lambda it: it.url.startswith("data:") or it.is_navigation_request() or noise.append(it.url))
    page.on("console", lambda message: noise.append(message.text))

    def load(content=None):
        if content:
            Path("page.html").write_text(render(content, "html"), encoding="utf-8")
        page.goto(Path("page.html").resolve().as_uri())
        return page

    yield load
    page.close()
    assert not noise


def heights(figure, selector):
    return figure.locator(selector).evaluate_all("bars => bars.map(bar => bar.getBoundingClientRect().height)")


def test_the_merged_page_draws_what_each_job_measured(pipeline, gate, show):
    jobs = [pipeline / f"{name}.json" for name in ("check", "simulate", "device")]
    merged = gate("report", "merge", *jobs, "--report", "html=page.html").model
    page = show()
    assert page.locator("h1").inner_text() == "tflite-gate failed"
    assert page.locator(".finding.error", has_text="output-drift").is_visible()
    assert page.locator("img").evaluate("image => image.naturalWidth") > 1000

    arena = page.locator("figure", has_text="The arena over time")
    timeline = merged["memory"]["timeline"]
    (tail,), (peak,) = heights(arena, "rect.golden"), heights(arena, "rect.peak")
    assert peak / tail == pytest.approx(timeline["live_bytes"][0] / timeline["tail_bytes"], rel=0.05)

    worst = merged["runs"][0]["outputs"][0]["worst"]
    drawn = heights(page.locator("figure", has_text="where it moved most"), "rect")
    values = [abs(value) for pair in zip(worst["golden"], worst["values"], strict=True) for value in pair]
    assert worst["case"] == next(it for it in merged["findings"] if it["rule"] == "output-drift")["location"]["case"]
    assert [it / max(drawn) for it in drawn] == pytest.approx([it / max(values) for it in values], abs=0.02)

    latency = page.locator("figure", has_text="The latency of")
    shares = [float(tip.split(": ")[1].split("%")[0]) for tip in latency.locator("rect title").all_text_contents()]
    assert sum(shares) == pytest.approx(100, abs=2)
    assert f"P95 {merged['devices'][0]['latency_ms']['p95']:.3g} ms" in latency.text_content()

    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 380


@pytest.mark.parametrize("job", ["check", "simulate", "device"])
def test_a_page_from_json_is_the_live_runs(job, pipeline, cli):
    converted = cli("report", "merge", pipeline / f"{job}.json", "--format", "html").out
    assert converted == (pipeline / f"{job}.html").read_text("utf-8")
    assert json.loads((pipeline / f"{job}.json").read_text())["models"][0]["path"] in converted


def test_no_text_of_a_report_becomes_an_element(show):
    def elements(words):
        content = filled(words, error=words)
        content.models[0].layer_analysis.heat_map_png = None
        page = show(content)
        return page.evaluate("[...document.all].map(it => [it.tagName, ...it.getAttributeNames()])"), page

    plain, _ = elements("word")
    name = "\"'></title></svg><script>alert(1)</script><img src=x onerror=alert(1)>&lt;"
    unruly, page = elements(name)
    assert unruly == plain
    assert page.locator("summary h2").text_content() == f"{name}:{name} under {name}"


def test_no_name_of_a_sample_a_class_or_a_member_becomes_markup(cli, show):
    """A real run, from the files to the page and to the comment as a forge renders it."""

    def elements(name):
        git("init", "-q", "-b", "main", folder := str(len(name)))
        os.chdir(folder)
        for n in range(8):
            write(f"x/{name}{n % 3}/{name}{n}.npy", np.random.RandomState(n).uniform(-1, 1, (1, 8)).astype("f"))
        write(
            ".tflite-gate.yaml",
            json.dumps(
                {
                    "defaults": {
                        "dataset": "x",
                        "random_cases": 0,
                        "threads": 1,
                        "class_names": [f"{name}{n}" for n in range(3)],
                    }
                }
            ),
        )
        write("m.task", bundle({f"{name}.tflite": classifier([0, 0, 0])}))
        commit_all()
        write("m.task", bundle({f"{name}.tflite": classifier([0, 9, 0])}))
        cli("simulate", "--base", "main", "--report", "html=page.html", "--report", "markdown=comment.md")
        comment = MarkdownIt("commonmark").enable("table").render(Path("comment.md").read_text(encoding="utf-8"))
        page, found = show(), []
        for html in (page.content(), comment):
            page.set_content(html)
            assert name in page.locator("body").text_content()
            found.append(page.evaluate("[...document.all].map(it => [it.tagName, ...it.getAttributeNames()])"))
        os.chdir("..")
        return found

    assert elements("\"'><img src=x onerror=f()>[a](b)|*c*`") == elements("word")


def test_passing_models_are_folded_and_an_unmeasured_part_says_so(show):
    score = Score(40, [ScorePart("accuracy", 0.4, 100, "top-1"), ScorePart("speed", 0.6, None, "no device")])
    page = show(report(*(model(f"m{n}", score=score) for n in range(4))))
    speed = page.locator("#model-3 .gauge", has_text="speed")
    assert not speed.is_visible()
    page.locator("#model-3 > summary").click()
    assert "not measured" in speed.inner_text()
    assert "at least 40.0" in page.locator(".overview").inner_text()


def test_among_thousands_of_operators_the_peak_is_drawn(show):
    sizes = [100] * 5000
    sizes[3333] = 900
    memory = Memory(arena_bytes=900, timeline=Timeline([0] * 5000, list(range(5000)), ["ADD"] * 5000, sizes, 0))
    page = show(report(model(targets=[TargetReport("tflm", memory)])))
    assert page.locator("rect").count() < 300
    assert page.locator("rect.peak title").text_content() == "3333 ADD: 900 B"


def retrained(name, side=64):
    """A detector that got worse, with long names that hold markup."""
    jpeg, words = BytesIO(), "<img src=x>" + "long" * 30
    Image.fromarray(np.random.RandomState(0).randint(0, 256, (side, side, 3), np.uint8)).save(jpeg, "JPEG")
    answer = SampleAnswer(words, boxes=[Box(words, 0.9, 0.8, 0.8, 1, 1)])
    sample = ChangedSample(words, answer, answer, words, "photo", b64encode(jpeg.getvalue()).decode())
    metric = MetricChange("map50", 500, 0.6, 0.4, max_drop=0.02, verdict="worse", broke=90, fixed=3)
    change = AccuracyChange("litert-xnnpack", "main", "dataset", 500, "worse", 93, [metric], [words], [], [sample] * 12)
    return model(name, accuracy_changes=[change])


@pytest.mark.parametrize("width", [1200, 380])
def test_the_page_leads_with_old_against_new_and_clips_nothing(show, width):
    page = show(report(retrained("models/detector.tflite")))
    page.set_viewport_size({"width": width, "height": 800})
    assert page.locator("h1").inner_text() == "tflite-gate passed, but 1 model got worse"
    assert "map50 fell from 60.00% to 40.00%" in page.locator(".card").first.inner_text()
    assert page.locator("img").evaluate_all("all => all.map(it => it.naturalWidth)") == [64] * 24
    edges = page.locator("main *").evaluate_all("all => all.map(it => it.getBoundingClientRect().right)")
    assert max(edges) <= width


def test_labelled_boxes_are_drawn_and_no_caption_covers_another(show):
    detector = retrained("m.tflite")
    (change,) = detector.accuracy_changes
    crowd = [Box("person", None, n / 50, n / 50, 0.6, 0.9) for n in range(8)]
    change.most_changed = [change.most_changed[0].replace(labelled_boxes=crowd)]
    labelled = show(report(detector)).locator(".frame").nth(2)
    captions = labelled.locator("b").evaluate_all("all => all.map(it => it.getBoundingClientRect().toJSON())")
    assert (labelled.locator("i").count(), len(captions) > 2) == (8, True)
    for a, b in combinations(captions, 2):
        assert max(a["left"] - b["right"], b["left"] - a["right"], a["top"] - b["bottom"], b["top"] - a["bottom"]) > -1


def test_the_page_of_many_models_is_bounded():
    page = render(report(*(retrained(f"{n}.tflite", 200) for n in range(100))), "html")
    assert (len(page.encode()) < 6_000_000, "image/jpeg" in page, "Left out" in page) == (True, True, True)
