"""The example pipelines, filled in for one repository and for the source that this package came from."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from configparser import Error as IniError
from configparser import RawConfigParser
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from tflite_gate import gate
from tflite_gate.ci.jobs import TIERS
from tflite_gate.core.errors import GateError
from tflite_gate.core.files import write_output
from tflite_gate.core.paths import display_path
from tflite_gate.core.records import Record
from tflite_gate.core.units import some
from tflite_gate.core.version import __version__
from tflite_gate.project.config import CONFIG_NAMES, Project, find_config, find_root
from tflite_gate.project.git import git, split_paths
from tflite_gate.project.job import Job
from tflite_gate.project.origin import Origin, Remote, default_branch, package_origin, remote_of
from tflite_gate.project.selection import Request
from tflite_gate.project.settings.device import CORTEX_M55
from tflite_gate.project.starter import Step

PLATFORMS = {
    "github": {
        "github-gate.yml": ".github/workflows/tflite-gate.yml",
        "github-golden.yml": ".github/workflows/tflite-gate-golden.yml",
    },
    "gitlab": {"gitlab.yml": ".gitlab-ci.yml"},
}
_REPOSITORY, _COMMIT = "YOUR_ORG/tflite-gate", "0" * 40
_HAS_GATE = "already has the gate"
_OTHER_FORGES = ("gitlab.com", "bitbucket.org", "codeberg.org", "dev.azure.com", "ssh.dev.azure.com")

# The extra of DVC that reaches a remote, by the scheme of its URL.
_DVC_EXTRAS = {it: it for it in ("s3", "gs", "azure", "gdrive", "ssh", "oss", "hdfs", "webhdfs", "webdav")}
_DVC_EXTRAS["webdavs"] = "webdav"
_DVC_STEP = """\
      - name: Pull what DVC keeps
        run: |
          python3 -m venv "$RUNNER_TEMP/dvc"
          "$RUNNER_TEMP/dvc/bin/pip" install --quiet '{requirement}'
          "$RUNNER_TEMP/dvc/bin/dvc" pull
          echo "$RUNNER_TEMP/dvc/bin" >> "$GITHUB_PATH"
"""
# Enterprise Server has only these versions, which the action cannot name. Uploads of one name add up.
_UPLOAD_STEP = """\
      - if: ${{{{ !cancelled() }}}}
        uses: actions/upload-artifact@c24449f33cd45d4826c6702db7e49f7cdb9b551d # v3.2.1-node20
        with: {{name: tflite-gate-{name}, path: tflite-gate-artifacts, if-no-files-found: ignore}}
"""
_DOWNLOAD_STEP = """\
      - uses: actions/download-artifact@ad191675b41f6a5b46da9a048cb6893812da158b # v3.1.0-node20
        with: {name: tflite-gate-parts, path: "${{ runner.temp }}/tflite-gate-parts"}
