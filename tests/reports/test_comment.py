import json
import os
import sys
from pathlib import Path

import pytest

from support.forge import TOKEN, GitHub, GitLab
from support.needs import need_module
from support.reports import finding, model, report, saved

MARKER = "<!-- tflite-gate -->"
on_github = pytest.mark.parametrize("forge", [GitHub], indirect=True)
on_gitlab = pytest.mark.parametrize("forge", [GitLab], indirect=True)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """Out of reach of the CI that runs these tests, and with no real waiting."""
    need_module("requests")
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "GITLAB_", "CI_", "TFLITE_GATE_TOKEN")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    waited = []
    monkeypatch.setattr("tflite_gate.ci.forges.sleep", waited.append)
    monkeypatch.setattr("tflite_gate.ci.forges.time", lambda: 1000)
    return waited


@pytest.fixture(params=[GitHub, GitLab])
def forge(request, waits, monkeypatch):
    with request.param() as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def comment(cli):
    def post(*flags, content=None):
        outcome = cli("report", "comment", saved("r.json", content or report(model())), *flags)
        assert TOKEN not in outcome.out + outcome.err
        return outcome

    return post


def once(*replies, method="GET"):
    pending = list(replies)
    return lambda asked, path: pending.pop(0) if pending and asked == method and "graphql" not in path else None


def test_one_comment_follows_the_verdict(forge, comment):
    outcome = comment(content=report(model("m.tflite", finding())))
    assert (outcome.code, outcome.out.split()[0]) == (0, "created")
    assert forge.comments[0]["body"].startswith(f"{MARKER}\n## ❌ tflite-gate failed")
    assert [comment().out.split()[0] for _ in range(2)] == ["updated", "kept"]
    (only,) = forge.comments
    assert "passed" in only["body"]
    assert forge.writes == ["POST", forge.update_method]


def test_ours_is_found_on_a_later_page_among_lookalikes(forge, comment):
    forge.add(f"{MARKER}\ncopied", "somebody")
    forge.add(f"{MARKER}\nof a deleted account", None)
    forge.add(f"> {MARKER}\nanother job's quotation", forge.author)
    for _ in range(230):
        forge.add("talk", "somebody")
    ours = forge.add(f"{MARKER}\nold", forge.author)
    others = json.dumps(forge.comments[:-1])
    assert comment().code == 0
    assert ("passed" in ours["body"], json.dumps(forge.comments[:-1])) == (True, others)


def test_each_name_has_its_own_comment(forge, comment):
    for flags in (["--name", "rack-1"], [], ["--name", "rack"], ["--name", "rack-1"], []):
        assert comment(*flags).code == 0
    assert len(forge.comments) == 3
    assert comment("--name", "a --> b").code == 2


@on_github
@pytest.mark.parametrize("author", ["a-user", "an-app[bot]"])
def test_a_token_of_another_kind_keeps_to_its_own_comment(author, forge, comment, monkeypatch):
    forge.add(f"{MARKER}\nthe workflow's", "github-actions[bot]")
    forge.author = author
    monkeypatch.setenv("GITHUB_TOKEN", "second-choice")
    monkeypatch.setenv("TFLITE_GATE_TOKEN", f"{TOKEN}\n")
    assert [comment().out.split()[0] for _ in range(2)] == ["created", "kept"]


@on_github
def test_the_event_names_the_pull_request_and_its_head(forge, comment, monkeypatch):
    Path("event.json").write_text(json.dumps({"pull_request": {"number": 7, "head": {"sha": "abc123" * 6}}}))
    run = {"EVENT_PATH": "event.json", "REF": "refs/heads/main", "SERVER_URL": forge.url, "RUN_ID": "5"}
    for name, value in run.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    comment()
    footer = forge.comments[0]["body"].splitlines()[-1]
    assert "abc123ab" in footer
    assert f"({forge.url}/team/app/actions/runs/5)" in footer


@on_github
def test_a_large_report_fits_and_keeps_its_failure(forge, comment):
    notes = [finding(f"模型 {n} " * 40, "note") for n in range(5)]
    models = [model(f"m{n}.tflite", *notes) for n in range(300)] + [model("last.tflite", finding("the reason"))]
    assert comment(content=report(*models)).code == 0
    body = forge.comments[0]["body"]
    assert 50_000 < len(body.encode()) <= 65_536
    assert body.index("last.tflite") < body.index("m0.tflite")
    assert ("the reason" in body, "more models do not fit" in body) == (True, True)
    assert body.count("<details>") == body.count("</details>")


