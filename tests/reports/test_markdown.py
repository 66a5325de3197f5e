from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from support.builder import dense
from support.reports import filled, finding, model, report
from support.repository import commit_all, git
from tflite_gate.core.findings import Skipped
from tflite_gate.core.measurements import Relaxation
from tflite_gate.reports import render
from tflite_gate.reports.markdown import code, prose, table, text, within

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
LIVE = ["@all", "#12", "GH-3", "http://a.invalid", "www.a.invalid", "a@a.invalid", ":smile:", "$x$"]
SYNTAX = [*"`*_~|\\[]()<>&!#-+=.1a/ ", "```", "<b>", "<!--", "&amp;", "[a](b)", "1. ", "---"]
names = st.lists(st.sampled_from(LIVE + SYNTAX), min_size=1, max_size=8).map("".join).filter(str.strip)


def inline(markdown):
    return [child for token in PARSER.parse(markdown) for child in token.children or ()]


def shape(markdown):
    """The document without its words."""
    blocks = [token.type for token in PARSER.parse(markdown)]
    return blocks, [(it.type, it.content) for it in inline(markdown) if it.type not in ("text", "code_inline")]


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(names)
def test_a_name_reads_as_it_was_written(name):
    for escape in (text, code):
        for markdown, heading in ((f"- {escape(name)}", ""), (table([["h"], [escape(name)]], 1), "h")):
            tokens = inline(markdown)
            assert {token.type for token in tokens} <= {"text", "code_inline"}
            assert "".join(token.content for token in tokens).removeprefix(heading).strip() == name.strip()
    tokens = inline(f"- {prose(name)}") + inline(text(name))
    assert {token.type for token in tokens} <= {"text", "code_inline"}
    assert not any(live in token.content for token in tokens if token.type == "text" for live in LIVE)


@pytest.mark.parametrize("name", ["a\n/merge\n# b", "``` | </details><img src=x> [a](b) *c*", " ".join(LIVE)])
def test_no_text_of_a_report_changes_the_document(name):
    markdown = render(filled(name, error=name), "markdown")
    assert shape(markdown) == shape(render(filled("word", error="word"), "markdown"))
    assert not any(live in token.content for token in inline(markdown) if token.type == "text" for live in LIVE)
    assert "\n/merge" not in markdown
    assert "<img" not in PARSER.render(markdown)


def test_a_real_change_leads_with_verdict_table_and_relaxations(cli, configure):
    git("init")
    dense().save(Path("m.tflite"))
    configure("models: [m.tflite]")
    commit_all()
    dense(inputs=512).save(Path("m.tflite"))
    configure("models: [{path: m.tflite, growth: {flash: 5%}, tolerance: {atol: 0.5}, rules: {op-version: ignore}}]")
    markdown = cli("check", "--base", "HEAD", "--format", "markdown").out
    order = (
        "## ❌ tflite-gate failed",
        "against `HEAD`",
        "*changed*",
        "(\\+7.9\xa0KiB",
        "relaxes the gate",
        "<details>",
    )
    positions = [markdown.index(words) for words in order]
    assert positions == sorted(positions)
    relaxed = markdown[positions[-2] : positions[-1]]
    assert ("atol" in relaxed, "op-version" in relaxed) == (True, True)


def test_a_golden_update_shows_what_moved(cli):
    for seed in (0, 1):
        dense(seed=seed).save(Path("m.tflite"))
        markdown = cli("golden", "update", "--format", "markdown").out
    moved = markdown[markdown.index("### What moved") : markdown.index("<details>")]
    assert "golden updated of `m.tflite`" in moved
    assert "output 'y' moved in" in moved


@pytest.mark.parametrize("limit", [1000, 3000, 20_000])
def test_what_does_not_fit_is_counted(limit):
    models = [model(f"m{n}", *(finding("é" * 3000, rule=f"r{k}") for k in range(3))) for n in range(30)]
    relaxations = [Relaxation("rule", None, f"ignores {n}") for n in range(400)]
    markdown = within(report(*models, relaxations=relaxations), limit)
    assert len(markdown.encode()) <= limit
    assert markdown.startswith("## ❌")
    shown = markdown.count("</details>")
    assert shown == 30 or f"{30 - shown} more models do not fit" in markdown
    assert f"and {400 - markdown.count('ignores')} more" in markdown


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_a_gpu_that_was_not_simulated_is_said_above_the_fold(format):
    models = (model(f"{check}.tflite", skipped=[Skipped(check, "why")]) for check in ("gpu", "gpu cases"))
    assert "GPU not simulated for 1 model " in render(report(*models), format).partition("<details")[0]