"""


class _Repository(Record):
    """What a pipeline depends on. `dvc` is the requirement that installs DVC, if the repository uses it."""

    remote: Remote | None
    default_branch: str | None
    config: str
    jobs: list[Job]
    has_lfs: bool
    dvc: str | None

    @property
    def rack_models(self) -> list[str]:
        return [job.name for job in self.jobs if job.uses_devices and set(job.named_devices) != {CORTEX_M55}]


def write_pipelines(platform: str, config: str | None) -> list[Step]:
    """Never overwrites. The last file that is new says what is left for the user to do."""
    project, origin = Project(find_root(os.curdir)), package_origin()
    repository = _read_repository(project, config)
    fill = _for_github if platform == "github" else _for_gitlab
    steps = []
    for example, name in PLATFORMS[platform].items():
        text = fill(Path(__file__).with_name(example).read_text(encoding="utf-8"), repository, origin)
        text = _with_config(text, repository.config).replace(_COMMIT, origin.revision or _COMMIT)
        steps.append(_write(Path(project.root, name), text))
    if new := [step for step in steps if step.outcome != _HAS_GATE]:
        new[-1].details += [f"to do: {it}" for it in _left_to_do(platform, text, repository, origin)]
    return steps


def _write(path: Path, text: str) -> Step:
    name = display_path(str(path))
    try:
        if not path.exists():
            write_output(str(path), text.encode())
            return Step(name, "written")
        content = path.read_bytes()
    except OSError as error:
        raise GateError(f"cannot write {name}: {error.strerror}") from None
    if not re.search(rb"(?m)^[^#\n]*tflite-gate", content):
        return Step(name, "was left as it is; add this", text + _gitlab_stage(content))
    step = Step(name, _HAS_GATE)
    if left := [it for it in (_REPOSITORY, _COMMIT) if it.encode() in content]:
        how = "delete the file and run this again, with a gate that is installed from its Git URL"
        step.details.append(f"to do: it still has {' and '.join(left)}; replace that, or {how}")
    return step


def _gitlab_stage(pipeline: bytes) -> str:
    """Returns the input that a pipeline needs if it lists its stages, and the component's default is not among them."""
    with suppress(yaml.YAMLError, AttributeError, LookupError, TypeError):
        # The base loader takes GitLab's own tags, such as !reference.
        stages = [it for it in yaml.load(pipeline, yaml.BaseLoader)["stages"] if not it.startswith(".")]
        if "test" not in stages:
            return f"      stage: {json.dumps(stages[0], ensure_ascii=False)}\n"
    return ""


def _read_repository(project: Project, config: str | None) -> _Repository:
    jobs, files = [], []
    with suppress(GateError):  # `check` says what is wrong with the config
        jobs = gate.select(Request(config=config), is_static=True).jobs
    with suppress(GateError):  # a folder that is no repository yet
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", "*.gitattributes")
        files = [Path(project.root, name) for name in split_paths(git(*listing, cwd=project.root))]
    return _Repository(
        remote=remote_of(project.root),
        default_branch=default_branch(project.root),
        config=project.relative(config or find_config(os.curdir) or project.absolute(CONFIG_NAMES[0])),
        jobs=jobs,
        has_lfs=any(path.is_file() and b"filter=lfs" in path.read_bytes() for path in files),
        dvc=_dvc_requirement(Path(project.root, ".dvc", "config")),
    )


def _dvc_requirement(config: Path) -> str | None:
    if not config.is_file():
        return None
    settings, extras = RawConfigParser(strict=False), set()
    with suppress(IniError, ValueError):
        settings.read(config, encoding="utf-8-sig")
        extras = {_DVC_EXTRAS.get(urlsplit(it.get("url", "")).scheme, "") for it in settings.values()} - {""}
    return f"dvc[{','.join(sorted(extras))}]" if extras else "dvc"


def _for_github(text: str, repository: _Repository, origin: Origin) -> str:
    own_host = repository.remote and repository.remote.host
    if origin.remote and (_is_github_com(origin.remote) or origin.remote.host == own_host):
        text = text.replace(_REPOSITORY, origin.remote.path)
    text = text.replace('["main"]', json.dumps([it] if (it := repository.default_branch) else ["main", "master"]))
    if len(repository.jobs) == 1:
        text = text.replace("[1/2, 2/2]", "[1/1]")
    if repository.dvc:
        text = text.replace(
            "credentials: false}\n", f"credentials: false}}\n{_DVC_STEP.format(requirement=repository.dvc)}"
        )
    if _is_enterprise_server(repository.remote):
        text = re.sub(r"(?m)^ +- uses: .*\n +with:\n +job: (\S+)\n(?: {10}.*\n)*", _with_artifact_steps, text)
    # With `lfs`, the checkout fails on a runner that has no git-lfs.
    return text if repository.has_lfs else text.replace("lfs: true", "lfs: false")


