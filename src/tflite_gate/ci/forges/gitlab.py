"""A merge request's notes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from urllib.parse import quote

from tflite_gate.ci.forges.client import TOKEN_VARIABLE, Client, Comment, NowhereToPost, Thread, footer, variable


def find(environment: Mapping[str, str]) -> Thread | None:
    if not environment.get("GITLAB_CI"):
        return None
    if not (number := environment.get("CI_MERGE_REQUEST_IID")):
        raise NowhereToPost("this pipeline is not of a merge request")
    # GITHUB_TOKEN is another service's secret, and must not be sent here.
    if not (token := environment.get(TOKEN_VARIABLE)):
        raise NowhereToPost(f"{TOKEN_VARIABLE} is not set, and a job's own token cannot post notes")
    # A fork's pipeline runs in the fork, but its merge request belongs to the target.
    project = environment.get("CI_MERGE_REQUEST_PROJECT_ID") or variable(environment, "CI_PROJECT_ID")
    commit = environment.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or environment.get("CI_COMMIT_SHA")
    api = variable(environment, "CI_API_V4_URL")
    return _MergeRequest(api, token, project, number, footer(commit, environment.get("CI_PIPELINE_URL")))


class _MergeRequest:
    needs = "it needs the `api` scope and the Reporter role"
    most_bytes = 1_000_000

    def __init__(self, api: str, token: str, project: str, number: str, footer: str) -> None:
        self.name = f"merge request {number}"
        self.footer = footer
        self._client = Client(token, {})
        self._api = api.rstrip("/")
        self._notes = f"{self._api}/projects/{quote(project, safe='')}/merge_requests/{quote(number, safe='')}/notes"

    def own_author(self) -> str:
        return self._client.field(f"{self._api}/user", "username")

    def comments(self) -> Iterator[Comment]:
        # Oldest first, so that a note written meanwhile does not shift the pages.
        return (Comment.of(item, "author", "username") for item in self._client.items(self._notes, sort="asc"))

    def create(self, body: str) -> None:
        self._client.call("POST", self._notes, {"body": body})

    def update(self, comment: Comment, body: str) -> None:
        self._client.call("PUT", f"{self._notes}/{comment.id}", {"body": body})
