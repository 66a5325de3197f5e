"""One comment on a merge request, kept up to date."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping

from tflite_gate.ci.forges import FORGES, Forbidden, NowhereToPost, Thread, retried
from tflite_gate.core.errors import GateError
from tflite_gate.core.report import Report
from tflite_gate.reports.markdown import within
from tflite_gate.reports.terminal import printable


def comment(report: Report, name: str | None, environment: Mapping[str, str]) -> None:
    """Posts the report and says so. Having nowhere to post is only a warning."""
    try:
        print(printable(post_comment(report, name, environment)))
    except NowhereToPost as reason:
        print(f"tflite-gate: warning: no comment was posted: {printable(str(reason))}", file=sys.stderr)


def post_comment(report: Report, name: str | None, environment: Mapping[str, str]) -> str:
    """Returns what was done, in words. Raises NowhereToPost where the job has no merge request or may not write."""
    if name is not None and not re.fullmatch(r"[^\W_][\w.]{0,60}(-[\w.]{1,60}){0,9}", name):
        raise GateError(f"the comment's name '{name}' must be letters and digits, joined by '-', '_' or '.'")
    thread = next(filter(None, (find(environment) for find in FORGES)), None)
    if thread is None:
        raise NowhereToPost("this is not a job of GitHub Actions or GitLab CI")
    marker = f"<!-- tflite-gate{f': {name}' if name else ''} -->"
    footer = f"\n{thread.footer}\n" if thread.footer else ""
    room = thread.most_bytes - len(f"{marker}\n{footer}".encode())
    body = f"{marker}\n{within(report, room)}{footer}"
    try:
        # A write whose reply was lost may have happened, so each try looks for the comment anew.
        return f"{retried(lambda: _write(thread, marker, body))} the comment on {thread.name}"
    except Forbidden as refusal:
        raise NowhereToPost(f"the token may not comment on {thread.name} ({refusal}); {thread.needs}") from None


def _write(thread: Thread, marker: str, body: str) -> str:
    """Anybody can quote or copy the marker, so the author must match too."""
    author = thread.own_author()
    ours = next((it for it in thread.comments() if it.author == author and it.body.startswith(marker)), None)
    if ours is None:
        thread.create(body)
        return "created"
    if ours.body.strip() == body.strip():
        return "kept"
    thread.update(ours, body)
    return "updated"