def _with_artifact_steps(step: re.Match[str]) -> str:
    job = step[1]
    upload = _UPLOAD_STEP.format(name="parts" if job in TIERS else job)
    return _DOWNLOAD_STEP * (job == "report") + step[0] + upload


def _for_gitlab(text: str, repository: _Repository, origin: Origin) -> str:
    if source := origin.remote:
        # A component must be on the user's own GitLab.
        if _is_github_com(source):
            raw = f"https://raw.githubusercontent.com/{_REPOSITORY}/{_COMMIT}"
        elif repository.remote and repository.remote.host != source.host:
            raw = f"{source.site}/{_REPOSITORY}/-/raw/{_COMMIT}"
        else:
            raw = ""
        text = re.sub("component: .*", f"remote: {raw}/gitlab-ci-template.yml", text) if raw else text
        site = "https://github.com" if _is_github_com(source) else source.site
        text = text.replace("$CI_SERVER_URL", site).replace(_REPOSITORY, source.path)
    if len(repository.jobs) == 1:
        text = text.replace("shards: 2", "shards: 1")
    if repository.rack_models:
        text = text.replace("device: false", "device: true ")
    if repository.dvc:
        text += f"      prepare: pip install --quiet '{repository.dvc}' && dvc pull\n"
    return text


def _is_github_com(remote: Remote) -> bool:
    """People with two accounts give the host an alias in SSH's config, such as github-work or github.com-work."""
    return bool(re.fullmatch(r"(?:ssh\.|www\.)?github(?:\.com)?(?:[-_][\w-]+)?", remote.host, re.IGNORECASE))


def _is_enterprise_server(remote: Remote | None) -> bool:
    """A name with no dot is an alias, and an address is no sign either way. ghe.com is GitHub's own cloud."""
    if remote is None or _is_github_com(remote) or remote.host.endswith(".ghe.com") or remote.host in _OTHER_FORGES:
        return False
    return bool(re.search(r"\.[a-z]+(?::\d+)?$", remote.host, re.IGNORECASE))


def _with_config(text: str, config: str) -> str:
    if config in CONFIG_NAMES:
        return text
    line = f"config: {json.dumps(config, ensure_ascii=False)}"
    return re.sub(r"(?m)^( +)(?:job: (?!report)|package: ).*", lambda it: f"{it[0]}\n{it[1]}{line}", text)


def _left_to_do(platform: str, text: str, repository: _Repository, origin: Origin) -> Iterator[str]:
    is_github = platform == "github"
    if _REPOSITORY in text:
        copy = f"a mirror of {origin.remote.url}" if origin.remote else "a copy of the gate's repository"
        yield f"replace {_REPOSITORY} with the path of {copy} on your {'GitHub' if is_github else 'GitLab'}"
    if _COMMIT in text:
        yield f"replace the commit of zeros with that of version {__version__}; an install from a Git URL fills in both"
    if origin.remote and not origin.is_pushed:
        yield f"push the gate's commit {origin.revision} to {origin.remote.url}, from where the jobs fetch it"
    if is_github and repository.remote and _is_enterprise_server(repository.remote):
        yield (
            f"{repository.remote.host} is taken for a GitHub Enterprise Server: label a Linux runner that has Docker "
            "`ubuntu-latest`, and provide the actions that the workflows name, through GitHub Connect or as copies"
        )
    if repository.dvc:
        place = "in the `env:` of each step that pulls" if is_github else "as masked CI/CD variables"
        yield f"give DVC the credentials of its remote, if it needs any, {place}"
    if built := [job.name for job in repository.jobs if job.settings.firmware]:
        place = "in a step after each checkout" if is_github else "with commands in the input `prepare`"
        yield f"build the `firmware` of {some(built)} {place}"
    if models := repository.rack_models:
        rack = "put its label in the variable TFLITE_GATE_RACK" if is_github else "tag it tflite-gate-rack"
        yield f"register the runner that has the devices of {some(models)}, and {rack}"
