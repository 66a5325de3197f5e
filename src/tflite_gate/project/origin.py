"""Where repositories are hosted: the project's own, and the one that this package was installed from."""

from __future__ import annotations

import json
import os
import re
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from tflite_gate.core.errors import GateError
from tflite_gate.core.records import Record
from tflite_gate.project.git import git

_HOST, _PATH = r"(?P<host>[\w.-]+)", r"(?P<path>[\w.~/-]+?)(?:\.git)?/?"
_WEB = re.compile(rf"(?P<scheme>https?)://(?:[^/]*@)?(?P<host>[\w.-]+(?::\d+)?)/{_PATH}(?:[?#].*)?")
_SSH = re.compile(rf"ssh://(?:(?P<user>[\w.-]+)(?::[^/]*)?@)?{_HOST}(?P<port>:\d+)?/{_PATH}")
_SCP = re.compile(rf"(?P<user>[\w.-]+)@{_HOST}:{_PATH}")
# What GitHub and GitLab call the archive of a revision.
_ARCHIVE = re.compile(r"(.+?)(?:/-)?/archive/(?:refs/tags/)?([\w.-]+?)(?:/[^/]+)?\.(?:zip|tar\.gz)(?:\?.*)?")


class Remote(Record):
    """A hosted repository. `url` is fit to be committed: it holds no password, token or query."""

    host: str
    path: str
    url: str

    @property
    def site(self) -> str:
        return f"{'http' if self.url.startswith('http:') else 'https'}://{self.host}"


class Origin(Record):
    """What is known of the package's source. `local_url` is the Git URL on this machine that pip was given."""

    remote: Remote | None = None
    revision: str | None = None
    local_url: str | None = None
    is_pushed: bool = True


def parse_remote(url: str) -> Remote | None:
    if it := _WEB.fullmatch(url):
        return Remote(it["host"], it["path"], f"{it['scheme']}://{it['host']}/{it['path']}.git")
    if it := _SSH.fullmatch(url):
        user = f"{it['user']}@" if it["user"] else ""
        return Remote(it["host"], it["path"], f"ssh://{user}{it['host']}{it['port'] or ''}/{it['path']}.git")
    return Remote(it["host"], it["path"], url) if (it := _SCP.fullmatch(url)) else None


def remote_of(folder: str) -> Remote | None:
    return parse_remote(_ask(folder, "remote", "get-url", "--", _remote_name(folder)))


def default_branch(folder: str) -> str | None:
    """Only a clone records it. A repository that was begun here has a branch of a usual name, or a single one."""
    prefix = f"refs/remotes/{_remote_name(folder)}/"
    if recorded := _ask(folder, "symbolic-ref", f"{prefix}HEAD"):
        return recorded.removeprefix(prefix)
    refs = _ask(folder, "for-each-ref", "--format=%(refname)", "refs/heads/", prefix).split()
    names = {ref.removeprefix("refs/heads/").removeprefix(prefix) for ref in refs}
    likely = names & {"main", "master"} or names or {_ask(folder, "branch", "--show-current")} - {""}
    return likely.pop() if len(likely) == 1 else None


def package_origin() -> Origin:
    record = installed_from()
    url, commit = record.get("url", ""), record.get("vcs_info", {}).get("commit_id")
    if url.startswith("file:"):
        folder = url2pathname(urlsplit(url).path)
        if not commit and not Path(folder, ".git").exists():
            return Origin()
        commit = commit or _ask(folder, "rev-parse", "--verify", "HEAD")
        is_pushed = bool(_ask(folder, "for-each-ref", "--contains", commit, "refs/remotes/", "refs/tags/"))
        return Origin(remote_of(folder), commit or None, url if "vcs_info" in record else None, is_pushed)
    if not commit and (archive := _ARCHIVE.fullmatch(url)):
        url, commit = archive.groups()
    return Origin(parse_remote(url), commit) if commit else Origin()


def installed_from() -> dict[str, Any]:
    """Returns what pip noted of this package's source, in the direct_url.json of PEP 610."""
    try:
        return dict(json.loads(metadata.distribution("tflite-gate").read_text("direct_url.json") or "{}"))
    except metadata.PackageNotFoundError:
        return {}


def _remote_name(folder: str) -> str:
    names = _ask(folder, "remote").split()
    return names[0] if names and "origin" not in names else "origin"


def _ask(folder: str, *arguments: str) -> str:
    """Returns nothing where Git has no answer."""
    try:
        return os.fsdecode(git(*arguments, cwd=folder)).strip()
    except GateError:
        return ""
