"""What a pipeline is running for, and its tokens, which reach Git only through the environment."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tflite_gate.core.errors import GateError
from tflite_gate.core.records import Record
from tflite_gate.project.git import git

COMMENT_TOKEN = "TFLITE_GATE_TOKEN"
PUSH_TOKEN = "TFLITE_GATE_PUSH_TOKEN"
FETCH_TOKEN = "TFLITE_GATE_FETCH_TOKEN"

# Both platforms take any name beside a token.
_USER = "x-access-token"
_HELPER = f'!f() {{ echo username={_USER}; echo "password=$TFLITE_GATE_GIT_PASSWORD"; }}; f'


class Context(Record):
    """`base` is the commit that the change would merge into, and `branch` and `tip` are the change's own."""

    is_github: bool
    repository_url: str
    default_branch: str | None
    branch: str | None
    is_fork: bool = False
    base: str | None = None
    tip: str | None = None
    shard: str = ""


def find_context() -> Context:
    try:
        if os.environ.get("GITHUB_ACTIONS"):
            return _github(os.environ)
        if os.environ.get("CI_PROJECT_URL"):
            return _gitlab(os.environ)
    except KeyError as missing:
        raise GateError(f"the pipeline does not give {missing}") from None
    raise GateError("`ci` is for GitHub Actions and GitLab CI; elsewhere, call check, simulate and device themselves")


def _github(variables: Mapping[str, str]) -> Context:
    if variables.get("GITHUB_EVENT_NAME") == "pull_request_target":
        raise GateError(
            "use `pull_request`: `pull_request_target` checks out the base branch in place of the change, "
            "or else runs a fork's code with your secrets"
        )
    try:
        event = json.loads(Path(variables["GITHUB_EVENT_PATH"]).read_bytes())
    except (OSError, ValueError) as error:
        raise GateError(f"cannot read the event in GITHUB_EVENT_PATH: {error}") from None
    name, ref = variables["GITHUB_REPOSITORY"], variables["GITHUB_REF"]
    context = Context(
        is_github=True,
        repository_url=f"{variables['GITHUB_SERVER_URL']}/{name}.git",
        default_branch=event.get("repository", {}).get("default_branch"),
        branch=ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None,
        base=event.get("merge_group", {}).get("base_sha"),
    )
    if not (request := event.get("pull_request")):
        return context
    head = request["head"]
    return context.replace(
        branch=head["ref"],
        tip=head["sha"],
        is_fork=(head.get("repo") or {}).get("full_name") != name,  # a deleted fork has no repository
        base=_merged_into(head["sha"]) or request["base"]["sha"],
    )


def _merged_into(tip: str) -> str | None:
    """GitHub checks out a trial merge, whose first parent may be newer than the base in the event."""
    try:
        header = git("cat-file", "commit", "HEAD").partition(b"\n\n")[0]  # `HEAD^` is cut off in a shallow clone
    except GateError:
        return None  # the job that joins the reports needs no checkout
    parents = [line.split()[1].decode() for line in header.splitlines() if line.startswith(b"parent ")]
    return parents[0] if parents[1:] == [tip] else None


def _gitlab(variables: Mapping[str, str]) -> Context:
    def of_request(name: str) -> str | None:
        return variables.get(f"CI_MERGE_REQUEST_{name}") or None

    index = variables.get("CI_NODE_INDEX")
    return Context(
        is_github=False,
        repository_url=f"{variables['CI_PROJECT_URL']}.git",
        default_branch=variables.get("CI_DEFAULT_BRANCH"),
        branch=of_request("SOURCE_BRANCH_NAME") or variables.get("CI_COMMIT_BRANCH"),
        is_fork=of_request("SOURCE_PROJECT_ID") != of_request("PROJECT_ID"),
        # Only a pipeline that runs on a trial merge gives the two branches' commits.
        base=of_request("TARGET_BRANCH_SHA") or of_request("DIFF_BASE_SHA"),
        tip=of_request("SOURCE_BRANCH_SHA"),
        shard=f"{index}/{variables['CI_NODE_TOTAL']}" if index else "",
    )


def with_user(url: str) -> str:
    """GitLab's runner has Git rewrite the project's plain URL into one that holds the job's own token."""
    parts = urlsplit(url)
    return parts._replace(netloc=f"{_USER}@{parts.netloc}").geturl() if parts.netloc else url


def git_login(url: str, token: str, *, is_only_login: bool = False) -> dict[str, str]:
    """The variables under which Git gives the token to the server of `url`, and to no other."""
    parts = urlsplit(url)
    server = f"{parts.scheme}://{parts.netloc}"
    # An empty value clears a list. Another helper would store the token on the runner.
    settings = [(f"credential.{server}.helper", ""), (f"credential.{server}.helper", _HELPER)]
    if is_only_login:
        settings.append((f"http.{server}/.extraheader", ""))  # where a checkout leaves the job's own token
    variables = git_variables(settings, first=int(os.environ.get("GIT_CONFIG_COUNT") or 0))
    return variables | {"TFLITE_GATE_GIT_PASSWORD": token, "GIT_TERMINAL_PROMPT": "0"}


def git_variables(settings: Sequence[tuple[str, str]], first: int = 0) -> dict[str, str]:
    """The variables that add these settings to Git's config, after `first` others."""
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for n, (key, value) in enumerate(settings, first):
        variables |= {f"GIT_CONFIG_KEY_{n}": key, f"GIT_CONFIG_VALUE_{n}": value}
    return variables


@contextmanager
def environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Sets variables for a while; None removes one."""
    before = {name: os.environ.get(name) for name in variables}
    _set(variables)
    try:
        yield
    finally:
        _set(before)


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
