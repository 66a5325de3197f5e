"""A pull request's comments."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tflite_gate.ci.forges.client import (
    TOKEN_VARIABLE,
    Client,
    Comment,
    Forbidden,
    NowhereToPost,
    Thread,
    footer,
    variable,
)
from tflite_gate.core.errors import GateError

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}


def find(environment: Mapping[str, str]) -> Thread | None:
    if not environment.get("GITHUB_ACTIONS"):
        return None
    number, commit = _pull_request(environment)
    if number is None:
        raise NowhereToPost("this run is not of a pull request")
    if not (token := environment.get(TOKEN_VARIABLE) or environment.get("GITHUB_TOKEN")):
        raise NowhereToPost(f"neither {TOKEN_VARIABLE} nor GITHUB_TOKEN is set")
    repository = variable(environment, "GITHUB_REPOSITORY")
    server, run = environment.get("GITHUB_SERVER_URL"), environment.get("GITHUB_RUN_ID")
    run_url = f"{server}/{repository}/actions/runs/{run}" if server and run else None
    return _PullRequest(variable(environment, "GITHUB_API_URL"), token, repository, number, footer(commit, run_url))


def _pull_request(environment: Mapping[str, str]) -> tuple[int | None, str | None]:
    """Its number and head. GITHUB_SHA would be a merge commit that nobody has seen."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        event = json.loads(Path(environment["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"]
        return int(event["number"]), event.get("head", {}).get("sha")
    match = re.fullmatch(r"refs/pull/(\d+)/\w+", environment.get("GITHUB_REF", ""))
    return int(match[1]) if match else None, None


class _PullRequest:
    needs = "a fork's token is read-only, and any other needs `pull-requests: write`"
    most_bytes = 65_536

    def __init__(self, api: str, token: str, repository: str, number: int, footer: str) -> None:
        self.name = f"pull request {number}"
        self.footer = footer
        self._client = Client(token, _HEADERS)
        self._api = api.rstrip("/")
        self._issues = f"{self._api}/repos/{quote(repository)}/issues"
        self._comments = f"{self._issues}/{number}/comments"

    def own_author(self) -> str:
        try:
            return self._client.field(f"{self._api}/user", "login")
        except Forbidden:
            return self._app_author()

    def _app_author(self) -> str:
        """A workflow's token and an app's are no user's. Only GraphQL tells whose they are."""
        url = f"{self._api.removesuffix('/v3')}/graphql"
        with suppress(Forbidden, GateError, KeyError, TypeError):
            reply: Any = self._client.call("POST", url, {"query": "{ viewer { login } }"})
            return f"{str(reply['data']['viewer']['login']).removesuffix('[bot]')}[bot]"
        return "github-actions[bot]"

    def comments(self) -> Iterator[Comment]:
        return (Comment.of(item, "user", "login") for item in self._client.items(self._comments))

    def create(self, body: str) -> None:
        self._client.call("POST", self._comments, {"body": body})

    def update(self, comment: Comment, body: str) -> None:
        self._client.call("PATCH", f"{self._issues}/comments/{comment.id}", {"body": body})
