"""The example pipelines, made out for one repository and for the source that this package came from."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from tflite_gate.core.errors import GateError
from tflite_gate.core.files import write_output
from tflite_gate.core.paths import display_path
from tflite_gate.core.records import Record
from tflite_gate.project.config import CONFIG_NAMES, Project, find_config, find_root
from tflite_gate.project.git import git
from tflite_gate.project.starter import Step, installed_from

PLATFORMS = {
    "github": {
        "github-gate.yml": ".github/workflows/tflite-gate.yml",
        "github-golden.yml": ".github/workflows/tflite-gate-golden.yml",
    },
    "gitlab": {"gitlab.yml": ".gitlab-ci.yml"},
}
_REPOSITORY, _COMMIT = "YOUR_ORG/tflite-gate", "0" * 40
# https://host/path, ssh://user@host:22/path or user@host:path. A user and password are left behind.
_REMOTE = re.compile(
    r"(?:https://(?:[^/]*@)?(?P<web>[\w.:-]+)/|(?:ssh://)?\w+@(?P<ssh>[\w.-]+)(?::\d+/|[:/]))(?P<path>[\w./-]+?)(?:\.git)?/?"
)


class PackageSource(Record):
    host: str
    path: str
    commit: str


def write_pipelines(platform: str, config: str | None) -> list[Step]:
    """Never overwrites."""
    project, source = Project(find_root(os.curdir)), _source()
    config = project.relative(config or find_config(os.curdir) or project.absolute(CONFIG_NAMES[0]))
    steps = []
    for example, name in PLATFORMS[platform].items():
        text = Path(__file__).with_name(example).read_text(encoding="utf-8")
        text = _with_default_branch(_with_config(_with_source(text, platform, source), config))
        steps.append(_write(Path(project.root, name), text))
    return steps


def _write(path: Path, text: str) -> Step:
    name = display_path(str(path))
    advice = f"; in it, replace {_REPOSITORY} and the commit of zeros with your copy of tflite-gate" * (_COMMIT in text)
    try:
        if not path.exists():
            write_output(str(path), text.encode())
            return Step(name, f"written{advice}")
        if b"tflite-gate" in path.read_bytes():
            return Step(name, "already has the gate")
    except OSError as error:
        raise GateError(f"cannot write {name}: {error.strerror}") from None
    return Step(name, f"was left as it is; add this{advice}", text)


def _with_source(text: str, platform: str, source: PackageSource | None) -> str:
    if source is None or (platform == "github" and source.host != "github.com"):
        return text
    if source.host == "github.com":  # a component must be on the user's own GitLab
        template = f"remote: https://raw.githubusercontent.com/{_REPOSITORY}/{_COMMIT}/gitlab-ci-template.yml"
        text = re.sub("component: .*", template, text)
    text = text.replace("$CI_SERVER_URL", f"https://{source.host}")
    return text.replace(_REPOSITORY, source.path).replace(_COMMIT, source.commit)


def _with_config(text: str, config: str) -> str:
    if config in CONFIG_NAMES:
        return text
    line = f"config: {json.dumps(config, ensure_ascii=False)}"
    return re.sub(r"(?m)^( +)(?:job: (?!report)|package: ).*", lambda it: f"{it[0]}\n{it[1]}{line}", text)


def _with_default_branch(text: str) -> str:
    try:
        branch = _ask_git(os.curdir, "symbolic-ref", "refs/remotes/origin/HEAD").removeprefix("refs/remotes/origin/")
    except GateError:
        return text.replace('["main"]', '["main", "master"]')
    return text.replace('["main"]', json.dumps([branch]))


def _source() -> PackageSource | None:
    """The Git URL that pip was given, or the origin of the clone that it was."""
    origin = installed_from()
    url, commit = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id")
    if url.startswith("file:") and Path(clone := url2pathname(urlsplit(url).path), ".git").exists():
        try:
            url, commit = _ask_git(clone, "remote", "get-url", "origin"), commit or _ask_git(clone, "rev-parse", "HEAD")
        except GateError:
            return None
    remote = _REMOTE.fullmatch(url)
    return PackageSource(remote["web"] or remote["ssh"], remote["path"], commit) if remote and commit else None


def _ask_git(folder: str, *arguments: str) -> str:
    return os.fsdecode(git(*arguments, cwd=folder)).strip()