def test_a_read_only_token_is_a_warning(forge, comment):
    forge.is_read_only = True
    outcome = comment()
    assert (outcome.code, forge.comments) == (0, [])
    assert "warning: no comment was posted: the token may not comment" in outcome.err


@pytest.mark.parametrize(
    "unset", ["GITHUB_REF CI_MERGE_REQUEST_IID", "GITHUB_TOKEN TFLITE_GATE_TOKEN", "GITHUB_ACTIONS GITLAB_CI"]
)
def test_with_no_merge_request_or_token_nothing_is_sent(unset, forge, comment, monkeypatch):
    for name in unset.split():
        monkeypatch.delenv(name, raising=False)
    outcome = comment()
    assert (outcome.code, "warning" in outcome.err, forge.requests) == (0, True, [])


@on_gitlab
def test_githubs_token_never_goes_to_gitlab(forge, comment, monkeypatch):
    monkeypatch.delenv("TFLITE_GATE_TOKEN")
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    assert (comment().code, forge.requests) == (0, [])


@pytest.mark.parametrize(
    ("status", "message", "headers", "seconds"),
    [
        (429, "", {"Retry-After": 7}, 7),
        (403, "API rate limit exceeded", {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 1020}, 21),
        (429, "", {"RateLimit-Remaining": 0, "RateLimit-Reset": 1003}, 4),
        (403, "You have exceeded a secondary rate limit", {"x-ratelimit-remaining": 900}, 60),
    ],
)
def test_a_rate_limit_is_waited_out(status, message, headers, seconds, forge, comment, waits):
    forge.disturb = once((status, {"message": message}, headers), method="POST")
    assert (comment().code, waits, len(forge.comments)) == (0, [seconds], 1)


@pytest.mark.parametrize(("after", "expected"), [(3600, []), (1, [1] * 4)])
def test_a_rate_limit_that_lasts_is_an_error(after, expected, forge, comment, waits):
    forge.disturb = lambda *_: (429, {}, {"Retry-After": after})
    outcome = comment()
    assert (outcome.code, "rate limit" in outcome.err, waits) == (2, True, expected)


def test_a_write_whose_reply_was_lost_is_not_doubled(forge, comment):
    def lose(method, path):
        if (method, path) == ("POST", forge.list_path):
            forge.add(f"{MARKER}\nwritten all the same", forge.author)
            return 502, b"<html>Bad Gateway", {}
        return None

    forge.disturb = lose
    assert (comment().code, len(forge.comments)) == (0, 1)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((401, {"message": f"Bad credentials {TOKEN}"}, {}), "HTTP 401 Bad credentials ***; the token is wrong"),
        ((404, {"message": "Not Found"}, {}), "can the token see this project?"),
        ((503, b"", {}), "gave up after 3 tries"),
        ((200, b"<html>Sign in", {}), "is not JSON"),
        ((200, [], {}), "has no '"),
        ((302, b"", {"Location": "/elsewhere"}), "HTTP 302"),
    ],
)
def test_a_failure_is_named_without_the_token(reply, words, forge, comment):
    forge.disturb = lambda *_: reply
    outcome = comment()
    assert outcome.code == 2
    assert words in outcome.err
    assert all(path.endswith("/user") for _, path in forge.requests)


def test_a_token_that_no_header_can_hold_is_not_quoted(forge, comment, monkeypatch):
    monkeypatch.setenv("TFLITE_GATE_TOKEN", f"{TOKEN}\nsecond line")
    assert (comment().code, forge.requests) == (2, [])


def test_a_server_that_is_gone(forge, comment):
    forge.__exit__()
    assert "got no reply (ConnectionError); gave up" in comment().err


def test_a_netrc_does_not_replace_the_token(forge, comment, monkeypatch):
    Path("netrc").write_text("machine 127.0.0.1 login other password other\n")
    monkeypatch.setenv("NETRC", "netrc")
    assert (comment().code, len(forge.comments)) == (0, 1)


def test_without_the_extra(forge, comment, monkeypatch):
    monkeypatch.setitem(sys.modules, "requests", None)
    assert "pip install 'tflite-gate[ci]'" in comment().err
